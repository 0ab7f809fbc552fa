"""Small TFLite models, and what LiteRT's reference kernels make of them."""

from dataclasses import dataclass
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import accel

_VERSIONS = {"BROADCAST_TO": 2}
"""LiteRT has no first version of these."""


class Builder:
    """Methods that add a tensor return its index."""

    def __init__(self):
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.model = schema.ModelT(3, operatorCodes=[], subgraphs=[self.graph], buffers=[schema.BufferT()])

    def tensor(self, dtype=np.float32, shape=(), scale=None, zero=0, axis=0, **fields):
        kind = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        tensor = schema.TensorT(list(shape), kind, name=f"t{len(self.graph.tensors)}", **fields)
        if scale is not None:
            steps = np.ravel(scale).astype(np.float32)
            zeros = np.full(len(steps), zero, np.int64)
            tensor.quantization = schema.QuantizationParametersT(
                scale=steps, zeroPoint=zeros, quantizedDimension=axis
            )
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, *description, **fields):
        self.graph.inputs.append(self.tensor(*description, **fields))
        return self.graph.inputs[-1]

    def constant(self, values, *quantisation):
        self.model.buffers.append(schema.BufferT(np.frombuffer(values.tobytes(), np.uint8)))
        return self.tensor(values.dtype, values.shape, *quantisation, buffer=len(self.model.buffers) - 1)

    def add(self, kind, inputs, outputs, options="", **settings):
        code = getattr(schema.BuiltinOperator, kind)
        self.model.operatorCodes.append(
            schema.OperatorCodeT(min(code, 127), version=_VERSIONS.get(kind, 1), builtinCode=code)
        )
        operator = schema.OperatorT(len(self.model.operatorCodes) - 1, list(inputs), list(outputs))
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")(**settings)
        self.graph.operators.append(operator)
        self.graph.outputs = list(outputs)
        return outputs[0]

    def save(self, path="m.tflite"):
        return save(self.model, path)


def save(model, path):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    Path(path).write_bytes(builder.Output())
    return Path(path)


def unpacked(path):
    return schema.ModelT.InitFromPackedBuf(Path(path).read_bytes(), 0)


@dataclass
class LiteRT:
    path: Path
    keeps_all: bool = False

    def __post_init__(self):
        self.interpreter = Interpreter(
            str(self.path),
            experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
            experimental_preserve_all_tensors=self.keeps_all,
        )
        self.interpreter.allocate_tensors()

    def __call__(self, *inputs):
        """The outputs of one run, by name."""
        self.interpreter.reset_all_variables()
        for given, values in zip(self.interpreter.get_input_details(), inputs, strict=True):
            self.interpreter.set_tensor(given["index"], np.asarray(values, given["dtype"]))
        self.interpreter.invoke()
        return {
            x["name"]: self.interpreter.get_tensor(x["index"]) for x in self.interpreter.get_output_details()
        }


def results(path, inputs, *, calibrate=False, **options):
    """accel's outputs for inputs by name."""
    target = accel.import_tflite(path, inputs if calibrate else None, **options)
    assert not target.guessed
    return accel.run_target(target.on(inputs), accel.open_device("numpy")).outputs
