"""Compiling a chain of image operators for pictures of given shapes and depths."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from accel.algorithms.imaging.pixels import UINT8, UINT16, pixel_format
from accel.graph.tensor import Tensor
from accel.graph.variables import input
from accel.host.workloads.imaging.chains import RESULT, Chain, CompiledChain, planes
from accel.host.workloads.imaging.interleaving import interleaved
from accel.quantisation.graph import Graph

_FORMATS = {1: UINT8, 2: UINT16}


def chain_graph(chain: Chain, *images: np.ndarray) -> tuple[Graph, dict[str, np.ndarray]]:
    """The graph of a chain for images like these, and its inputs by name."""
    inputs = {f"image{place or ''}": planes(np.asarray(image)) for place, image in enumerate(images)}
    result = chain(*(input(name, x.shape, _FORMATS[x.itemsize]) for name, x in inputs.items()))
    return Graph({RESULT: result} if isinstance(result, Tensor) else result), inputs


def compiled_chain(chain: Chain, images: Sequence[np.ndarray]) -> CompiledChain:
    """The graph is not kept: it holds its constants in float64, and some are as large as the image."""
    graph, inputs = chain_graph(chain, *images)
    program, changed = graph.compile(), set[str]()
    if channels := max((len(x) for x in inputs.values() if x.ndim == 3), default=0):
        colour = [name for name, x in inputs.items() if name in program.ports and x.shape[:-2] == (channels,)]
        program, changed = interleaved(program, colour, channels)
    formats = {name: pixel_format(tensor) for name, tensor in graph.outputs.items()}
    pixel_types = {name: f"u{x.bits // 8}" for name, x in formats.items() if x in (UINT8, UINT16)}
    return CompiledChain(program, list(inputs), sorted(changed), pixel_types)
