"""Run one target on several devices and compare every bit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from accel.host.devices import Device, KernelProfile, Session
from accel.host.targets import Target
from accel.store import digest

SATURATED_SHARE = 0.5


@dataclass(frozen=True)
class Outcome:
    """The integers of every output and state after one run, and how many values saturated."""

    arrays: dict[str, np.ndarray]
    saturations: int

    @classmethod
    def of(cls, session: Session) -> Outcome:
        program = session.program
        names = [*program.named("output"), *program.named("state")]
        return cls({name: session.download(name) for name in names}, session.saturations)

    @property
    def digest(self) -> str:
        return digest(self.arrays)


def run_once(device: Device, target: Target, *, whole: bool = False) -> tuple[Outcome, list[KernelProfile]]:
    """With `whole`, a target that does not fit is refused and not streamed, so its cycles are one run's."""
    with (device.load_whole if whole else device.load)(target.program) as session:
        # Backends must agree on any input, however far out of range.
        session.saturate = True
        for name, values in target.inputs.items():
            session.write(name, values)
        profile = session.profile()
        return Outcome.of(session), profile


def first_difference(outcomes: Mapping[str, Outcome]) -> dict[str, Any] | None:
    """Where the first outcome that differs from the first one does so, with both values."""
    (reference, expected), *others = outcomes.items()
    for backend, outcome in others:
        for name, array in expected.arrays.items():
            differing = np.argwhere(array != outcome.arrays[name])
            if len(differing):
                index = tuple(differing[0].tolist())
                values = {reference: int(array[index]), backend: int(outcome.arrays[name][index])}
                return {"tensor": name, "index": list(index), "values": values, "elements": len(differing)}
        if outcome.saturations != expected.saturations:
            values = {reference: expected.saturations, backend: outcome.saturations}
            return {"tensor": "the count of saturations", "index": [], "values": values, "elements": 1}
    return None


def describe(difference: Mapping[str, Any]) -> str:
    values = " but ".join(f"{value} on {backend}" for backend, value in difference["values"].items())
    place = str(difference["index"]) if difference["index"] else ""
    return f"DIFFERENT: {difference['tensor']}{place} is {values} ({difference['elements']:,} differ)"


def weaknesses(target: Target, outcome: Outcome) -> list[str]:
    """Why agreement on this outcome would prove little."""
    found = []
    for name, array in outcome.arrays.items():
        format = target.program.ports[name].format
        at_limit = (array == format.high) | ((array == format.low) & format.signed)
        if array.size > 1 and array.min() == array.max():
            found.append(f"'{name}' is constant, so this check proves nothing about it; give --input")
        elif outcome.saturations and at_limit.mean() > SATURATED_SHARE:
            found.append(f"'{name}' is mostly saturated, so this check proves little about it; give --input")
    return found
