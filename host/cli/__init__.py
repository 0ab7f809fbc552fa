"""The `accel` command. Each module below here that has `register(app)` adds its commands.

Those modules import their work inside the command, so that `--help` answers at once.
"""

from __future__ import annotations

import atexit
import gc
import importlib
import io
import json
import pkgutil
import signal
import sys
from typing import Annotated, NoReturn

import typer

from accel.errors import AccelError
from accel.host import registry
from accel.version import __version__


def _show_version(asked: bool) -> None:
    if asked:
        print(f"accel {__version__}")
        raise typer.Exit


def make_app() -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )

    @app.callback()
    def accel(
        version: Annotated[
            bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
        ] = False,
    ) -> None:
        """Co-design vision accelerators: the same bits on NumPy, OpenCL and an FPGA engine."""

    own = [importlib.import_module(found.name) for found in pkgutil.walk_packages(__path__, f"{__name__}.")]
    demo = importlib.import_module("accel.host.workloads.isa.demo")
    for module in [*registry.modules("command"), demo, *own]:
        if hasattr(module, "register"):
            module.register(app)
    return app


def _fail(message: str, status: int) -> NoReturn:
    print(f"accel: {message}", file=sys.stderr)
    if "--json" in sys.argv:
        print(json.dumps({"error": message}))
    sys.exit(status)


def main() -> None:
    # Collecting every module's objects at exit takes as long as a small job.
    atexit.register(gc.freeze)
    # Being terminated then tidies up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file's name need not be text in the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        make_app()(prog_name="accel")
    except AccelError as error:
        _fail(str(error), error.exit_status)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 2)
    except MemoryError:
        _fail("this machine's memory is too small for that job; make it smaller", 2)
