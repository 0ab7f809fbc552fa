"""The file from which an interrupted run goes on."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from accel import store
from accel.errors import InputError
from accel.host.workloads.isa.model import IsaModel, arrays_under

KIND = "isa-checkpoint"
INTERVAL_SECONDS = 2.0

_STATE = "state."


@dataclass(frozen=True)
class Snapshot:
    """A model whose last layer may be unfinished, and that layer's states, such as its momentum."""

    model: IsaModel
    states: dict[str, np.ndarray] = field(default_factory=dict)


def _snapshot(path: Path) -> Snapshot:
    stored = store.load(path, KIND, "isa")
    with store.restoring(path):
        model, states = IsaModel.restored(stored, finished=False), arrays_under(stored, _STATE)
        if not model.source.keys() >= {"seed", "rule", "content"}:
            raise InputError("does not say what it was trained on")
        if states:
            store.checked(states["weights"], model.layers[-1].weights.shape, np.int16)
        return Snapshot(model, states)


class Checkpoint:
    """Keeps the latest snapshot, and writes it beside the model's path every few seconds."""

    def __init__(self, output: Path | None) -> None:
        self.output = output
        self.path = output and output.with_name(f"{output.name}.checkpoint")
        self._unwritten: Snapshot | None = None
        self._written_at = time.monotonic()

    def read(self, resume: bool) -> Snapshot | None:
        """What a run starts from: the checkpoint, or else the finished model, or nothing."""
        if not (self.path and self.output):
            if resume:
                raise InputError("resuming needs the output path of the run that was interrupted")
            return None
        if self.path.exists() and not resume:
            raise InputError(
                f"{self.path}: holds an unfinished run; add --resume, or delete it to start again"
            )
        source = self.path if self.path.exists() else self.output
        if not (resume and source.exists()):
            return None
        try:
            return _snapshot(source)
        except InputError as error:
            raise InputError(f"{error}; move it away to start again") from None

    def update(self, snapshot: Snapshot) -> None:
        self._unwritten = snapshot
        if time.monotonic() - self._written_at >= INTERVAL_SECONDS:
            self.flush()

    def flush(self) -> None:
        """Write the latest snapshot now."""
        if self.path and self._unwritten:
            stored = self._unwritten.model.stored()
            states = {_STATE + name: array for name, array in self._unwritten.states.items()}
            store.save(self.path, store.Stored(KIND, stored.description, stored.arrays | states))
        self._unwritten, self._written_at = None, time.monotonic()

    def finish(self, model: IsaModel) -> None:
        """Write the finished model, and only then remove the checkpoint."""
        if self.output:
            model.save(self.output)
        self.discard()

    def discard(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)
