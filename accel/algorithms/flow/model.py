"""The whole model: from a run of frames to flow and confidence."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from accel.algorithms.flow import temporal
from accel.algorithms.flow.least_squares import coarse_to_fine
from accel.algorithms.flow.products import direction_products, taylor_orders
from accel.algorithms.flow.quotient import quotient_velocity
from accel.algorithms.flow.spatial import orders_up_to, spatial_derivatives
from accel.algorithms.flow.steering import half_turn, steer
from accel.algorithms.imaging.pixels import full_scale
from accel.errors import GraphError
from accel.graph.tensor import Operand, Tensor, as_tensor

METHODS = ("least-squares", "quotient")
SMALLEST_FRAME = 8
LEAST_SQUARES_FRAMES = 8


@dataclass(frozen=True)
class FlowModel:
    """The settings of optical flow, and the whole model as a function of tensors.

    Args:
        method: The last stage: least-squares or quotient.
        frames: The most that one estimate looks at, from 2 to 23. By default 8, or 23 for the quotient.
        levels: Least squares: the most levels of the pyramid.
        order: Quotient: the highest spatial derivative, from 1 to 8.
        directions: Quotient: an even number of directions around the circle, from 6 to 72.
        taps: Quotient: the size of the spatial filters. By default it fits the order.

    Raises:
        GraphError: A setting is out of range, or belongs to the other method.
    """

    method: str = "least-squares"
    frames: int | None = None
    levels: int | None = None
    order: int = 4
    directions: int = 24
    taps: int | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise GraphError(f"there is no method '{self.method}'; use {' or '.join(METHODS)}")
        if self.frames is not None and not 2 <= self.frames <= temporal.TAPS:
            raise GraphError(f"an estimate looks at 2 to {temporal.TAPS} frames, not {self.frames}")
        if self.levels is not None and self.levels < 1:
            raise GraphError(f"a pyramid has at least 1 level, not {self.levels}")
        taylor_orders(self.order)
        half_turn(self.directions)
        unused = ["levels"] if self.method == "quotient" else ["order", "directions", "taps"]
        if changed := [name for name in unused if getattr(self, name) != getattr(FlowModel, name)]:
            raise GraphError(f"the method {self.method} has no setting '{changed[0]}'")

    @property
    def reach(self) -> tuple[int, int]:
        """The most frames that are used before the middle of a step, and after it."""
        frames = self.frames or (temporal.TAPS if self.method == "quotient" else LEAST_SQUARES_FRAMES)
        after = min(frames // 2, int(temporal.ALPHA))
        return frames - after, after

    def filters(self, before: int, after: int) -> np.ndarray:
        """Make the temporal filters for the frames that a clip has around a step.

        Args:
            before: How many frames lie before the middle of the step.
            after: How many lie after it.

        Returns:
            Taps [3, before + after], oldest frame first.
        """
        times = np.arange(-before, after) + 0.5
        if self.method == "quotient":
            frames = min(before + after, 3 * after, 2 * before)
            return temporal.temporal_filters(times, *temporal.shape_for(frames))
        # Warped frames hardly move, so filters that are cut short do no harm, and wide ones average more.
        return temporal.temporal_filters(times)

    def __call__(self, frames: Tensor, reference: int, filters: Operand | None = None) -> dict[str, Tensor]:
        """Build the model's graph.

        Args:
            frames: [time, y, x], of at least 8 pixels a side.
            reference: The flow is from the frame of this index to the next.
            filters: Temporal filters [3, time], in place of those that `filters` makes for these frames.

        Returns:
            The tensors `flow` [2, y, x], in pixels (right, down), and `confidence` [y, x].

        Raises:
            GraphError: The frames are too small, or have no such step.
        """
        if frames.ndim != 3 or min(frames.shape[1:]) < SMALLEST_FRAME:
            raise GraphError(
                f"flow needs [time, y, x] of at least {SMALLEST_FRAME} pixels a side, not {frames.shape}"
            )
        if not 0 <= reference < len(frames) - 1:
            raise GraphError(f"{len(frames)} frames have no step from frame {reference} to the next")
        if filters is None:
            filters = self.filters(reference + 1, len(frames) - reference - 1)
        taps = as_tensor(filters)
        frames = full_scale(frames, frames[reference : reference + 2])
        if self.method == "quotient":
            channels = temporal.temporal_channels(frames, taps)
            basis = spatial_derivatives(channels, orders_up_to(self.order), size=self.taps)
            angles = half_turn(self.directions)
            products = direction_products(steer(basis, angles, taylor_orders(self.order)))
            flow, confidence = quotient_velocity(products, angles)
        else:
            flow, confidence = coarse_to_fine(frames, reference, taps, self.levels)
        return {"flow": flow, "confidence": confidence}
