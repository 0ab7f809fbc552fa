"""Small ONNX models, and what onnxruntime and accel make of them."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import accel
from accel.frontends.onnx import Model


class Builder:
    """`builder.Conv(x, weights, pads=...)` adds a node and returns its output. Arrays become constants."""

    def __init__(self, opset=19):
        self.opset, self.nodes, self.inputs, self.constants = opset, [], [], []

    def input(self, shape, name="x", dtype=np.float32):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def constant(self, values):
        array = np.asarray(values)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def __getattr__(self, kind):
        def add(*operands, name=None, output=None, outputs=1, **attributes):
            name = name or f"{kind}{len(self.nodes)}"
            inputs = [each if isinstance(each, str) else self.constant(each) for each in operands]
            results = [output or f"{name}:{place}" for place in range(outputs)]
            self.nodes.append(helper.make_node(kind, inputs, results, name, **attributes))
            return results if outputs > 1 else results[0]

        return add

    def model(self, *outputs):
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, results, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=9)

    def save(self, path, *outputs, **options):
        onnx.save(self.model(*outputs), path, **options)
        return path


def _session(model):
    """Of a model or a file, with none of onnxruntime's own rewriting."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    content = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(content, options)


def runtime_outputs(model, inputs):
    """All of onnxruntime's outputs for one run, by name."""
    session = _session(model)
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs)))


def runtime(model, x):
    """onnxruntime's first output, in as many runs as the model's batch needs."""
    session = _session(model)
    (given,) = session.get_inputs()
    rows = 1 if given.shape[0] == 1 else len(x)
    return np.concatenate(
        [session.run(None, {given.name: x[i : i + rows]})[0] for i in range(0, len(x), rows)]
    )


def fixed(model, x, bits=16, device=None):
    target = accel.import_onnx(Model(model), x, bits=bits)
    return next(iter(accel.run_target(target, device or accel.open_device("numpy")).outputs.values()))


def snr(result, expected):
    assert result.shape == expected.shape
    noise = np.square(result.astype(np.float64) - expected).sum()
    return 10 * np.log10(np.square(expected, dtype=np.float64).sum() / noise) if noise else np.inf


def classifier(seed=0):
    """A residual network with every common kind of layer, for inputs of shape (batch, 3, 9, 8)."""
    random, b = np.random.default_rng(seed), Builder()

    def weights(*shape):
        return random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))

    x = b.Conv(b.input(["batch", 3, 9, 8]), weights(6, 3, 3, 3), pads=[1] * 4, name="stem")
    x = b.Relu(b.BatchNormalization(x, *random.uniform(0.5, 1.5, (4, 6))))
    y = b.Clip(b.Conv(x, weights(6, 1, 3, 3), weights(6), group=6, pads=[1] * 4, name="depthwise"), 0.0, 6.0)
    x = b.Relu(b.Add(b.Conv(y, weights(6, 6, 1, 1), name="pointwise"), x))
    x = b.Flatten(b.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2], name="pool"))
    return b, b.Gemm(x, weights(5, 96), weights(5), transB=1, name="head", output="y")


def small_network(folder):
    """The files of a float network and of its samples. Its output is `y`."""
    random, b = np.random.default_rng(0), Builder()
    y = b.input((1, 4, 10, 10))
    for filters, channels in ((16, 4), (16, 16)):
        y = b.Relu(b.Conv(y, random.normal(size=(filters, channels, 3, 3)) / np.sqrt(5 * channels)))
    y = b.Gemm(b.Flatten(y), random.normal(size=(16 * 6 * 6, 10)) / 24, output="y")
    np.save(folder / "samples.npy", random.uniform(-1, 1, (20, 4, 10, 10)).astype(np.float32))
    return b.save(folder / "network.onnx", y), folder / "samples.npy"
