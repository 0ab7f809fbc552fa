"""Image operators as functions of tensors, and running them on pictures. See docs/imaging.md."""

from accel.algorithms import imaging as _operators
from accel.algorithms.imaging import *  # noqa: F403
from accel.host.workloads.imaging import scenes
from accel.host.workloads.imaging.finding import Detection, Detector, strongest_corners, template_weights
from accel.host.workloads.imaging.pipeline import Pipeline

__all__ = [
    *_operators.__all__,
    "Detection",
    "Detector",
    "Pipeline",
    "strongest_corners",
    "template_weights",
    "scenes",
]
