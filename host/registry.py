"""Commands and targets by name.

Each is declared as an entry point, `name = "module:attribute"`, in one of the groups below. Another package
declares its own in its pyproject.toml. A built-in workload has the same tables in an entry_points.toml in its
folder, so that they hold in a checkout as well as in an installed copy. Nothing is imported until it is used.
"""

from __future__ import annotations

import functools
import glob
import os
import pkgutil
import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from accel.errors import PluginError

COMMANDS = "accel.commands"
"""A function that Typer takes as a command, or a `typer.Typer` of subcommands."""
TARGETS = "accel.targets"
"""A function of a random generator and of keyword parameters, which returns a `Target`."""
FILE_KINDS = "accel.file_kinds"
"""A function of a random generator and of the path of a `.accel` file of that kind, likewise."""


class Entry(NamedTuple):
    """One declaration. `plugin` is the package that made it, or None for a built-in one."""

    name: str
    reference: str
    plugin: str | None = None

    def load(self) -> Any:
        with self.blaming_plugin():
            loaded = pkgutil.resolve_name(self.reference)
            if not callable(loaded):
                raise TypeError(f"{type(loaded).__name__} is not callable")
            return loaded

    @contextmanager
    def blaming_plugin(self) -> Iterator[None]:
        """Report a fault in a plug-in by the plug-in's name. A built-in entry's keeps its traceback."""
        try:
            yield
        except (Exception, SystemExit) as error:
            if self.plugin is None:
                raise
            raise PluginError(
                f"the plug-in {self.plugin} cannot provide '{self.name}' from {self.reference} "
                f"({type(error).__name__}: {error}); mend or uninstall it"
            ) from error


def names(group: str) -> list[str]:
    return sorted({entry.name for entry in _entries(group)})


def find(group: str, name: str) -> Entry | None:
    """The entry of that name. A plug-in never replaces a built-in entry, nor another plug-in's."""
    claims = [entry for entry in _entries(group) if entry.name == name]
    if len(claims) > 1:
        plugins = " and ".join(sorted(entry.plugin for entry in claims if entry.plugin))
        if claims[0].plugin:
            raise PluginError(f"the plug-ins {plugins} each provide '{name}'; uninstall all but one")
        print(f"accel: '{name}' is built in, so the one from {plugins} is ignored", file=sys.stderr)
    return claims[0] if claims else None


@functools.cache
def _entries(group: str) -> list[Entry]:
    """The built-in ones come first."""
    host = Path(__file__).parent
    entries = []
    for path in [*host.glob("*/entry_points.toml"), *host.glob("workloads/*/entry_points.toml")]:
        table = tomllib.loads(path.read_text()).get(group, {})
        entries += [Entry(name, reference) for name, reference in table.items()]
    if _has_plugins():
        import importlib.metadata

        for point in importlib.metadata.entry_points(group=group):
            # Targets are looked up in lower case.
            name = point.name.lower() if group == TARGETS else point.name
            entries.append(Entry(name, point.value, point.dist.name if point.dist else point.value))
    return entries


@functools.cache
def _has_plugins() -> bool:
    """Whether any installed package names one of the groups.

    Most installations have no plug-in, and importlib.metadata would add a quarter to the time of `--help`.
    """
    patterns = (os.path.join(glob.escape(folder), "*-info", "entry_points.txt") for folder in sys.path)
    return any(b"[accel." in Path(path).read_bytes() for pattern in patterns for path in glob.glob(pattern))
