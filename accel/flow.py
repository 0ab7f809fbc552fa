"""Optical flow: on frames and streams, and its stages as functions of tensors. See docs/flow.md."""

from accel.algorithms.flow.least_squares import coarse_to_fine as coarse_to_fine
from accel.algorithms.flow.least_squares import least_squares_velocity as least_squares_velocity
from accel.algorithms.flow.model import FlowModel as FlowModel
from accel.algorithms.flow.products import Products as Products
from accel.algorithms.flow.products import direction_products as direction_products
from accel.algorithms.flow.products import taylor_orders as taylor_orders
from accel.algorithms.flow.quotient import quotient_velocity as quotient_velocity
from accel.algorithms.flow.spatial import Responses as Responses
from accel.algorithms.flow.spatial import orders_up_to as orders_up_to
from accel.algorithms.flow.spatial import spatial_derivatives as spatial_derivatives
from accel.algorithms.flow.steering import half_turn as half_turn
from accel.algorithms.flow.steering import steer as steer
from accel.algorithms.flow.temporal import causal_filters as causal_filters
from accel.algorithms.flow.temporal import temporal_channels as temporal_channels
from accel.algorithms.flow.temporal import temporal_filters as temporal_filters
from accel.host.files.flo import read_flo as read_flo
from accel.host.files.flo import write_flo as write_flo
from accel.host.workloads.flow.colours import colour_wheel as colour_wheel
from accel.host.workloads.flow.estimator import Flow as Flow
from accel.host.workloads.flow.estimator import flow_at as flow_at
from accel.host.workloads.flow.estimator import flow_stream as flow_stream
from accel.host.workloads.textures import moving_texture as moving_texture

# `help` shows imported names only if they are listed.
__all__ = [name for name in dir() if not name.startswith("_")]
