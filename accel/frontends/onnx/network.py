"""An ONNX model as a `Network`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from accel.frontends.network import Input, Translation
from accel.frontends.onnx.convert import Conversion
from accel.frontends.onnx.model import Model
from accel.frontends.onnx.reading import read_model
from accel.frontends.quantised import format_of
from accel.ir.view import Shape


class OnnxNetwork:
    def __init__(self, model: Model) -> None:
        self._model = model
        self.name, self.files = model.name, model.files
        self.inputs = {
            name: Input(shape, format_of(model.types[name])) for name, shape in model.inputs.items()
        }

    def translate(self, shapes: Mapping[str, Shape]) -> Translation:
        conversion = Conversion(self._model, shapes)
        return Translation(conversion.graph, conversion.outputs)


def read_network(path: Path, outputs: Sequence[str] | None = None) -> OnnxNetwork:
    return OnnxNetwork(read_model(path, outputs))
