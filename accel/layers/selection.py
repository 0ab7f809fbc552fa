"""Choosing the best candidates: top-k, and a detector's non-maximum suppression.

Both are one loop on the device. Each turn takes the best candidate that is left, and strikes out that one
and any that it suppresses. The least error can change such a choice, so each is an `ops.Selection`, whose
operands are judged in place of its result.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from accel.errors import GraphError
from accel.graph import ops
from accel.graph.elements import clip, maximum, minimum, where
from accel.graph.tensor import Tensor, constant, elementwise, node
from accel.graph.variables import repeat
from accel.ir.format import Format, signed_bits
from accel.layers.indexing import matches, take_along_axis


def _greedy(
    scores: Tensor, eligible: Tensor, count: int, suppressed_by: Callable[[Tensor], Tensor] | None = None
) -> Tensor:
    """The positions of `count` choices along the last axis, best first, and -1 once none is left."""
    candidates = scores.shape[-1]
    under_all = -2 * elementwise("bound", scores.ravel()[:1]) - 1

    def choose(turn: Tensor, left: Tensor, chosen: Tensor) -> list[Tensor]:
        best = where(left, scores, under_all).argmax(-1)[..., None]
        struck = matches(np.arange(candidates), best)
        struck = maximum(struck, suppressed_by(best)) if suppressed_by else struck
        choice = where(left.max(-1, keepdims=True), best, -1)
        return [turn + 1, minimum(left, 1 - struck), where(matches(np.arange(count), turn), choice, chosen)]

    position = Format(signed_bits(-1, max(candidates, count)))
    starts = 0, eligible.broadcast_to(scores.shape), np.zeros((*scores.shape[:-1], count))
    return repeat(count, choose, *starts, formats=[position, Format(1, signed=False), position])[2]


def top_k(x: Tensor, k: int) -> Tensor:
    """The positions of the `k` greatest values along the last axis, greatest first. Ties keep their order."""
    if not 1 <= k <= x.shape[-1]:
        raise GraphError(f"it cannot choose {k} of {x.shape[-1]} values")

    def meaning(values: np.ndarray) -> np.ndarray:
        return np.argsort(-values, axis=-1, kind="stable")[..., :k]

    def formula(values: Tensor) -> Tensor:
        return _greedy(values, constant(1), k)

    return node(ops.Selection("top_k", meaning, formula), [x], (*x.shape[:-1], k))


def non_maximum_suppression(
    starts: Tensor, sizes: Tensor, scores: Tensor, most: int, overlap: float, least_score: float | None = None
) -> Tensor:
    """Keep the best boxes of each class that do not overlap a better one.

    Args:
        starts: The least corner of each box, (batch, boxes, 2).
        sizes: Its sides, likewise.
        scores: (batch, classes, boxes).
        most: How many to keep for each class, at most.
        overlap: A box goes if its intersection over union with a kept one is greater than this.
        least_score: Only a box with a greater score is kept.

    Returns:
        The kept boxes' positions, (batch, classes, most), best first. Places that are left over hold -1.

    Raises:
        GraphError: If the shapes do not fit each other.
    """
    if scores.ndim != 3 or not starts.shape == sizes.shape == (len(scores), scores.shape[2], 2):
        raise GraphError(f"scores of shape {scores.shape} are not (batch, classes, boxes) for these boxes")
    # `common > overlap * (both - common)`, solved for the area that two boxes have in common.
    share = overlap / (1 + overlap)

    def meaning(scores: np.ndarray, eligible: np.ndarray, start: np.ndarray, size: np.ndarray) -> np.ndarray:
        chosen = np.full((*scores.shape[:2], most), -1)
        for image, kind in np.ndindex(scores.shape[:2]):
            low, high, area = start[image], start[image] + size[image], size[image].prod(1)
            order = np.argsort(-scores[image, kind], kind="stable")
            order = order[eligible[image, kind, order] > 0]
            for turn in range(most):
                if not len(order):
                    break
                chosen[image, kind, turn], best, order = order[0], order[0], order[1:]
                sides = np.minimum(high[order], high[best]) - np.maximum(low[order], low[best])
                order = order[np.maximum(sides, 0).prod(1) <= share * (area[order] + area[best])]
        return chosen

    def formula(scores: Tensor, eligible: Tensor, start: Tensor, size: Tensor) -> Tensor:
        size = size.narrow()
        longest, area = elementwise("bound", size.ravel()[:1]), size[..., 0] * size[..., 1]

        def suppressed_by(best: Tensor) -> Tensor:
            def with_best(values: Tensor) -> tuple[Tensor, Tensor]:
                return values[:, None], take_along_axis(values, best[..., 0], 1)[..., None]

            sides = [
                minimum(*with_best(start[..., axis] + size[..., axis]))
                - maximum(*with_best(start[..., axis]))
                for axis in range(2)
            ]
            height, width = (clip(side, 0, longest) for side in sides)
            own, other = with_best(area)
            # The factor stays on both sides, so that a threshold such as 0.5 is exact.
            return height * width * (1 + overlap) > (own + other) * overlap

        return _greedy(scores, eligible, most, suppressed_by)

    eligible = constant(np.ones(scores.shape)) if least_score is None else scores > least_score
    selection = ops.Selection("non_maximum_suppression", meaning, formula)
    return node(selection, [scores, eligible, starts, sizes], (*scores.shape[:2], most))
