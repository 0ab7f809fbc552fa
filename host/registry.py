"""Where the workloads' commands and targets are found."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Iterator
from types import ModuleType

BUILT_IN = (
    *(f"accel.host.workloads.{name}" for name in ("isa", "networks", "signs", "cortex", "flow", "imaging")),
    "accel.host.actions",
    "accel.host.actions.export",
)


def modules(name: str) -> Iterator[ModuleType]:
    """The module `name` of each workload that has one."""
    for package in BUILT_IN:
        if importlib.util.find_spec(f"{package}.{name}"):
            yield importlib.import_module(f"{package}.{name}")
