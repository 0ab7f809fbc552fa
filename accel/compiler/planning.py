"""Choose how each kernel runs, or follow a schedule that says so.

Each variant of a kernel is tiled, and the one with the fewest estimated cycles wins. A kernel that fits in no
variant is split in two, and each half is tried again.

A *schedule* records those choices as plain data, which JSON can hold. It has the changes that each of the
`REWRITES` made, by their numbers, and an entry for each kernel: its `variant`, and for each of that one's
`parts` either a tiling's decisions or another such entry. Its `guests` pair the places of kernels with those
of the contractions that they run beside.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from accel.compiler.hosting import Guests, Hosting
from accel.compiler.legalise import legalise
from accel.compiler.memory import Aliases
from accel.compiler.rewrites.forms import Forms
from accel.compiler.rewrites.forwarding import forwardings
from accel.compiler.rewrites.inlining import inlinings
from accel.compiler.rewrites.layouts import batches_channels_last, channels_last, deinterleavings, turnings
from accel.compiler.rewrites.narrowing import narrowings
from accel.compiler.rewrites.precomputing import precomputations
from accel.compiler.rewrites.repeats import repeated_sums, second_copies
from accel.compiler.tiling.kinds import KINDS, best_tiling
from accel.compiler.tiling.tilings import GroupTiling, Tiling
from accel.compiler.variants import Variant, halves, variants, with_fewest_passes
from accel.engine.config import EngineConfig
from accel.errors import InputError
from accel.ir.axes import coalesced
from accel.ir.program import Kernel, Step
from accel.ir.view import Buffer

Schedule = dict[str, Any]

KERNEL_CYCLES = 100
"""What a further kernel costs beyond its estimate, in commands and pipelines."""
REWRITES = {
    precomputations: math.inf,
    narrowings: 0.99,
    forwardings: 1.0,
    inlinings: 0.9,
    batches_channels_last: 0.95,
    second_copies: 1.0,
    repeated_sums: 1.0,
    turnings: 0.9,
    deinterleavings: 0.95,
    channels_last: 0.98,
}
"""A rule's change is kept if the estimate for the kernels that it touches falls below this share."""
HALVES = "halves"


class Plan(NamedTuple):
    """The tiled kernels that do the work of each of a program's, and the schedule that leads to them.

    A kernel that runs beside another is among that one's `guests`, and has no tilings of its own. The
    cycles of a kernel that is `charged` to another count as that one's.
    """

    tilings: dict[Kernel, list[Tiling]]
    guests: Guests
    charged: dict[Kernel, Kernel]
    schedule: Schedule


class _Choice(NamedTuple):
    tilings: list[Tiling]
    entry: Schedule

    @property
    def cycles(self) -> float:
        return sum(each.cycles + KERNEL_CYCLES for each in self.tilings)


def plan(
    config: EngineConfig, steps: Sequence[Step], aliases: Aliases, wanted: Schedule | None = None
) -> Plan:
    """Search for a schedule, or follow the `wanted` one."""
    planner = _Planner(config, Forms(steps), aliases)
    rewrites = planner.rewrite(wanted)
    tilings, entries = {}, []
    for place, (kernel, form) in enumerate(planner.forms.of.items()):
        if form is None:
            choice: _Choice | None = _Choice([], {"variant": "left out", "parts": []})
        elif wanted is not None:
            choice = planner.choose(form, _item(wanted, "kernels", place))
        else:
            # A window's border is known only once the change that brings its buffer has been made.
            is_stale = form is not kernel and form.reduction is not None and not form.macs
            choice = planner.choose(form) if is_stale else planner.best(form)
        if choice is None:
            raise InputError(
                f"the schedule's entry {place} does not suit the kernel '{kernel.name}' on this engine"
            )
        tilings[kernel] = choice.tilings
        entries.append({"kernel": kernel.name} | choice.entry)
    hosting = Hosting(config, steps, tilings, aliases)
    pairs = hosting.choose(None if wanted is None else _get(wanted, "guests", list))
    schedule = {"rewrites": rewrites, "kernels": entries, "guests": pairs}
    if wanted is not None and wanted != schedule:
        raise InputError("the schedule has entries that do not belong to this program on this engine")
    return Plan(hosting.tilings, hosting.guests, planner.forms.charged, schedule)


def _get(data: Any, key: str, kind: type) -> Any:
    """Part of a user's schedule. What is missing or malformed is empty, and so suits nothing."""
    value = data.get(key) if isinstance(data, dict) else None
    return value if isinstance(value, kind) else kind()


def _item(data: Any, key: str, place: int) -> Schedule:
    items = _get(data, key, list)[place : place + 1]
    return items[0] if items and isinstance(items[0], dict) else {}


class _Planner:
    def __init__(self, config: EngineConfig, forms: Forms, aliases: Aliases) -> None:
        self.config, self.forms, self.aliases = config, forms, aliases
        self.best = functools.cache(self.choose)

    def rewrite(self, wanted: Schedule | None) -> dict[str, list[int]]:
        """Apply the changes that clearly gain, or those that are wanted. Returns their numbers by rule."""
        made: dict[str, list[int]] = {}
        for rule, share in REWRITES.items():
            for number, change in enumerate(rule(self.forms, self.config)):
                if wanted is not None:
                    is_kept = number in _get(_get(wanted, "rewrites", dict), rule.__name__, list)
                else:
                    is_kept = share == math.inf or self._cycles(change.values()) < share * self._cycles(
                        change
                    )
                if is_kept:
                    self.forms.apply(change)
                    made.setdefault(rule.__name__, []).append(number)
        return made

    def _cycles(self, kernels: Iterable[Kernel | None]) -> float:
        choices = (self.best(kernel) for kernel in kernels if kernel)
        return sum(choice.cycles if choice else math.inf for choice in choices)

    def choose(self, kernel: Kernel, wanted: Schedule | None = None) -> _Choice | None:
        kernel = with_fewest_passes(self.config, coalesced(kernel), self.aliases)
        options = variants(self.config, kernel, self._written)
        if wanted is not None:
            options = {name: each for name, each in options.items() if name == wanted.get("variant")}
        choices = [choice for name, each in options.items() if (choice := self._tiled(name, each, wanted))]
        if not choices and (wanted is None or wanted.get("variant") == HALVES):
            return self._tiled(HALVES, Variant(halves(kernel), "vary"), wanted)
        return min(choices, key=lambda choice: choice.cycles, default=None)

    def _tiled(self, name: str, variant: Variant, wanted: Schedule | None) -> _Choice | None:
        kernels = variant.kernels
        if variant.then != "vary":
            kernels = [part for kernel in kernels for part in legalise(kernel, self.aliases)]
        choice = _Choice([], {"variant": name, "parts": []})
        for place, kernel in enumerate(kernels):
            entry = None if wanted is None else _item(wanted, "parts", place)
            if variant.then == "vary":
                part = self.choose(kernel, entry)
            else:
                tiling = best_tiling(
                    self.config, kernel, [GroupTiling] if variant.then == "group" else KINDS, entry
                )
                part = None if tiling is None else _Choice([tiling], tiling.decisions())
            if part is None:
                return None
            choice.tilings.extend(part.tilings)
            choice.entry["parts"].append(part.entry)
        return choice

    def _written(self, buffer: Buffer) -> np.ndarray:
        """All of a buffer that is not yet part of the program is taken to be written."""
        return self.forms.written(buffer) if self.forms.users(buffer) else np.ones(buffer.size, bool)
