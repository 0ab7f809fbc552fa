"""ONNX models as graphs: `read_model`, then `Conversion` for the shapes of the inputs."""

from accel.frontends.onnx.convert import Conversion
from accel.frontends.onnx.model import Model
from accel.frontends.onnx.reading import read_model

__all__ = ["Conversion", "Model", "read_model"]
