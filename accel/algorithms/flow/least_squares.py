"""The most accurate last stage: a weighted least-squares solve, repeated from coarse to fine.

If the gradient of brightness I moves with the picture at the velocity (u, v), then at each pixel

    Ixx u + Ixy v + Ixt = 0
    Ixy u + Iyy v + Iyt = 0

Both equations are divided by their size, so that no strong edge outweighs its neighbours. Least squares over
a Gaussian window then gives a 2 x 2 system. That holds only for motion under a pixel or so, so the frames are
first warped by the motion that a coarser level found.
"""

from __future__ import annotations

import math

import numpy as np

from accel.algorithms.flow.spatial import spatial_derivatives
from accel.algorithms.flow.temporal import temporal_channels
from accel.algorithms.flow.warp import stays_inside, warp
from accel.algorithms.imaging.corners import smaller_eigenvalue
from accel.algorithms.imaging.filters import separable
from accel.algorithms.imaging.pixels import bordered, operand_format, rounded_to
from accel.algorithms.imaging.resample import pyramid
from accel.algorithms.imaging.taps import gaussian_taps
from accel.graph.elements import clip, ldexp, maximum, minimum, table
from accel.graph.formulas import reciprocal_parts, rsqrt_parts
from accel.graph.shapes import concatenate, stack, windows
from accel.graph.tensor import Operand, Tensor, as_tensor, constant
from accel.graph.variables import repeat
from accel.ir.format import Format

SIGMA, TAPS = 0.8, 5
"""Of the Gaussian whose derivatives are taken. docs/flow.md says on which clips all these were chosen."""

WINDOW = gaussian_taps(2.0, 11)
"""The weights of the neighbours whose equations are solved together."""

NOISE = 2.0**-9
"""The curvature of brightness under which a pixel counts for little. The frames' range is about 1."""

MISFIT = 2
"""How much less a pixel counts for the square of the change that the known motion leaves unexplained."""

INERTIA = 2.0**-7
"""The weight of the known motion, which decides where the window has no texture."""

MEDIAN_SPACING = 4
"""Pixels between the three values of a median. Nearer ones share most of their window."""

AGREEMENT = 0.4
"""Pixels by which the motion over all the frames may differ from that of the two, and still be used."""

SMALLEST_LEVEL = 12
"""The shorter side of the pyramid's top, in pixels."""

PASSES = 3
"""Rounds of warping and solving at each coarse level."""

LEAST_RANGE, MOST_RANGE = 8, 256
"""Bounds on the pixels a frame that a level's format reaches."""

_UNIT = Format(16, 15)
_MEAN_AND_DIFFERENCE = [[0.5, 0.5], [-1.0, 1.0]]
"""The temporal filters for just two frames."""


def least_squares_velocity(channels: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """Improve a known flow by one least-squares solve.

    The Taylor vector is the gradient, so changes of brightness do not count as motion. Summed over
    directions, its products are a multiple of those along x and y, so nothing has to be steered.

    Args:
        channels: [2, y, x]: brightness and its derivative in time, of frames that are warped by `known`.
        known: The flow so far, [2, y, x], with a declared format.

    Returns:
        The whole flow [2, y, x], and a confidence [y, x] from 0 to 1.

    Raises:
        GraphError: The channels or the flow declare no format.
    """
    format = operand_format(known)
    fastest = -float(format.real(format.low))
    orders = [(1, 0), (0, 1), (2, 0), (1, 1), (0, 2)]
    responses = spatial_derivatives(channels, orders, sigma=SIGMA, size=TAPS, border=None)
    ixx, ixy, iyy = (responses[order][0] for order in [(2, 0), (1, 1), (0, 2)])
    ixt, iyt = (responses[order][1] for order in [(1, 0), (0, 1)])
    terms = ixx, ixy, iyy, ixt, iyt

    energy = NOISE**2 + ixx * ixx + 2 * (ixy * ixy) + iyy * iyy + MISFIT * (ixt * ixt + iyt * iyt)
    mantissa, power = rsqrt_parts(energy)
    edge = TAPS // 2
    inner = np.s_[..., edge:-edge, edge:-edge]
    weight = mantissa * stays_inside(known)[inner]
    ixx, ixy, iyy, ixt, iyt = (ldexp(term * weight, power, Format(16, 14)) for term in terms)

    # Neighbours are warped differently, so each constraint is restated for the whole motion.
    u, v = known[inner]
    ixt, iyt = rounded_to(ixt - ixx * u - ixy * v, format), rounded_to(iyt - ixy * u - iyy * v, format)
    products = [
        ixx * ixx + ixy * ixy,
        ixx * ixy + ixy * iyy,
        ixy * ixy + iyy * iyy,
        (ixx * ixt + ixy * iyt) / fastest,
        (ixy * ixt + iyy * iyt) / fastest,
    ]
    packed = stack([rounded_to(product, _UNIT).named("products") for product in products])
    margin = len(WINDOW) + TAPS - 1
    sums = separable(bordered(packed, (margin, margin), "constant"), WINDOW, WINDOW, border=None)
    sums = sums.narrow(Format(24, 21)).named("window")

    # Cramer's rule for [[a, xy], [xy, d]] (u, v) = (right, down).
    xx, xy, yy = (sums[place].narrow(Format(16, 14)) for place in range(3))
    a, d = xx + INERTIA, yy + INERTIA
    right, down = (INERTIA * known[axis] - sums[3 + axis] * fastest for axis in range(2))
    mantissa, power = reciprocal_parts(maximum(a * d - xy * xy, INERTIA**2))
    solved = [
        rounded_to(ldexp(top.narrow(bits=32) * mantissa, power, Format(32, format.fraction)), format)
        for top in (d * right - xy * down, a * down - xy * right)
    ]
    # The trace is the share of the energy that is texture, rather than noise or misfit.
    confidence = clip(2 * smaller_eigenvalue(xx, xy, yy) * (xx + yy), 0, 1).narrow(Format(16, 14))
    return stack([part.named("solve") for part in solved]).narrow(format), confidence


def coarse_to_fine(
    frames: Tensor, reference: int, filters: Operand, levels: int | None = None
) -> tuple[Tensor, Tensor]:
    """Estimate the flow from one frame to the next by least squares.

    A pyramid of those two frames finds the motion roughly. All the frames, warped by it, then refine it
    wherever it is steady.

    Args:
        frames: [time, y, x], as `imaging.full_scale` leaves them.
        reference: The index of the first of the two frames.
        filters: The temporal filters [channel, time], of which the first two are used.
        levels: The most levels of the pyramid. By default, all that keep 12 pixels a side.

    Returns:
        The flow [2, y, x] in pixels (right, down), and a confidence [y, x] from 0 to 1.
    """
    most_levels = max(int(math.log2(min(frames.shape[1:]) / SMALLEST_LEVEL)), 0) + 1
    pairs = pyramid(
        frames[reference : reference + 2], min(levels or most_levels, most_levels), border="replicate"
    )
    flow = constant(np.zeros((2, *pairs[-1].shape[1:])))
    for pair in reversed(pairs[1:] or pairs):
        flow = _iterated(pair, _enlarged(flow, pair))
    flow, confidence = _two_frame_pass(pairs[0], _enlarged(flow, pairs[0]))
    warped = warp(frames, flow, range(-reference, len(frames) - reference))
    refined, _ = least_squares_velocity(temporal_channels(warped, as_tensor(filters)[:2]), flow)
    change = clip(refined - flow, -1, 1)
    distance = change[0] * change[0] + change[1] * change[1]
    # Tukey's biweight: 1 where the two estimates agree, and 0 from AGREEMENT apart.
    trust = table(distance, lambda squared: (1 - (squared / AGREEMENT**2) ** 2) ** 2, (0.0, AGREEMENT**2))
    return _median(rounded_to(flow + change * trust, operand_format(flow))), confidence


def _two_frame_pass(pair: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    aligned = concatenate([pair[:1], warp(pair[1:], known, [1])]).narrow(operand_format(pair))
    flow, confidence = least_squares_velocity(temporal_channels(aligned, _MEAN_AND_DIFFERENCE), known)
    return _median(flow), confidence


def _iterated(pair: Tensor, start: Tensor) -> Tensor:
    format = operand_format(start)
    (flow,) = repeat(PASSES, lambda known: _two_frame_pass(pair, known)[0], start, formats=[format])
    return flow.narrow(format)


def _enlarged(flow: Tensor, frames: Tensor) -> Tensor:
    """Flow at the frames' size, which is its own or twice that, in 16 bits that reach a quarter of it."""
    size, (_, height, width) = frames.shape[1:], flow.shape
    if (height, width) != size:
        repeated = flow[:, :, None, :, None].broadcast_to((2, height, 2, width, 2))
        flow = 2 * repeated.reshape(2, 2 * height, 2 * width)[:, : size[0], : size[1]]
    fastest = min(max(min(size) / 4, LEAST_RANGE), MOST_RANGE)
    return rounded_to(flow, Format(16, 15 - math.ceil(math.log2(fastest))))


def _median(flow: Tensor) -> Tensor:
    """The median of three spaced pixels, down and then across. It removes the windows that went astray."""
    span = 2 * MEDIAN_SPACING + 1
    result = bordered(flow, (span, span), "constant")
    for axis in (-2, -1):
        a, b, c = windows(result, (3,), dilation=MEDIAN_SPACING, axes=axis).transpose(3, 0, 1, 2)
        result = maximum(minimum(a, b), minimum(maximum(a, b), c)).named("median")
    return result.narrow(operand_format(flow))
