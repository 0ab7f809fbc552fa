"""PyTorch on an NVIDIA card."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch


def pictures_on_card(array: np.ndarray) -> torch.Tensor:
    """In float16 with their channels last, which cuDNN runs fastest."""
    tensor = torch.tensor(array, dtype=torch.float16, device="cuda")
    return tensor.contiguous(memory_format=torch.channels_last)


def replayed(function: Callable[[], object], times: int) -> Callable[[], object]:
    """A call that repeats a function from a CUDA graph, and waits for the card."""
    graph = torch.cuda.CUDAGraph()
    for _ in range(3):
        function()
    with torch.cuda.graph(graph):
        function()

    def replay(alive: object = function) -> None:
        for _ in range(times):
            graph.replay()
        torch.cuda.synchronize()

    return replay
