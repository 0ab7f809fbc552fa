"""The `accel` command. Its subcommands come from `accel.host.registry`.

Their modules import their work inside the command, so that `--help` answers at once.
"""

from __future__ import annotations

import atexit
import copy
import gc
import io
import json
import signal
import sys
import threading
import warnings
from typing import Annotated, Any, NoReturn

import typer

from accel.errors import AccelError, InputWarning, PluginError
from accel.host import registry
from accel.host.cli.outputs import claim_outputs
from accel.version import __version__

SECONDS_WITHOUT_COLLECTING = 0.3


def _show_version(asked: bool) -> None:
    if asked:
        print(f"accel {__version__}")
        raise typer.Exit


def make_app(command: str | None = None, subcommand: str | None = None) -> typer.Typer:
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
        _add(app, entry, subcommand)
        return app
    for name in registry.names(registry.COMMANDS):
        try:
            if entry := registry.find(registry.COMMANDS, name):
                _add(app, entry)
        except PluginError as error:
            print(f"accel: {error}", file=sys.stderr)
    return app


def _add(app: typer.Typer, entry: registry.Entry, subcommand: str | None = None) -> None:
    def add_to(parent: typer.Typer) -> typer.Typer:
        if isinstance(command, typer.Typer):
            parent.add_typer(_reduced(command, subcommand), name=entry.name)
        else:
            parent.command(entry.name)(command)
        return parent

    command = entry.load()
    if entry.plugin:
        # Typer reads all signatures together, so one that it cannot take would stop every command.
        with entry.blaming_plugin():
            typer.main.get_command(add_to(typer.Typer()))
    claim_outputs(add_to(app))


def _reduced(group: typer.Typer, name: str | None) -> typer.Typer:
    """The group with only its command of that name, if it has one. Typer takes a while to read each."""
    named = [x for x in group.registered_commands if x.callback and (x.name or x.callback.__name__) == name]
    if named:
        group = copy.copy(group)
        group.registered_commands = named
    return group


def _fail(message: str, status: int) -> NoReturn:
    print(f"accel: {message}", file=sys.stderr)
    if "--json" in sys.argv:
        print(json.dumps({"error": message}))
    sys.exit(status)


def _tidy_up_on_signals() -> None:
    """Make being terminated, or losing the terminal, unwind as Ctrl-C does. `nohup` is still obeyed."""
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)  # Windows has no SIGHUP.
        if number and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)


def _put_off_collecting() -> None:
    """Imports make many objects and no garbage, and searching them for it takes a tenth of a short job."""
    gc.disable()
    timer = threading.Timer(SECONDS_WITHOUT_COLLECTING, gc.enable)
    timer.daemon = True
    timer.start()


_format_python_warning = warnings.formatwarning


def _format_warning(message: Warning | str, category: type[Warning], *place: Any) -> str:
    """A warning about the user's files is a plain line, without the place in our source."""
    if issubclass(category, InputWarning):
        return f"accel: {message}\n"
    return _format_python_warning(message, category, *place)


def main() -> None:
    # Collecting every module's objects at exit takes as long as a small job.
    atexit.register(gc.freeze)
    _put_off_collecting()
    _tidy_up_on_signals()
    # Pillow remarks on odd metadata, and NumPy on a damaged header, which it parses as Python.
    warnings.filterwarnings("ignore", module=r"PIL\.|<unknown>")
    warnings.formatwarning = _format_warning  # type: ignore[assignment]
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file's name need not be text in the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        make_app(*sys.argv[1:3])(prog_name="accel")
    except AccelError as error:
        _fail(str(error), error.exit_status)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 2)
    except MemoryError:
        _fail("this machine's memory is too small for that job; make it smaller", 2)
