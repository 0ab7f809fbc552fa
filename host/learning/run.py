"""A training step on a device, which is compiled again whenever its values outgrow their formats."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from accel.errors import InputError
from accel.host.devices import Device
from accel.host.devices.session import Closing
from accel.host.learning.checkpoint import Snapshot
from accel.learning.step import TrainingStep


class DivergedError(InputError):
    """A run that cannot be resumed, because its settings are at fault."""


class Run(Closing):
    """Saturation is counted alike on every backend, so all of them calibrate again at the same steps.

    A graph may also saturate where it states a format. So a calibration that widens nothing is not tried
    again before the step `patient_until`, which lies a quarter further on.
    """

    def __init__(self, device: Device, step: TrainingStep, begun: Snapshot) -> None:
        self._device, self._step, self._settings = device, step, begun.settings
        self.losses: list[float] = begun.losses.tolist()
        self._patient_until, step.octaves = begun.patient_until, begun.octaves
        self._load(begun.states)

    def _load(self, states: Mapping[str, np.ndarray]) -> None:
        self.session = self._device.load(self._step.program())
        self.session.saturate = True
        for name, integers in states.items():
            self.session.upload(name, integers)
        self._saturations = self.session.saturations

    def snapshot(self) -> Snapshot:
        states = {name: self.session.download(name) for name in self.session.program.named("state")}
        return Snapshot(
            self._settings, self._step.octaves, states, np.array(self.losses), self._patient_until
        )

    def take(self, batch: Mapping[str, np.ndarray]) -> None:
        """Take a step. What saturates in it acts as a clipped gradient does."""
        for name in self.session.program.named("input"):
            self.session.write(name, batch[name])
        self.session.run()
        self.losses.append(self.session.read("loss").item())
        before, self._saturations = self._saturations, self.session.saturations
        if self._saturations > before and len(self.losses) >= self._patient_until:
            self._widen(batch)

    def _widen(self, batch: Mapping[str, np.ndarray]) -> None:
        states, ports = self.snapshot().states, self.session.program.ports
        for name, integers in states.items():
            format = ports[name].format
            if integers.min() == format.low or integers.max() == format.high:
                raise DivergedError(
                    f"training diverged by step {len(self.losses)}: '{name}' has reached "
                    f"{-format.real(format.low):g}; lower the rate, or scale the data to about 1"
                )
        if self._step.calibrate({**batch, **{name: ports[name].real(x) for name, x in states.items()}}):
            self.session.close()
            self._load(states)
        else:
            self._patient_until = len(self.losses) * 5 // 4

    def close(self) -> None:
        self.session.close()
