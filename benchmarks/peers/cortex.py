"""The cortical networks in PyTorch, as functions of the next frame."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

import numpy as np
import torch
from torch.nn import functional

from accel import cortex, sparse
from accel.algorithms.cortex.filters import quadrature_pair
from accel.algorithms.imaging.taps import gaussian_taps

Step = Callable[[np.ndarray], object]


def tensor(values: np.ndarray) -> torch.Tensor:
    return torch.as_tensor(np.ascontiguousarray(values), dtype=torch.float32)


def box(x: torch.Tensor, size: int) -> torch.Tensor:
    """Sums over the last two axes, an axis at a time, which beats avg_pool2d."""
    return x.unfold(-2, size, 1).sum(-1).transpose(-1, -2).contiguous().unfold(-2, size, 1).sum(-1).mT


def gabor(layout: torch.memory_format) -> Step:
    filters = tensor(cortex.gabors()[:, None]).to(memory_format=layout)

    def step(frame: np.ndarray) -> object:
        small = functional.avg_pool2d(tensor(frame)[None, None] / 256, 2)
        return functional.conv2d(small, filters).abs_().mul_(box(small * small, 11).rsqrt_())[0]

    return step


def temporal(bank: np.ndarray, layout: torch.memory_format) -> Step:
    """Time is folded into the channels, since a 2-D convolution is quicker than a 3-D one."""
    filters = tensor(bank.swapaxes(1, 2).reshape(4, 15, 11, 11)).to(memory_format=layout)
    frames, sums, norms, responses = (deque(maxlen=length) for length in (3, 3, 5, 2))

    def step(frame: np.ndarray) -> object:
        frames.append(tensor(frame) / 256)
        sums.append(torch.stack([frames[-1].sum(0), frames[-1].square().sum(0)]))
        total, squares = box(sum(sums), 7)
        scale = (squares - total * total / 441).clamp_(min=0.15**2).rsqrt_()
        norms.append((frames[len(frames) // 2][:, 3:-3, 3:-3] - total / 441) * scale)
        if len(norms) < 5:
            return None
        responses.append(functional.conv2d(torch.cat(list(norms))[None], filters).abs_())
        return functional.max_pool2d(torch.maximum(responses[0], responses[-1]), 10, 5)[0]

    return step


def attention(predictor: sparse.Predictor, layout: torch.memory_format) -> Step:
    """Codes every tile, as ours does, so that the time does not depend on how much moves."""
    taps, pair = tensor(gaussian_taps(1.5, 7)), tensor(quadrature_pair(2))
    blur = torch.outer(taps, taps)[None, None].to(memory_format=layout)
    weights, bias, gain = map(tensor, predictor.arrays.values())
    frames, blurred = deque(maxlen=7), deque(maxlen=9)

    def step(frame: np.ndarray) -> object:
        frames.append(tensor(frame) / 256)
        blurred.append(functional.conv2d(frames[-1][None, None], blur)[0, 0])
        if len(blurred) < 9:
            return None
        response = torch.tensordot(pair, torch.stack(list(blurred)), 1).square_().sum(0)
        rows = torch.maximum(torch.maximum(response[:-2], response[1:-1]), response[2:])
        highest = torch.maximum(torch.maximum(rows[:, :-2], rows[:, 1:-1]), rows[:, 2:]).clamp_(min=2e-4)
        peaks = response[1:-1, 1:-1] * (response[1:-1, 1:-1] >= highest)
        (best,), (place,) = functional.max_pool2d(peaks[None], (4, 5), return_indices=True)
        patches = torch.stack(list(frames)[:5]).unfold(1, 9, 1).unfold(2, 9, 1).permute(1, 2, 0, 3, 4)
        chosen = patches[place // peaks.shape[1], place % peaks.shape[1]].flatten(2)
        return (functional.linear(chosen, weights, bias).tanh_().mul_(gain) * (best > 0)[..., None]).permute(
            2, 0, 1
        )

    return step
