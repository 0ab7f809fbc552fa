"""Optical flow: on frames and streams, and its stages as functions of tensors. See docs/flow.md."""

from accel.algorithms import flow as _stages
from accel.algorithms.flow import *  # noqa: F403
from accel.host.files.flo import read_flo, write_flo
from accel.host.workloads.flow.colours import colour_wheel
from accel.host.workloads.flow.estimator import Flow, flow_at, flow_stream
from accel.host.workloads.textures import moving_texture

__all__ = [
    *_stages.__all__,
    "Flow",
    "colour_wheel",
    "flow_at",
    "flow_stream",
    "read_flo",
    "write_flo",
    "moving_texture",
]
