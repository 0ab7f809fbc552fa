"""Running a learning rule's steps on a device.

One program takes one step. The minibatches lie on the device in numbered slots, and a state called `cursor`
picks the next, so the device can take many steps without the host. If the minibatches do not all fit, they
are sent a page of slots at a time. The host looks in a few times a second, to report and to checkpoint.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

import accel
from accel.algorithms.isa.recipe import LayerRecipe
from accel.algorithms.isa.step import DATA, EPSILON, RATE, WEIGHTS, Step, isa_step
from accel.graph.tensor import Tensor
from accel.host.devices import Device
from accel.ir.format import Format
from accel.ir.program import Program
from accel.quantisation.graph import Graph

Rule = Callable[[Tensor, Tensor, Tensor, LayerRecipe], Step]
"""From the state `w` (units, inputs), whitened patches (batch, inputs), the rate and the layer's recipe."""

CURVE = Format(32, 16)

_RUN_SECONDS = 0.25
_MOST_STEPS_A_RUN = 1 << 16
"""The device runs for about so long, and at most so many steps, before the host looks in."""

_OWN_STATES = ("cursor", "curve")


def momentum_rule(w: Tensor, x: Tensor, rate: Tensor, layer: LayerRecipe) -> Step:
    return isa_step(w, x, rate, subspace=layer.subspace, momentum=layer.momentum)


@dataclass(frozen=True)
class Descent:
    """A layer part way through training, as integers. `curve` has the objective of each step so far."""

    states: dict[str, np.ndarray]
    rates: np.ndarray
    curve: np.ndarray

    @classmethod
    def start(cls, layer: LayerRecipe, seed: int, number: int) -> Descent:
        """Random orthonormal weights, and a rate that decays as a cosine."""
        random = np.random.default_rng([seed, number])
        weights, triangle = np.linalg.qr(random.normal(size=(layer.units, layer.units)))
        weights *= np.sign(np.diag(triangle))
        rates = layer.rate * (1 + np.cos(np.linspace(0, np.pi, layer.steps, endpoint=False))) / 2
        return cls({"weights": WEIGHTS.quantize(weights)}, RATE.quantize(rates), np.zeros(0, CURVE.dtype))

    @property
    def weights(self) -> np.ndarray:
        return self.states["weights"]


def _program(layer: LayerRecipe, rule: Rule, slots: int) -> Program:
    """Each run takes the next of `slots` minibatches, so the host is not needed between steps."""
    cursor = accel.state("cursor", 0, Format(32))
    curve = accel.state("curve", np.zeros(slots), CURVE)
    patches = accel.input("patches", (slots, layer.batch, layer.units), DATA[16])
    rates = accel.input("rates", (slots,), RATE)
    w = accel.state("weights", np.zeros((layer.units, layer.units)), WEIGHTS)
    # An index that is proved not to be negative needs no counting from the end.
    step = rule(w, patches[accel.relu(cursor)], rates[accel.relu(cursor)], layer)
    bookkeeping = {cursor: cursor + 1, curve: accel.put(curve, accel.relu(cursor), step.objective)}
    return Graph(updates={**step.updates, **bookkeeping}).compile()


def _filled(page: np.ndarray, slots: int) -> np.ndarray:
    """A page with all its slots filled. A full one is not copied."""
    return page if len(page) == slots else np.resize(page, (slots, *page.shape[1:]))


def descend(
    device: Device, layer: LayerRecipe, rule: Rule, patches: np.ndarray, descent: Descent
) -> Iterator[Descent]:
    """Take the remaining steps, and yield the state a few times a second.

    Step `n` sees minibatch `n` modulo their number, whether they all stay on the device or stream through it.
    """
    count = len(patches) // layer.batch
    batches = patches[: count * layer.batch].reshape(count, layer.batch, -1)
    room = device.memory // 2 - _program(layer, rule, 1).nbytes
    slots = 1 if device.streams_inputs else min(max(room // batches[0].nbytes, 1), count)
    program = _program(layer, rule, slots)
    states = [name for name in program.named("state") if name not in _OWN_STATES]
    with device.load(program) as session:
        for name, integers in descent.states.items():
            session.upload(name, integers)
        loaded_page, steps_a_run = None, 1
        while (done := len(descent.curve)) < layer.steps:
            page, cursor = divmod(done % count, slots)
            first = page * slots
            if page != loaded_page:
                session.upload("patches", _filled(batches[first : first + slots], slots))
                loaded_page = page
            if "rates" in program.ports:
                steps = range(done - cursor, done - cursor + slots)
                session.upload("rates", descent.rates.take(steps, mode="clip"))
            session.upload("cursor", np.array(cursor))
            left_in_page = min(slots, count - first) - cursor
            repeat = min(steps_a_run, left_in_page, layer.steps - done)
            started = time.perf_counter()
            session.run(repeat)
            steps_a_second = repeat / (time.perf_counter() - started)
            steps_a_run = max(min(int(steps_a_second * _RUN_SECONDS), _MOST_STEPS_A_RUN), 1)
            curve = np.concatenate([descent.curve, session.download("curve")[cursor : cursor + repeat]])
            descent = Descent({name: session.download(name) for name in states}, descent.rates, curve)
            yield descent


def orthogonality_error(weights: np.ndarray) -> float:
    """`max |W W^T - I|` of real weights."""
    return float(np.abs(weights @ weights.T - np.eye(len(weights))).max())


def objective(weights: np.ndarray, patches: np.ndarray, subspace: int) -> float:
    """The objective in float64 with the weights made exactly orthonormal, as shrinking would lower it."""
    left, _, right = np.linalg.svd(weights, full_matrices=False)
    u = patches @ (left @ right).T
    return float(np.sqrt(EPSILON + (u * u).reshape(len(u), -1, subspace).sum(2)).mean())
