"""Running any number of samples through a program that takes a fixed number at once."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np

from accel.host.devices import Session


class Sliceable(Protocol):
    """An array, or something that makes each slice of one when it is asked for."""

    def __getitem__(self, samples: slice, /) -> np.ndarray: ...


def run_in_batches(
    session: Session,
    send: Callable[[str, np.ndarray], None],
    inputs: Mapping[str, Sliceable],
    outputs: Mapping[str, np.ndarray],
    samples: int,
    batch: int,
) -> None:
    """Fill `outputs` with their integers, `batch` samples at a time. All the arrays have the samples first.

    `send` is the session's `upload` for integers, or its `write` for real numbers. The last batch is filled
    up with repeats of the last sample.
    """

    def feed(first: int) -> None:
        count = min(batch, samples - first)
        for name, array in inputs.items():
            part = array[first : first + count]
            if count < batch:
                part = np.concatenate([part, np.repeat(part[-1:], batch - count, axis=0)])
            send(name, part.reshape(session.program.ports[name].shape))

    def collect(first: int) -> None:
        count = min(batch, samples - first)
        for name, array in outputs.items():
            array[first : first + count] = session.download(name).reshape(batch, *array.shape[1:])[:count]

    session.run_each(range(0, samples, batch), feed, collect)
