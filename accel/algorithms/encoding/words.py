"""Visual words: each descriptor's nearest centre, and the sums behind bags of words and VLAD."""

from __future__ import annotations

import numpy as np

from accel.graph.elements import where
from accel.graph.reductions import einsum
from accel.graph.shapes import scatter_add
from accel.graph.tensor import Operand, Tensor, as_tensor
from accel.ir.format import Format

POINT = Format(8, 3)
"""Whitened descriptors and centres. A step is an eighth of a deviation, which no distance notices."""


def to_points(rows: Tensor, projection: np.ndarray, mean: np.ndarray) -> Tensor:
    """`projection @ (row - mean)` for (..., values) rows."""
    return (rows @ projection.T - projection @ mean).narrow(POINT).named("reduce")


def nearest(points: Tensor, centres: Operand) -> Tensor:
    """(point, book): the closest of each book's centres, which are (book, word, dimension)."""
    words = as_tensor(centres)
    # The least |p - w|^2 is the greatest p.w - |w|^2 / 2, which is a matrix product.
    closeness = einsum("nd,bkd->nbk", points, words) - 0.5 * (words * words).sum(-1)
    return closeness.named("assign").argmax(-1)


def word_sums(words: Tensor, present: Tensor, values: Operand, count: int) -> Tensor:
    """(set, book, word, ...): the sum of the values of each set's points that fell on each word.

    `words` is (set, point, book), `values` is (set, point, 1, ...) or a number, and `present` (set, point)
    is 0 for the points that only fill a set up.
    """
    sets, _, books = words.shape
    # Each set and book has its own run of bins, with one more at the end for the absent points.
    first = (count + 1) * np.arange(sets * books).reshape(sets, 1, books)
    bins = where(present[:, :, None], words, count) + first
    sums = scatter_add(sets * books * (count + 1), bins, values).named("accumulate")
    return sums.reshape(sets, books, count + 1, *sums.shape[1:])[:, :, :count]
