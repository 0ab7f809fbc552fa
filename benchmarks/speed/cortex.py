"""The cortical networks, for one frame, from 8-bit pixels in the host's memory to results there.

Our first call calibrates, unless an earlier run has kept the program on disk. `--cold` finds none.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from accel import cortex, sparse
from benchmarks.comparison import Bench, Call, Row, agreement
from benchmarks.peers import cortex as peers
from benchmarks.peers.cortex import Step

LAYOUTS = {"PyTorch float32": torch.contiguous_format, "PyTorch float32, channels last": torch.channels_last}


def ours(bench: Bench, network: cortex.Network, clip: np.ndarray) -> Step:
    layer = list(network.layers)[-1]
    model = bench.keep(cortex.Cortex(cortex.Network(**{layer: network[layer]}), clip, bench.device))

    def step(frame: np.ndarray) -> object:
        model.set("image", frame)
        model.run()
        return model.get(layer) if model.ready(layer) else None

    return step


def compared(
    bench: Bench, name: str, network: cortex.Network, clip: np.ndarray, peer: Callable[..., Step]
) -> Row:
    results = []

    def set_up(make: Callable[..., Step], *arguments: object) -> Call:
        """A call is two frames, since the temporal network gives a result for every second one."""
        step = make(*arguments)
        results.append(np.asarray([step(frame) for frame in clip][-1]))
        return lambda: (step(clip[0]), step(clip[-1]))

    others = {label: partial(set_up, peer, layout) for label, layout in LAYOUTS.items()}
    row = bench.compare(name, "8 bits", partial(set_up, ours, bench, network, clip), others, per=2)
    return replace(row, note=agreement(*results[:2]))


@torch.inference_mode()
def rows(bench: Bench) -> Iterator[Row]:
    random = np.random.default_rng(0)
    bank = random.normal(size=(4, 3, 5, 11, 11)) / 40
    predictor = sparse.Predictor(random.normal(size=(256, 405)) / 5, np.zeros(256), np.ones(256)).centred()
    for size in (96, 128), (256, 256), (480, 640):
        clip, label = cortex.drifting_textures(10, size), f"{size[1]} x {size[0]}"
        colour = np.stack([clip, 255 - clip, clip[::-1]], axis=1)[:8]
        gabor = cortex.gabor_network(size, bits=8)
        yield compared(bench, f"gabor, {label}", gabor, clip[:1], peers.gabor)
        temporal = cortex.temporal_network(size, bank, bits=8)
        yield compared(bench, f"temporal, {label}", temporal, colour, partial(peers.temporal, bank))
        attention = cortex.attention_network(size, predictor, 9, 5, bits=8)
        yield compared(bench, f"attention, {label}", attention, clip[:9], partial(peers.attention, predictor))
