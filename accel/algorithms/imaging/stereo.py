"""Block-matching stereo."""

from __future__ import annotations

import numpy as np

from accel.algorithms.imaging.filters import box_sum, gradient
from accel.algorithms.imaging.pixels import bordered, grey, stretched, white
from accel.algorithms.imaging.taps import check_size
from accel.errors import GraphError
from accel.graph.elements import clip, equal, maximum, where
from accel.graph.functions import divide
from accel.graph.shapes import pad, windows
from accel.graph.tensor import Tensor
from accel.graph.variables import repeat
from accel.ir.format import Format

CAP = 31
"""The largest slope that counts, in 255ths of white. It keeps one strong edge from deciding a block."""


def disparity(left: Tensor, right: Tensor, disparities: int = 64, block: int = 11) -> Tensor:
    """Find how far to the left each pixel of `left` lies in `right`.

    Blocks are compared by the absolute differences of their horizontal slopes, which a difference in exposure
    hardly changes. Memory does not grow with the number of disparities.

    Args:
        left: The left image of a rectified pair: grey [y, x] or colour [plane, y, x].
        right: The right one, of the same shape.
        disparities: How many shifts to try, from 0. At most the width.
        block: The side of the blocks, an odd number.

    Returns:
        The disparities [y, x], to a sixteenth of a pixel.

    Raises:
        GraphError: The shapes differ, or a setting is out of range.
    """
    if left.shape != right.shape:
        raise GraphError(f"the images have the shapes {left.shape} and {right.shape}, which must be equal")
    height, width = left.shape[-2:]
    if not 1 <= disparities <= width:
        raise GraphError(f"the disparities number 1 to the width, {width}, not {disparities}")
    half = check_size(block, odd=True) // 2
    fixed = bordered(_slopes(left), (block, block), "constant")
    moving = pad(_slopes(right), [(half, half), (half + disparities - 1, half)])
    shifts = windows(moving, (fixed.shape[1],)).transpose(1, 0, 2)
    worst = 2 * CAP * block**2 + 1
    costs, steps = Format(worst.bit_length(), 0, False), Format(disparities.bit_length(), 0, False)

    def try_next(
        tried: Tensor, found: Tensor, best: Tensor, before: Tensor, after: Tensor, last: Tensor
    ) -> tuple[Tensor, ...]:
        """Try the disparity `tried`. For each pixel, `found` is the best so far and `best` its cost.

        `before` and `after` are the costs on either side of it, and `last` is that of the last one tried.
        """
        cost = box_sum(abs(fixed - shifts[maximum(disparities - 1 - tried, 0)]), block, border=None).named(
            "matching"
        )
        better = (cost < best) * (tried <= np.arange(width))
        after = where(equal(found + 1, tried), cost, after)
        kept = (where(better, new, old) for new, old in ((tried, found), (cost, best), (last, before)))
        return tried + 1, *kept, after, cost

    # As constants, the five first values would each take a picture of float64.
    zeros = 0 * left.reshape(-1, height, width)[0]
    starts = [zeros + value for value in (0, worst, worst, worst, worst)]
    formats = [steps, steps, *[costs] * 4]
    _, found, best, before, after, _ = repeat(disparities, try_next, 0, *starts, formats=formats)
    # Absolute differences fall to their minimum as a V, whose tip the neighbouring costs locate.
    rise = 2 * (maximum(before, after) - best)
    tip = divide(clip(before - after, -rise, rise), rise, Format(8, 4))
    return found + tip * (found > 0) * (found < disparities - 1)


def _slopes(image: Tensor) -> Tensor:
    picture = stretched(grey(image))
    slope = gradient(picture, "sobel", border="replicate")[0] * round(255 / white(picture))
    return clip(slope, -CAP, CAP).narrow(Format(8)).named("slopes")
