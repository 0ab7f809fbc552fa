"""What every front end gives: a network, whichever kind of file it came from.

Batches, samples and precision are the same for every kind, so they are written once, against `Network`.
"""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, Protocol

from accel.errors import InputError
from accel.ir.format import Format
from accel.ir.view import Shape

if TYPE_CHECKING:
    from accel.quantisation.graph import Graph

SUGGESTIONS = 3

MOST_REASONS = 3
"""For one operator. Reasons that name shapes or tensors differ from node to node."""


@dataclass(frozen=True)
class Input:
    """An input as the model declares it."""

    shape: tuple[int | None, ...] | None
    """With None for an axis, or for the whole shape, that the model leaves open."""
    format: Format | None = None
    """What holds its values exactly, if they are integers."""


@dataclass(frozen=True)
class Translation:
    """A network as a graph, for inputs of fixed shapes."""

    graph: Graph | None
    """None if no output has any elements."""
    outputs: Mapping[str, Shape]
    """The shape of every output. Those without elements are not in the graph."""


class Network(Protocol):
    """A model that has been read and checked."""

    @property
    def name(self) -> str:
        """What messages call it."""

    @property
    def files(self) -> Sequence[Path]:
        """What it was read from, which no command may overwrite."""

    @property
    def inputs(self) -> Mapping[str, Input]:
        """The inputs, in the model's order."""

    def translate(self, shapes: Mapping[str, Shape]) -> Translation:
        """Make the graph for inputs of these shapes, or raise `InputError` with the reasons."""


def refuse(name: str, problems: Sequence[str]) -> NoReturn:
    raise InputError(f"{name}: cannot be imported:" + "".join(f"\n  {each}" for each in problems))


def by_operator(problems: Iterable[tuple[str, str, str]]) -> list[str]:
    """From (operator, node, reason): a line for each operator and reason, which names its first node."""
    found: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for operator, node, reason in problems:
        found[operator][reason].append(node)
    lines = []
    for operator, reasons in found.items():
        for reason, (first, *others) in list(reasons.items())[:MOST_REASONS]:
            lines.append(f"{operator} '{first}'{f' and {len(others):,} more' if others else ''}: {reason}")
        if len(reasons) > MOST_REASONS:
            lines.append(f"{operator}: and {len(reasons) - MOST_REASONS:,} other reason(s)")
    return lines


def check_outputs(name: str, outputs: Sequence[str], tensors: Collection[str]) -> None:
    """Refuse to cut a model at names that are not among its `tensors`, and suggest the nearest that are."""
    if not outputs:
        raise InputError(f"{name}: the outputs must name at least one tensor")
    problems = []
    for output in outputs:
        if output not in tensors:
            # A node's name is often the start of its result's, and users know nodes from viewers.
            containing = sorted((each for each in tensors if output and output in each), key=len)
            similar = difflib.get_close_matches(output, tensors, SUGGESTIONS, cutoff=0)
            nearest = list(dict.fromkeys(containing + similar))[:SUGGESTIONS]
            problems.append(f"has no tensor '{output}'; the nearest are {', '.join(map(repr, nearest))}")
    if problems:
        raise InputError("\n".join(f"{name}: {problem}" for problem in problems))
