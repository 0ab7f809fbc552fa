"""A program: kernels and loops over buffers, with named ports for the host."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from accel.errors import InputError
from accel.ir.expr import Expr, Lookup, Reduce, reductions, rewrite, views, walk
from accel.ir.listing import Labels, statements
from accel.ir.port import Port
from accel.ir.view import Buffer, Role, Shape, View

INDEX_FAULT = "index out of range at "
"""Starts the name of an output that is 0 unless an index of the operation that it names was out of range."""


@dataclass(frozen=True)
class Store:
    """Write `value` through `view`, or `add` it to what is there. Only added elements may coincide."""

    view: View
    value: Expr
    add: bool = False


@dataclass(frozen=True, eq=False)
class Kernel:
    """For each index of `shape`, in any order: evaluate the stores' values, then write them.

    The values share at most one reduction. A kernel reads what it writes only at the same index, through
    the same view. A store through a dynamic view is its kernel's only store, has no reduction, and is the
    only kind that adds.
    """

    name: str
    shape: Shape
    stores: tuple[Store, ...]

    @property
    def values(self) -> list[Expr]:
        return [store.value for store in self.stores]

    def storing(self, values: Sequence[Expr]) -> Kernel:
        """The same kernel with other values."""
        stores = (replace(store, value=value) for store, value in zip(self.stores, values, strict=True))
        return replace(self, stores=tuple(stores))

    def with_reduction(self, total: Expr) -> Kernel:
        return self.storing(rewrite(self.values, lambda expr: total if isinstance(expr, Reduce) else expr))

    @cached_property
    def reduction(self) -> Reduce | None:
        return next(iter(reductions(self.values)), None)

    @property
    def extents(self) -> Shape:
        """Of its own axes, and then of the reduced ones."""
        return self.shape + (self.reduction.extents if self.reduction else ())

    @property
    def operations(self) -> int:
        """One for each element, or for each term of its reduction."""
        return math.prod(self.extents)

    @cached_property
    def reads(self) -> list[View]:
        return views(self.values) + [store.view.dynamic for store in self.stores if store.view.dynamic]

    @property
    def writes(self) -> list[View]:
        return [store.view for store in self.stores]

    @cached_property
    def tables(self) -> list[Buffer]:
        nodes = walk(self.values, into_reductions=True)
        return list(dict.fromkeys(node.table for node in nodes if isinstance(node, Lookup)))

    @property
    def buffers(self) -> list[Buffer]:
        return list(dict.fromkeys([view.buffer for view in self.reads + self.writes] + self.tables))

    @property
    def macs(self) -> int:
        """The multiply-adds of the kernel's contraction, if it has one."""
        return self.operations if self.reduction and self.reduction.multiplied else 0


@dataclass(frozen=True, eq=False)
class Loop:
    count: int
    body: tuple[Kernel | Loop, ...]


Step = Kernel | Loop


def kernels(steps: Sequence[Step], times: int = 1) -> Iterator[tuple[Kernel, int]]:
    """Each kernel in order, with the number of times that it runs."""
    for step in steps:
        if isinstance(step, Loop):
            yield from kernels(step.body, times * step.count)
        else:
            yield step, times


@dataclass(frozen=True, eq=False)
class Program:
    """Integer kernels that run in order. Inputs and states keep their content from one run to the next.

    `Graph.compile` makes one, and `print` lists its ports and kernels.

    Args:
        ports: The inputs, outputs and states, by name.
        steps: The kernels, and counted loops of them.
        most_saturations: More values than this saturating in a run show data unlike the calibration samples.
            None if it was compiled without samples.
    """

    ports: dict[str, Port]
    steps: tuple[Step, ...]
    most_saturations: int | None = None

    def __repr__(self) -> str:
        count = sum(1 for _ in kernels(self.steps))
        return f"<Program of {count} kernel(s) and {self.macs:,} multiply-adds: {', '.join(self.ports)}>"

    def __str__(self) -> str:
        lines = [f"{port.buffer.role} {name}: {port}" for name, port in self.ports.items()]
        return "\n".join([*lines, *_listed(self.steps, Labels(self.buffers))])

    def check_saturations(self, count: int, runs: int = 1) -> None:
        """Refuse results in which far more values saturated than in calibration.

        Args:
            count: How many saturated, apart from inputs.
            runs: In how many runs.

        Raises:
            InputError: If that is over `most_saturations` a run.
        """
        if self.most_saturations is not None and count > self.most_saturations * runs:
            raise InputError(
                f"{count:,} values saturated in {runs:,} run(s), where calibration allows "
                f"{self.most_saturations * runs:,}, so the results are wrong. Calibrate on inputs like "
                "these, or accept the loss with --saturate (`saturate=True`)"
            )

    @property
    def results(self) -> dict[str, Port]:
        """The outputs, without those that only report an index that is out of range."""
        return {name: port for name, port in self.named("output").items() if not name.startswith(INDEX_FAULT)}

    def check_indices(self, read: Callable[[str], np.ndarray]) -> None:
        """Refuse results for which an index was out of range.

        Args:
            read: Gives an output's values by its name, with a row for each run.

        Raises:
            InputError: If an output that watches an index is not 0.
        """
        for name in self.named("output"):
            if name.startswith(INDEX_FAULT) and (values := read(name)).any():
                run = f" in run {np.flatnonzero(values)[0]}" if values.size > 1 else ""
                raise InputError(
                    f"'{name.removeprefix(INDEX_FAULT)}' is given an index that is out of range{run}, such "
                    "as a token that its embedding lacks, so there is no right result"
                )

    def named(self, role: Role) -> dict[str, Port]:
        """The ports of one kind.

        Args:
            role: "input", "output" or "state".

        Returns:
            Each such port, by name.
        """
        return {name: port for name, port in self.ports.items() if port.buffer.role == role}

    @property
    def buffers(self) -> list[Buffer]:
        """Every buffer once, those of ports first."""
        used = [buffer for kernel, _ in kernels(self.steps) for buffer in kernel.buffers]
        return list(dict.fromkeys([port.buffer for port in self.ports.values()] + used))

    @property
    def users(self) -> Counter[Buffer]:
        """How many kernels read or write each buffer."""
        return Counter(buffer for kernel, _ in kernels(self.steps) for buffer in kernel.buffers)

    @property
    def nbytes(self) -> int:
        """Of all its buffers, though a backend may let temporaries share their place."""
        return sum(buffer.nbytes for buffer in self.buffers)

    @property
    def macs(self) -> int:
        """The multiply-adds of one run."""
        return sum(kernel.macs * times for kernel, times in kernels(self.steps))


def _listed(steps: Sequence[Step], labels: Labels) -> Iterator[str]:
    for step in steps:
        if isinstance(step, Loop):
            yield f"repeat {step.count} times:"
            yield from (f"    {line}" for line in _listed(step.body, labels))
        else:
            yield f"kernel {step.name} over {step.shape}:"
            stores = [(store.view, "+=" if store.add else "=", store.value) for store in step.stores]
            yield from (f"    {line}" for line in statements(stores, len(step.shape), labels))
