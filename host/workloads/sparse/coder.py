"""Solving for sparse codes, and predicting them, a batch at a time."""

from __future__ import annotations

import threading
import warnings
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from accel.algorithms.arguments import positive
from accel.algorithms.sparse.descent import FINE_CODE, PENALTY, UNIT, eigenvalue_bound, solver
from accel.algorithms.sparse.predictor import Predictor
from accel.errors import InputError
from accel.graph.variables import input
from accel.host.devices import Device, Session, open_device
from accel.host.devices.session import Closing
from accel.host.workloads.sparse.arrays import LARGEST_SIDE, columns, lengths, matrix, unit_scale
from accel.ir.program import Program
from accel.quantisation.graph import Graph

SMALLEST_BATCH, LARGEST_BATCH = 16, 1024
ROUND = 6
"""Iterations between two looks at the objective."""

_SHORT_DESCENT = 24
"""Iterations after which the objective begins to fall more slowly."""


class Coder(Closing):
    """Finds the codes a that minimise |x - a B|^2 / 2 + penalty |a|_1. Threads may share one.

    Args:
        dictionary: B, as [atom, input], with up to 4,096 of each. Atoms may have any length.
        penalty: The weight of the codes' sizes: scikit-learn's `alpha`.
        device: Where to run. By default, what `open_device()` gives.
        tolerance: A batch stops when its objective is estimated to be within this share of the least.
        iterations: The most for a batch. Reaching them gives a warning.

    Raises:
        InputError: The dictionary is not such a matrix of finite numbers, or a setting is not positive.
    """

    def __init__(
        self,
        dictionary: ArrayLike,
        penalty: float,
        device: Device | None = None,
        *,
        tolerance: float = 0.01,
        iterations: int = 4096,
    ) -> None:
        atoms = matrix(dictionary, "the atoms")
        if not 1 <= len(atoms) <= LARGEST_SIDE:
            raise InputError(f"a dictionary has 1 to {LARGEST_SIDE} atoms, not {len(atoms)}")
        self.penalty, self.tolerance = positive(penalty, "the penalty"), positive(tolerance, "the tolerance")
        self.iterations = int(positive(iterations, "the number of iterations"))
        self.device = device or open_device()
        # The solver takes unit atoms. A longer atom is the same as a unit one that is charged less.
        self._lengths = lengths(atoms, "the atoms")
        self._lengths[self._lengths == 0] = 1
        self._weighted = bool(np.ptp(self._lengths) > 1e-4 * self._lengths[0])
        self._atoms = UNIT.real(UNIT.quantize(atoms / self._lengths[:, None]))
        self._gram = self._atoms @ self._atoms.T
        self._sessions: dict[int, Session] = {}
        self._lock = threading.Lock()

    def __call__(self, patches: ArrayLike) -> np.ndarray:
        """Find the codes of a set of patches.

        Args:
            patches: [patch, input], at any scale.

        Returns:
            The codes [patch, atom]: float32, or float64 if the patches need it.

        Raises:
            InputError: The patches do not match the atoms or are not finite, or a code outgrows its format.
        """
        rows = matrix(patches, "the patches", self._atoms.shape[1])
        scales = unit_scale(lengths(rows, "the patches"))
        codes = np.empty((len(rows), len(self._atoms)), np.result_type(rows, np.float32))
        batch, parts = _batches(len(rows))
        for part in parts:
            with self._lock:
                found = self._solve(rows[part], scales[part], batch)
            np.multiply(found.T, FINE_CODE.real(1 / scales[part, None]).astype(codes.dtype), out=codes[part])
        codes /= self._lengths.astype(codes.dtype)
        return codes

    def close(self) -> None:
        """Free the device's memory. The next call loads the solver again."""
        with self._lock:
            while self._sessions:
                self._sessions.popitem()[1].close()

    def _session(self, batch: int) -> Session:
        if batch not in self._sessions:
            atoms, inputs = self._atoms.shape
            program = _program(atoms, inputs, batch, eigenvalue_bound(self._gram), self._weighted)
            session = self._sessions[batch] = self.device.load(program)
            session.write("dictionary", self._atoms)
            session.write("gram", self._gram)
        return self._sessions[batch]

    def _solve(self, patches: np.ndarray, scales: np.ndarray, batch: int) -> np.ndarray:
        """Each patch is scaled with its penalty, so faint ones are coded as precisely as strong ones."""
        session = self._session(batch)
        weights = 1 / self._lengths[:, None] if self._weighted else 1 / self._lengths[0]
        penalties = self.penalty * weights * np.pad(scales, (0, batch - len(scales)))
        session.upload("patches", columns(patches, scales, batch))
        session.upload("penalty", PENALTY.quantize(penalties))
        session.upload("codes", np.zeros((len(self._atoms), batch), FINE_CODE.dtype))
        for done in range(ROUND, self.iterations + ROUND, ROUND):
            session.run()
            fall, pull, objective = (session.read(name).sum() for name in ("fall", "pull", "objective"))
            if _excess(done, fall / ROUND, pull) <= self.tolerance * objective:
                break
        else:
            warnings.warn(f"sparse codes were still improving after {done} iterations", stacklevel=3)
        codes = session.download("codes")[:, : len(patches)]
        if codes.max() == FINE_CODE.high or codes.min() == FINE_CODE.low:
            raise InputError("a code is over four times as long as its patch; use a larger penalty")
        return codes


@lru_cache(maxsize=4)
def _program(atoms: int, inputs: int, batch: int, largest_eigenvalue: int, weighted: bool) -> Program:
    return solver(atoms, inputs, batch, ROUND, largest_eigenvalue, weighted=weighted).compile()


def _excess(steps: int, decrease: float, squared_step: float) -> float:
    """How far the objective is above the least. The duality gap would be a proof, but is ten times too high.

    The excess shrinks as 1 / steps^2 at first, and as 1 / sqrt(steps) in a long descent. Among similar
    atoms a step may gain little for a while, and only the length of a full step shows what is left.
    """
    return max(decrease * max(steps / 2, 2 * (steps - _SHORT_DESCENT)), 2 * squared_step)


def encode(
    patches: ArrayLike, dictionary: ArrayLike, penalty: float, device: Device | None = None
) -> np.ndarray:
    """Find the sparse codes of one set of patches. A `Coder` keeps its program for more.

    Args:
        patches: x, as [patch, input].
        dictionary: B, as [atom, input].
        penalty: The codes a minimise |x - a B|^2 / 2 + penalty |a|_1.
        device: Where to run. By default, what `open_device()` gives.

    Returns:
        The codes [patch, atom].

    Raises:
        InputError: The arrays do not match or are not finite, or the penalty is not positive or too small.

    Example:
        >>> accel.sparse.encode([[1.0, 0.1]], np.eye(2), 0.25, accel.open_device("numpy")).round(2).tolist()
        [[0.75, 0.0]]
    """
    with Coder(dictionary, penalty, device) as coder:
        return coder(patches)


def predict(patches: ArrayLike, predictor: Predictor, device: Device | None = None) -> np.ndarray:
    """Guess the codes of a set of patches with a predictor.

    Args:
        patches: [patch, input].
        predictor: What `learn_predictor` gives.
        device: Where to run. By default, what `open_device()` gives.

    Returns:
        The predicted codes [patch, atom].

    Raises:
        InputError: The patches do not match the predictor, or are not finite.
    """
    rows = matrix(patches, "the patches", predictor.weights.shape[1])
    scale = unit_scale(lengths(rows, "the patches").max(initial=0))
    batch, parts = _batches(len(rows))
    x = input("patches", (rows.shape[1], batch), UNIT)
    scaled = replace(predictor, weights=predictor.weights / scale)
    codes = np.empty((len(rows), len(predictor.gain)), np.result_type(rows, np.float32))
    with (device or open_device()).load(Graph({"codes": scaled.columns(x).narrow()}).compile()) as session:
        for part in parts:
            session.upload("patches", columns(rows[part], scale, batch))
            session.run()
            codes[part] = session.read("codes").T[: len(rows[part])]
    return codes


def _batches(patches: int) -> tuple[int, list[slice]]:
    """A batch's size, and the patches in each. It is a power of two, so that few programs are ever built."""
    size = min(max(1 << (patches - 1).bit_length(), SMALLEST_BATCH), LARGEST_BATCH)
    return size, [slice(start, start + size) for start in range(0, patches, size)]
