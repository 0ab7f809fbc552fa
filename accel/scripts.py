"""What a user's Python script defines, as `script.py:name` names it."""

from __future__ import annotations

import contextlib
import difflib
import inspect
import re
import runpy
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path

from accel.errors import InputError

_SCRIPT = re.compile(r"(.*?\.py)(?::(.*))?", re.IGNORECASE | re.DOTALL)


def script_and_name(text: str) -> tuple[Path, str] | None:
    """The two parts of `script.py:name`, or None if the text has another form."""
    found = _SCRIPT.fullmatch(text)
    if found is None:
        return None
    if not (path := Path(found[1]).expanduser()).is_file():
        raise InputError(f"{found[1]}: no such file")
    return path, (found[2] or "").strip()


def defined(
    path: Path, name: str, kinds: tuple[type, ...], what: str, is_factory: Callable[[object], bool] = callable
) -> object:
    """What the script calls `name`, or returns from it. As under `python`, it can import its neighbours.

    If there is no such name, the message asks for `what`, and suggests the script's values of those `kinds`.
    """
    folder = str(path.resolve().parent)
    sys.path.insert(0, folder)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            names = runpy.run_path(str(path))
            found = names[name]() if is_factory(names.get(name)) else names.get(name)
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        place = f"{path}:{lines[-1]}" if lines else path
        raise InputError(f"{place}: {type(error).__name__}: {error}") from None
    finally:
        sys.path.remove(folder)
    if name not in names:
        cause = (
            f"defines no '{name}'" if name else f"needs the name of {what}, or of a function that returns one"
        )
        choices = _choices(path, names, kinds)
        nearest, *_ = [*difflib.get_close_matches(name, choices), *choices, "NAME"]
        others = f"; it has {', '.join(choices)}" if len(choices) > 1 else ""
        raise InputError(f"{path}: {cause}, as in {path}:{nearest}{others}")
    return found


def _choices(path: Path, names: Mapping[str, object], kinds: tuple[type, ...]) -> list[str]:
    """The script's values of those kinds, then its own functions, which may return one."""
    made = [key for key, value in names.items() if isinstance(value, kinds)]
    functions = {key: value for key, value in names.items() if inspect.isfunction(value)}
    return made + [key for key, value in functions.items() if value.__code__.co_filename == str(path)]
