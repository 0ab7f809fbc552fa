"""Attention-gated sparse coding of video: learning it, and describing clips with it.

A detector of motion picks the strongest point in each tile of a frame. Patches around such points teach a
dictionary, and a predictor that gives their sparse codes in one product. A clip is then described by the
codes at its interest points alone, which is a small part of the work of coding it everywhere.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from accel.algorithms.cortex.attention import Winners, interest, winners
from accel.algorithms.cortex.models import attention_network
from accel.algorithms.cortex.network import FINEST, Layer, Network, input
from accel.algorithms.sparse.predictor import Predictor
from accel.errors import InputError
from accel.host.devices import Device, open_device
from accel.host.devices.session import Closing
from accel.host.workloads.cortex.runner import Cortex
from accel.host.workloads.sparse.training import learn_dictionary, learn_predictor
from accel.store import Stored

Described = tuple[np.ndarray, np.ndarray]

KIND = "attention"
MOST_PATCHES = 40_000
"""To learn from. They are shared evenly among the clips."""


@dataclass(frozen=True, eq=False)
class AttentionModel:
    """Sparse codes of the patches at a clip's interest points. `learn` makes one.

    Args:
        dictionary: The atoms, [atom, input].
        predictor: Gives a patch's codes without the iterative solver.
        shape: A patch's (frames, rows, columns).
        window: The (rows, columns) of the tiles, each of which has at most one interest point.
        threshold: The least interest that a point must have.
    """

    dictionary: np.ndarray
    predictor: Predictor
    shape: tuple[int, int, int]
    window: tuple[int, int] = (4, 5)
    threshold: float = 2e-4

    @classmethod
    def learn(
        cls,
        clips: Sequence[np.ndarray],
        device: Device | None = None,
        seed: int = 0,
        *,
        atoms: int = 256,
        shape: tuple[int, int, int] = (5, 9, 9),
        penalty: float = 0.3,
        beta: float = 1.0,
        steps: int = 200,
    ) -> AttentionModel:
        """Learn a dictionary and its predictor from the patches at the clips' interest points.

        Args:
            clips: Grey clips, each [time, y, x]: uint8, uint16, or real numbers from 0 to 1.
            device: Where to compute. Default: that of `open_device`.
            seed: Seeds the choice of patches and the starting atoms.
            atoms: The size of the dictionary.
            shape: A patch's (frames, rows, columns).
            penalty: The weight of the codes' L1 norm. More gives sparser codes.
            beta: The weight that draws the codes towards the predictor's, as for `learn_predictor`.
            steps: Of learning the dictionary, and as many of learning the predictor.

        Returns:
            The model.

        Raises:
            InputError: A clip is not grey, or nothing moves in any of them.
        """
        device = device or open_device()
        patches = interest_patches(clips, shape, device, seed)
        dictionary = learn_dictionary(patches, atoms, penalty, device, steps=steps, seed=seed)
        predictor, dictionary = learn_predictor(
            patches, dictionary, penalty, device, beta=beta, shrinkage=False, steps=steps, seed=seed
        )
        return cls(dictionary, predictor.centred(), shape)

    def network(self, size: tuple[int, int], bits: int = FINEST) -> Network:
        """Build the cortical network that finds interest points and codes them.

        Args:
            size: The frames' (rows, columns).
            bits: The width of their pixels.

        Returns:
            A network with the layers `winners` and `codes`.
        """
        frames, rows, columns = self.shape
        settings = (rows, columns), frames, self.window, self.threshold
        return attention_network(size, self.predictor, *settings, bits=bits)

    def describe(self, frames: np.ndarray, device: Device | None = None) -> Described:
        """Code a clip at its interest points.

        Args:
            frames: A grey clip, [time, y, x].
            device: Where to compute. Default: that of `open_device`.

        Returns:
            The codes, [point, atom], and each point's (t, y, x) from 0 to 1.

        Raises:
            InputError: The clip is not grey frames.
        """
        with self.describer(device) as describe:
            return describe(frames)

    @contextmanager
    def describer(self, device: Device | None = None) -> Iterator[Callable[[np.ndarray], Described]]:
        """Keep the network loaded while many clips are described. Those of one size in a row share a program.

        Args:
            device: Where to compute. Default: that of `open_device`.

        Returns:
            A context that gives a function like `describe`, of a clip alone.
        """
        with _NetworkCache(self.network, device) as loader:
            yield lambda frames: _described(loader.for_clip(frames), frames)

    def stored(self) -> Stored:
        """Put the model into the form that `accel.store.save` writes.

        Returns:
            Its arrays by name, and its settings.
        """
        description = {"shape": self.shape, "window": self.window, "threshold": self.threshold}
        return Stored(KIND, description, {"dictionary": self.dictionary, **self.predictor.arrays})

    @classmethod
    def restored(cls, stored: Stored) -> AttentionModel:
        """Make a model from what `stored` gave.

        Args:
            stored: The content of a file, from `accel.store.load`.

        Returns:
            The model.

        Raises:
            InputError: It lacks an array or a setting.
        """
        try:
            arrays, settings = stored.arrays, stored.description
            predictor = Predictor(arrays["weights"], arrays["bias"], arrays["gain"], arrays.get("threshold"))
            shape, window = tuple(settings["shape"]), tuple(settings["window"])
            return cls(arrays["dictionary"], predictor, shape, window, settings["threshold"])
        except KeyError as error:
            raise InputError(f"not an attention model: it has no {error}") from None


class _NetworkCache(Closing):
    """Keeps the network that suits the last clip on the device."""

    def __init__(self, network: Callable[[tuple[int, int], int], Network], device: Device | None) -> None:
        self.network, self.device = network, device or open_device()
        self.loaded: dict[tuple[tuple[int, int], int], Cortex] = {}

    def for_clip(self, clip: np.ndarray) -> Cortex:
        if np.ndim(clip) != 3:
            raise InputError(f"a clip is grey frames, as [time, y, x], unlike shape {np.shape(clip)}")
        key = (clip.shape[1], clip.shape[2]), 8 if clip.dtype == np.uint8 else FINEST
        if key not in self.loaded:
            self.close()
            self.loaded[key] = Cortex(self.network(*key), None, self.device)
        return self.loaded[key]

    def close(self) -> None:
        while self.loaded:
            self.loaded.popitem()[1].close()


def _described(cortex: Cortex, frames: np.ndarray) -> Described:
    gate, coded = cortex.network["winners"], cortex.network["codes"]
    rows, columns = gate.y.nearest(coded.y.positions), gate.x.nearest(coded.x.positions)
    codes, places = [np.empty((0, coded.features), np.float32)], [np.empty((0, 3))]
    # Patches that last longer than the detector's filters are complete only after their winners.
    recent: deque[np.ndarray] = deque(maxlen=int(coded.timing.lag - gate.timing.lag) + 1)
    for frame, layers in enumerate(cortex.stream(frames)):
        if "winners" in layers:
            recent.append(layers["winners"])
        if "codes" in layers:
            offsets = recent[0][:, rows[:, None], columns]
            codes.append(layers["codes"][:, offsets[0] >= 0].T)
            places.append(_points(coded, gate, offsets, frame))
    return np.concatenate(codes), ((np.concatenate(places) + 0.5) / frames.shape).astype(np.float32)


def _points(tiles: Layer, gate: Layer, offsets: np.ndarray, frame: int) -> np.ndarray:
    """[point, (t, y, x)] in pixels, from the offsets of the winners in `tiles` after `frame`."""
    assert isinstance(gate, Winners)
    row, column = np.nonzero(offsets[0] >= 0)
    found = [np.full(len(row), frame - tiles.timing.lag)]
    for axis, size, tile, offset in zip((tiles.y, tiles.x), gate.window, (row, column), offsets):
        found.append(axis.positions[tile] / axis.step * size - size / 2 + offset[row, column])
    return np.rint(np.stack(found, axis=1))


def interest_patches(
    clips: Sequence[np.ndarray], shape: tuple[int, int, int], device: Device | None = None, seed: int = 0
) -> np.ndarray:
    """[patch, input]: brightness less its mean, round a sample of the clips' interest points."""
    random = np.random.default_rng(seed)
    patches = [np.empty((0, np.prod(shape)), np.float32)]
    for clip, places in _interest_points(clips, device):
        corners = places.astype(int) - np.array(shape) // 2
        corners = corners[((corners >= 0) & (corners + shape <= clip.shape)).all(axis=1)]
        corners = random.permutation(corners)[: math.ceil(MOST_PATCHES / len(clips))]
        if len(corners):
            found = np.lib.stride_tricks.sliding_window_view(clip, shape)[tuple(corners.T)]
            white = 256**clip.itemsize if clip.dtype in (np.uint8, np.uint16) else 1
            found = found.reshape(len(corners), -1) / white
            patches.append((found - found.mean(axis=1, keepdims=True)).astype(np.float32))
    if len(patches) == 1:
        raise InputError("the clips have no interest points: nothing moves in them, or they are too short")
    return np.concatenate(patches)


def _interest_points(
    clips: Iterable[np.ndarray], device: Device | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    def detector(size: tuple[int, int], bits: int) -> Network:
        return Network(winners=winners(interest(input("image", size, bits=bits))))

    with _NetworkCache(detector, device) as loader:
        for clip in clips:
            cortex, places = loader.for_clip(clip), [np.empty((0, 3))]
            gate = cortex.network["winners"]
            for frame, layers in enumerate(cortex.stream(clip)):
                if layers:
                    places.append(_points(gate, gate, layers["winners"], frame))
            yield clip, np.concatenate(places)
