"""Settings that users choose by a preset's name, or write in a TOML file."""

from __future__ import annotations

import dataclasses
import difflib
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from accel.errors import InputError

LARGEST_FILE = 64 << 10

_Settings = TypeVar("_Settings", bound=Any)


@contextmanager
def reading_toml(path: Path) -> Iterator[dict[str, Any]]:
    """Yield a file's settings. A complaint about them gets the file's name."""
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(f"is over {LARGEST_FILE >> 10} KiB, so it is not a file of settings")
        given = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if not given:
            raise InputError("is empty; give settings, or a base")
        yield with_lower_case_keys(given)
    except UnicodeDecodeError:
        raise InputError(f"{path}: TOML must be saved as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: is not valid TOML: {error}") from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


def with_lower_case_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    """A table with its keys in lower case."""
    settings = {key.strip().lower(): value for key, value in table.items()}
    if len(settings) < len(table):
        raise InputError("a setting is given twice, in different letter case")
    return settings


def base_named(name: object, presets: Mapping[str, _Settings], key: str = "base") -> _Settings:
    """The preset that a file's `key` names, in any letter case."""
    if str(name).strip().lower() not in presets:
        raise InputError(f"{key} must be one of {', '.join(presets)}, not '{name}'")
    return presets[str(name).strip().lower()]


def check_names(keys: Iterable[str], kind: Any) -> None:
    """Refuse keys that are not fields of a dataclass."""
    names = [field.name for field in dataclasses.fields(kind)]
    for key in keys:
        if key not in names:
            close = difflib.get_close_matches(key, names) or names
            raise InputError(f"there is no setting '{key}'; try {', '.join(close)}")


def load_settings(
    name: str | Path, presets: Mapping[str, _Settings], make: Callable[..., _Settings], kind: str
) -> _Settings:
    """A preset, or a file whose keys change the preset that its `base` names, or else go to `make`."""
    if str(name).lower() in presets:
        return presets[str(name).lower()]
    if not Path(name).is_file():
        raise InputError(f"{name}: not {kind} file, nor one of the presets {', '.join(presets)}")
    with reading_toml(Path(name)) as settings:
        base = base_named(settings.pop("base"), presets) if "base" in settings else None
        check_names(settings, next(iter(presets.values())))
        return dataclasses.replace(base, **settings) if base else make(**settings)
