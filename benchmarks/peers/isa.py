"""ISA in PyTorch: a step of minibatch momentum, and the rule that Le, Zou, Yeung and Ng published.

On a processor it is float32. On an NVIDIA card the large products are float16, padded to a multiple of 64.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from accel.algorithms.isa.step import EPSILON

RATE, MOMENTUM = 0.2, 0.9
HALF_HEADROOM = 8
"""In float16 the slopes are this much smaller, or their sum over a large batch overflows."""
CACHED_PATCHES = 2048
"""Those that a processor takes at once in the published rule, so that their responses stay in its cache."""
NEWTON_SCHULZ_STEPS = 8

Product = Callable[[Tensor, Tensor], Tensor]


def one_dnn(a: Tensor, b: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(a, b.T, None, "none", [], "")


def on_card(array: np.ndarray, axes: tuple[int, ...], dtype: torch.dtype = torch.float16) -> Tensor:
    padding = [(0, -extent % 64 if axis in axes else 0) for axis, extent in enumerate(array.shape)]
    return torch.tensor(np.pad(array, padding), dtype=dtype, device="cuda")


def _energy(members: Tensor) -> Tensor:
    energy = members[:, 0].square().add_(EPSILON)
    for member in range(1, members.shape[1]):
        energy = torch.addcmul(energy, members[:, member], members[:, member])
    return energy


def slope(u: Tensor, subspace: int) -> Tensor:
    members = u.view(len(u) // subspace, subspace, -1)
    energy = _energy(members)
    if u.dtype == torch.float16:
        energy *= HALF_HEADROOM**2
    return members.mul_(energy.rsqrt_()[:, None]).view(u.shape)


def total_responses(u: Tensor, subspace: int) -> Tensor:
    """Each subspace's responses, summed over the patches."""
    return _energy(u.view(len(u) // subspace, subspace, -1).float()).sqrt_().sum(1)


def step(
    w: Tensor, velocity: Tensor, x: Tensor, subspace: int, product: Product, slope: Callable[..., Tensor]
) -> None:
    gradient = product(slope(product(w, x.T), subspace), x)
    gradient /= len(x) / (HALF_HEADROOM if x.dtype == torch.float16 else 1)
    tangent = gradient.sub_(product(product(w, gradient.T), w))
    torch.add(tangent, velocity, alpha=MOMENTUM, out=velocity)
    w.sub_(velocity, alpha=RATE)
    w.copy_(torch.lerp(w, product(product(w, w.T), w), -0.5))


def _newton_schulz(w: Tensor) -> Tensor:
    return torch.baddbmm(w, w @ w.mT, w, beta=1.5, alpha=-0.5)


def by_eigenvectors(w: Tensor, direction: Tensor, sizes: Tensor) -> Tensor:
    """`M = W - s D` has `M M^T = I + s^2 D D^T`, so one decomposition orthonormalises it for every size."""
    square = direction @ direction.T
    # On a card, float32 gets Jacobi's method, which is slower.
    values, vectors = (each.float() for each in torch.linalg.eigh(square.double() if w.is_cuda else square))
    roots = vectors * (1 + sizes**2 * values).rsqrt() @ vectors.T
    # One step keeps rounding errors from gathering.
    return _newton_schulz(roots @ (w - sizes * direction))


def by_iteration(w: Tensor, direction: Tensor, sizes: Tensor) -> Tensor:
    """The same without a decomposition, from matrices that are scaled to converge."""
    moved = (w - sizes * direction) * (1 + sizes**2 * (direction @ direction.T).norm()).rsqrt()
    for _ in range(NEWTON_SCHULZ_STEPS):
        moved = _newton_schulz(moved)
    return moved


class PublishedRule:
    """The whole batch, the best of three step sizes, and exact orthogonalisation. `w` is float32."""

    def __init__(
        self, w: Tensor, x: Tensor, subspace: int, orthonormalised: Callable[..., Tensor] = by_eigenvectors
    ) -> None:
        self.w, self._subspace, self._orthonormalised = w, subspace, orthonormalised
        self._parts = [x] if x.is_cuda else x.split(CACHED_PATCHES)
        self._scale = (HALF_HEADROOM if x.dtype == torch.float16 else 1) / len(x)
        self._product = torch.mm if x.is_cuda else one_dnn
        self._slope = torch.compile(slope, dynamic=False)
        self._responses = torch.compile(total_responses, dynamic=False)
        self._size = torch.ones((1, 1, 1), device=w.device)
        self._trials = torch.tensor([3 / 4, 1, 4 / 3], device=w.device).view(3, 1, 1)

    def iterate(self) -> None:
        w, subspace, product, (first, *_) = self.w, self._subspace, self._product, self._parts
        units, padding = len(w), first.shape[1] - len(w)

        def operand(weights: Tensor) -> Tensor:
            return torch.nn.functional.pad(weights.to(first.dtype), (0, padding, 0, padding)).flatten(0, -2)

        rows = operand(w)
        sums = sum(product(self._slope(product(rows, x.T), subspace), x) for x in self._parts)
        gradient = sums[:units, :units].float() * self._scale
        sizes = self._size * self._trials
        trials = self._orthonormalised(w, gradient - w @ gradient.T @ w, sizes)
        rows = operand(trials)
        totals = sum(self._responses(product(rows, x.T), subspace) for x in self._parts)
        best = totals.view(3, -1).double().sum(1).argmin(0, keepdim=True)
        w.copy_(trials[best][0])
        self._size.copy_(sizes[best])
