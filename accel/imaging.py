"""Image operators as functions of tensors, and running them on pictures. See docs/imaging.md."""

from accel.algorithms.imaging.arithmetic import add as add
from accel.algorithms.imaging.arithmetic import blend as blend
from accel.algorithms.imaging.arithmetic import gradient_magnitude as gradient_magnitude
from accel.algorithms.imaging.corners import corner_peaks as corner_peaks
from accel.algorithms.imaging.corners import corner_response as corner_response
from accel.algorithms.imaging.corners import local_maxima as local_maxima
from accel.algorithms.imaging.corners import structure_tensor as structure_tensor
from accel.algorithms.imaging.diffusion import diffuse as diffuse
from accel.algorithms.imaging.filters import box_sum as box_sum
from accel.algorithms.imaging.filters import gaussian as gaussian
from accel.algorithms.imaging.filters import gaussian_derivative as gaussian_derivative
from accel.algorithms.imaging.filters import gradient as gradient
from accel.algorithms.imaging.filters import laplacian as laplacian
from accel.algorithms.imaging.filters import mean as mean
from accel.algorithms.imaging.filters import separable as separable
from accel.algorithms.imaging.filters import stencil as stencil
from accel.algorithms.imaging.histograms import detector_scores as detector_scores
from accel.algorithms.imaging.histograms import hog as hog
from accel.algorithms.imaging.morphology import dilate as dilate
from accel.algorithms.imaging.morphology import erode as erode
from accel.algorithms.imaging.pixels import UINT8 as UINT8
from accel.algorithms.imaging.pixels import UINT16 as UINT16
from accel.algorithms.imaging.pixels import full_scale as full_scale
from accel.algorithms.imaging.pixels import grey as grey
from accel.algorithms.imaging.pixels import rounded_to as rounded_to
from accel.algorithms.imaging.resample import pyramid as pyramid
from accel.algorithms.imaging.resample import pyramid_down as pyramid_down
from accel.algorithms.imaging.resample import resize as resize
from accel.algorithms.imaging.stereo import disparity as disparity
from accel.host.workloads.imaging import scenes as scenes
from accel.host.workloads.imaging.finding import Detection as Detection
from accel.host.workloads.imaging.finding import Detector as Detector
from accel.host.workloads.imaging.finding import strongest_corners as strongest_corners
from accel.host.workloads.imaging.finding import template_weights as template_weights
from accel.host.workloads.imaging.pipeline import Pipeline as Pipeline

# `help` shows imported names only if they are listed.
__all__ = [name for name in dir() if not name.startswith("_")]
