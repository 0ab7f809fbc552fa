"""Which part of each kernel each share computes, found from a stage's last kernel backwards.

The last kernel is cut evenly. Each earlier one is cut so that a share computes whatever its later kernels
read, along the axis on which the shares overlap least.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from accel.ir.program import Kernel, Loop, Step, kernels
from accel.ir.view import Buffer, Shape
from accel.partition.windows import UNCUT, Access, Ranges, Use, hull, periods, touched, windows

_LOOP_PASSES = 4
"""A loop's needs settle in a few passes if its shares are independent. Halos grow in every pass."""

_VECTOR = 16
"""Long axes are cut at multiples of this, which fill vectors and tiles."""

_LONG_SHARE = 8 * _VECTOR
"""An axis is long if each share has this much of it, so that rounding unbalances them little."""


def box(kernel: Kernel) -> Shape:
    """A kernel's own axes, the reduced ones and the uncut one."""
    return (*kernel.extents, 1)


def scatters(kernel: Kernel) -> bool:
    return kernel.stores[0].view.dynamic is not None


def reads(kernel: Kernel) -> list[Access]:
    """A scatter that replaces keeps the rest of its buffer. One that adds starts from zero."""
    kept = kernel.writes if scatters(kernel) and not kernel.stores[0].add else []
    return [Access(view, box(kernel)) for view in dict.fromkeys(kernel.reads + kept)]


def writes(kernel: Kernel) -> list[Access]:
    return [Access(view, box(kernel)) for view in kernel.writes]


@dataclass(frozen=True)
class Cut:
    """Each share computes `indices` along `axis`. It owns those below `owned`, and the rest is its halo."""

    kernel: Kernel
    axis: int
    indices: Ranges
    owned: np.ndarray

    @property
    def is_partial(self) -> bool:
        """Whether the shares hold parts of one sum or maximum."""
        return self.axis >= len(self.kernel.shape) or (self.axis != UNCUT and scatters(self.kernel))

    @property
    def fractions(self) -> np.ndarray:
        return np.maximum(self.indices[1] - self.indices[0], 0) / box(self.kernel)[self.axis]

    def use(self, access: Access) -> Use:
        if scatters(self.kernel) and access.view == self.kernel.writes[0]:
            starts, stops = self.indices
            return (
                Access.whole(access.view.buffer),
                UNCUT,
                (np.zeros_like(starts), np.where(starts < stops, 1, 0)),
            )
        return access, self.axis, self.indices


def _covering(kernel: Kernel, axis: int, needs: Ranges) -> Cut:
    """Widen the needs until each index has exactly one owner, who counts its saturations."""
    starts, stops = needs
    # Shares in order of their starts. Of those with equal needs, the first share comes last and owns them.
    ranked = np.lexsort((-np.arange(len(starts)), stops, starts))
    order = [share for share in ranked if starts[share] < stops[share]]
    bounds = [0, *starts[order[1:]], box(kernel)[axis]]
    first, owned, last = np.zeros((3, len(starts)), np.int64)
    first[order], owned[order] = bounds[:-1], bounds[1:]
    last[order] = np.maximum(stops[order], bounds[1:])
    return Cut(kernel, axis, (first, last), owned)


class Cutter:
    """Takes a stage's steps from the last to the first. `weights` are the shares' parts of the work."""

    def __init__(self, weights: Sequence[float]) -> None:
        self.cuts: dict[Kernel, Cut] = {}
        self.uses: dict[Buffer, list[Use]] = defaultdict(list)
        self._reads: dict[Buffer, list[Use]] = defaultdict(list)
        self._bounds = np.cumsum([0, *weights]) / sum(weights)

    def add(self, step: Step, axis: int | None = None) -> bool:
        """Put a step before the others. Without an `axis`, each kernel is cut as its readers need.

        False for a loop whose shares depend on each other; no more can then be added.
        """
        if not isinstance(step, Loop):
            self._record(self._for_readers(step) if axis is None else self._even(step, axis))
            return True
        inside = [kernel for kernel, _ in kernels([step])]
        for _ in range(_LOOP_PASSES):
            before = [self._snapshot(kernel) for kernel in inside]
            for kernel in reversed(inside):
                self.add(kernel, axis if not self.cuts else None)
            if before == [self._snapshot(kernel) for kernel in inside]:
                return True
        return False

    def _snapshot(self, kernel: Kernel) -> object:
        cut = self.cuts.get(kernel)
        return cut and (cut.axis, np.array(cut.indices).tolist())

    def _record(self, cut: Cut) -> None:
        self.cuts[cut.kernel] = cut
        for access in reads(cut.kernel):
            self._reads[access.view.buffer].append(cut.use(access))
        for access in reads(cut.kernel) + writes(cut.kernel):
            self.uses[access.view.buffer].append(cut.use(access))

    def _even(self, kernel: Kernel, axis: int) -> Cut:
        """In proportion to the weights. What cannot be cut goes to the first share."""
        extent, shares = box(kernel)[axis], len(self._bounds) - 1
        unit = _VECTOR if extent >= _LONG_SHARE * shares else 1
        bounds = np.rint(self._bounds * (extent // unit)).astype(np.int64) * unit
        bounds[-1] = extent
        if extent == 1:
            bounds[1:] = 1
        return Cut(kernel, axis, (bounds[:-1], bounds[1:]), bounds[1:])

    def _for_readers(self, kernel: Kernel) -> Cut:
        axes = [] if scatters(kernel) else [axis for axis, extent in enumerate(kernel.shape) if extent > 1]
        needs = self._needs(kernel, axes or [UNCUT])
        if needs and all((starts < stops).any() for starts, stops in needs.values()):
            cuts = [_covering(kernel, axis, ranges) for axis, ranges in needs.items()]
            return min(cuts, key=lambda cut: cut.fractions.sum())
        return min((self._even(kernel, axis) for axis in axes or [UNCUT]), key=self._misfit)

    def _needs(self, kernel: Kernel, axes: Sequence[int]) -> dict[int, Ranges]:
        """Along each axis, the indices that write what a share reads later."""
        found: dict[int, list[Ranges]] = defaultdict(list)
        for access in writes(kernel):
            buffer = access.view.buffer
            if not (later := self._reads.get(buffer)):
                continue
            # Every period gives a safe answer, so the answers' overlap is safe too.
            columns = {n: touched(later, n) for n in periods(buffer, [access, *(use[0] for use in later)])}
            writer = Access.whole(buffer) if scatters(kernel) else access
            for axis in axes:
                starts, stops = zip(*(writer.indices(axis, each, n) for n, each in columns.items()))
                found[axis].append((np.max(starts, 0), np.min(stops, 0)))
        return {axis: hull(ranges) for axis, ranges in found.items()}

    def _misfit(self, cut: Cut) -> tuple[int, int]:
        """For a kernel that the stage does not read: what the shares would hold, then how odd its axis is."""
        held = 0
        for access in reads(cut.kernel):
            buffer = access.view.buffer
            held += sum(each.size(buffer) for each in windows(buffer, [*self.uses[buffer], cut.use(access)]))
        extent = box(cut.kernel)[cut.axis]
        others = [box(other.kernel)[other.axis] for other in self.cuts.values() if other.axis != UNCUT]
        return held, min((abs(extent - other) for other in others), default=0)
