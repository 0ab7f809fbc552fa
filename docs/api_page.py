"""Writes api.md from the docstrings of the public names. `make docs` runs it."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

PAGE = Path(__file__).with_name("api.md")

INTRODUCTION = """# The Python API

These modules are the public API, and `import accel` reaches them all. They have types that mypy checks.
`help(name)` gives a name's arguments, methods and errors. `make docs` writes this page from the docstrings.
"""

MODULES = {
    "accel": None,
    "accel.layers": "cnn.md#layers",
    "accel.learn": "learning.md",
    "accel.cortex": "cortex.md",
    "accel.sparse": "sparse.md",
    "accel.flow": "flow.md",
    "accel.imaging": "imaging.md",
}
"""Each with the page that shows it in use."""

TOPICS = {
    "[Graphs](graphs.md)": ("graph", "quantisation", "ir.format", "ir.program"),
    "[Devices and sessions](devices.md)": ("host.devices",),
    "[Targets and imported networks](onnx.md)": ("host.targets",),
    "[Video and stacked ISA](training.md)": (
        "host.files",
        "host.workloads.isa",
        "host.actions",
        "algorithms.isa",
    ),
    "[Hardware](engine.md)": ("engine", "hdl", "reports", "ir"),
    "Errors and the rest": ("",),
}
"""A name of `accel` stands under the first topic that has the package which defines it."""


def _summary(thing: Any) -> str:
    """The first paragraph of a docstring. A constant stands for itself."""
    if not (callable(thing) or inspect.ismodule(thing)):
        return f"`{thing!r}`"
    paragraph = (inspect.getdoc(thing) or "").partition("\n\n")[0]
    return " ".join(paragraph.split()).replace("|", r"\|")


def _call(name: str, function: Any) -> str:
    """The parameters that must be given, and dots for any others."""
    parameters = inspect.signature(function).parameters.values()
    needed = [x.name for x in parameters if x.default is x.empty and x.kind is x.POSITIONAL_OR_KEYWORD]
    return f"{name}({', '.join(needed + ['...'] * (len(needed) < len(parameters)))})"


def _row(name: str, thing: Any) -> str:
    is_function = callable(thing) and not inspect.isclass(thing)
    return f"| `{_call(name, thing) if is_function else name}` | {_summary(thing)} |\n"


def _table(names: dict[str, Any]) -> str:
    """Classes come first."""
    ordered = sorted(names, key=lambda name: (not inspect.isclass(names[name]), name.lower()))
    return "| name | summary |\n|---|---|\n" + "".join(_row(name, names[name]) for name in ordered)


def _topic(thing: Any) -> str:
    home = getattr(thing, "__module__", "").removeprefix("accel.")
    return next(title for title, packages in TOPICS.items() if home.startswith(packages))


def _sections(module: ModuleType, page: str | None) -> Iterator[str]:
    yield f"## {module.__name__}\n"
    names = {name: getattr(module, name) for name in module.__all__}
    if page:
        yield f"[The manual]({page}) shows these in use.\n"
        yield _table(names)
        return
    del names["__version__"]
    yield "`accel.__version__` is the release.\n"
    for title in TOPICS:
        yield f"### {title}\n"
        yield _table({x: y for x, y in names.items() if _topic(y) == title and f"accel.{x}" not in MODULES})


def text() -> str:
    modules = ((importlib.import_module(name), page) for name, page in MODULES.items())
    return "\n".join([INTRODUCTION, *(section for each in modules for section in _sections(*each))])


if __name__ == "__main__":
    PAGE.write_text(text())
