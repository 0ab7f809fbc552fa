"""The file from which an interrupted run goes on."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from accel import store
from accel.errors import InputError

KIND = "training-checkpoint"

_STATE = "state."


@dataclass(frozen=True)
class Snapshot:
    """A run between two steps: its states as integers, its ranges, and the loss of each step so far."""

    settings: dict[str, Any]
    octaves: np.ndarray
    states: dict[str, np.ndarray] = field(default_factory=dict)
    losses: np.ndarray = field(default_factory=lambda: np.zeros(0))
    patient_until: int = 0

    def save(self, path: Path) -> None:
        arrays = {_STATE + name: integers for name, integers in self.states.items()}
        arrays |= {
            "octaves": self.octaves,
            "losses": self.losses,
            "patient_until": np.array(self.patient_until),
        }
        store.save(path, store.Stored(KIND, self.settings, arrays))

    @classmethod
    def load(cls, path: Path, settings: dict[str, Any], tensors: int) -> Snapshot:
        """The snapshot in a file, if it is of a run with these settings and so many calibrated tensors."""
        stored = store.load(path, KIND)
        with store.restoring(path):
            for name, value in settings.items():
                if stored.description.get(name) != value:
                    raise InputError(
                        f"cannot be resumed, as the {name} changed; restore that, or delete it to start again"
                    )
            octaves = store.checked(stored.arrays["octaves"], (tensors, 2), np.int64)
            if np.abs(octaves).max(initial=0) > 1000:
                raise InputError("its ranges are beyond float64's")
            states = {x.removeprefix(_STATE): y for x, y in stored.arrays.items() if x.startswith(_STATE)}
            losses = store.checked(stored.arrays["losses"], (None,), float)
            if states["step"] != len(losses):
                raise InputError("its losses are not those of its steps")
            return cls(settings, octaves, states, losses, int(stored.arrays["patient_until"]))
