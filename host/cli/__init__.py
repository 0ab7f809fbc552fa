"""The `accel` command. Its subcommands come from `accel.host.registry`.

Their modules import their work inside the command, so that `--help` answers at once.
"""

from __future__ import annotations

import atexit
import gc
import io
import json
import signal
import sys
from typing import Annotated, NoReturn

import typer

from accel.errors import AccelError, PluginError
from accel.host import registry
from accel.version import __version__


def _show_version(asked: bool) -> None:
    if asked:
        print(f"accel {__version__}")
        raise typer.Exit


def make_app(command: str | None = None) -> typer.Typer:
    """The application, with only `command` if there is one of that name, and otherwise with all."""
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

    if command and (entry := registry.find(registry.COMMANDS, command)):
        _add(app, entry)
        return app
    for name in registry.names(registry.COMMANDS):
        try:
            if entry := registry.find(registry.COMMANDS, name):
                _add(app, entry)
        except PluginError as error:
            print(f"accel: {error}", file=sys.stderr)
    return app


def _add(app: typer.Typer, entry: registry.Entry) -> None:
    def add_to(parent: typer.Typer) -> typer.Typer:
        if isinstance(command, typer.Typer):
            parent.add_typer(command, name=entry.name)
        else:
            parent.command(entry.name)(command)
        return parent

    command = entry.load()
    if entry.plugin:
        # Typer reads all signatures together, so one that it cannot take would stop every command.
        with entry.blaming_plugin():
            typer.main.get_command(add_to(typer.Typer()))
    add_to(app)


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
        make_app(sys.argv[1] if sys.argv[1:] else None)(prog_name="accel")
    except AccelError as error:
        _fail(str(error), error.exit_status)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 2)
    except MemoryError:
        _fail("this machine's memory is too small for that job; make it smaller", 2)
