"""ONNX models as graphs: `read_model`, then `quantise` on calibration samples."""

from accel.frontends.onnx.calibration import quantise
from accel.frontends.onnx.convert import Conversion
from accel.frontends.onnx.model import Model
from accel.frontends.onnx.reading import read_model

__all__ = ["Conversion", "Model", "quantise", "read_model"]
