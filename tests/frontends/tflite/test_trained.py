"""Published TFLite models against LiteRT."""

from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import accel
from accel.frontends.tflite.network import TfliteNetwork
from accel.frontends.tflite.reading import read_model
from accel.host.targets.sources.networks import import_network
from accel.ir.program import kernels
from tests.support.tflite import LiteRT, results, save, unpacked

SMALL = ["autoencoder_int8", "dscnn_int8", "resnet8_int8", "vww_int8"]
LARGE = ["transformer_random_int8", "yolo_fastest_int8", "mobilenetv2_uint8"]
QUANTISED = [*SMALL, *(pytest.param(name, marks=pytest.mark.full) for name in LARGE)]
TEST_SETS = {
    "resnet8_float": ("cifar10_test_1000", lambda x: x.astype(np.float32)),
    "resnet8_int8": ("cifar10_test_1000", lambda x: (x.astype(np.int16) - 128).astype(np.int8)),
    "dscnn_int8": ("kws_test_1000", lambda x: x),
}


def file_of(data, name):
    return data / "tflite" / f"{name}.tflite"


def labelled(data, name):
    test_set, prepare = TEST_SETS[name]
    with np.load(data / "onnx" / f"{test_set}.npz") as arrays:
        return prepare(arrays["x"]), arrays["y"]


def imported(data, name):
    """Only the float model is calibrated."""
    samples = labelled(data, name)[0][:100] if "float" in name else None
    return accel.import_tflite(file_of(data, name), samples)


@pytest.mark.parametrize(
    "name", ["dscnn_int8", *(pytest.param(f"resnet8_{x}", marks=pytest.mark.full) for x in ("int8", "float"))]
)
def test_top_1_is_close_to_litert(data, devices, name):
    (x, labels), theirs = labelled(data, name), LiteRT(file_of(data, name))
    expected = np.concatenate([scores for row in x for scores in theirs(row[None]).values()])
    (scores,) = accel.run_target(imported(data, name).on(x), devices("cpu")).outputs.values()
    ours, right = (np.mean(each.argmax(1) == labels) for each in (scores, expected))
    print(f"{name}: {ours:.1%}, against {right:.1%}")
    assert abs(ours - right) * 100 <= 0.3 + 1e-9


@pytest.mark.parametrize("name", QUANTISED)
def test_each_layer_is_within_one_step_of_litert(data, devices, name):
    path = file_of(data, name)
    model, theirs = read_model(path), LiteRT(path, keeps_all=True)
    theirs(
        labelled(data, name)[0][:1] if name in TEST_SETS else next(iter(imported(data, name).inputs.values()))
    )

    def values(tensors):
        return {x.name: theirs.interpreter.get_tensor(model.tensors.index(x)) for x in tensors}

    differing = total = 0
    for operation in model.operations:
        inputs = [x for x in operation.inputs if x and x.values is None]
        layer = replace(model, operations=[operation], inputs=inputs, outputs=list(operation.outputs))
        target = import_network(TfliteNetwork(layer, path)).on(values(inputs))
        found = accel.run_target(target, devices("numpy"), saturate=True).outputs
        for output, right in values(operation.outputs).items():
            assert np.abs(found[output] - right).max() <= 1, f"{operation.kind} {output}"
            differing, total = differing + np.count_nonzero(found[output] != right), total + right.size
    print(f"{name}: {differing / total:.2%} of the values of {len(model.operations)} layers differ")


@pytest.mark.parametrize("name", [*SMALL, pytest.param("yolo_fastest_int8", marks=pytest.mark.full)])
def test_scales_and_zero_points_cost_no_pass(data, name):
    """One kernel for each layer with sums, four for a softmax, and a few that pad, join or enlarge."""
    kinds = [x.kind for x in read_model(file_of(data, name)).operations]
    layers = sum(kind.endswith(("_2D", "CONNECTED")) for kind in kinds)
    copies = 1 + 2 * kinds.count("CONCATENATION")
    program = imported(data, name).program
    assert len(list(kernels(program.steps))) <= layers + 4 * kinds.count("SOFTMAX") + copies


def with_16_bit_activations(path, output):
    """An int8 model in the 16 x 8 form: symmetric activations, and biases of 64 bits in the new steps."""
    model = unpacked(path)
    graph, growth = model.subgraphs[0], {}
    for index, tensor in enumerate(graph.tensors):
        if tensor.type == schema.TensorType.INT8 and model.buffers[tensor.buffer].data is None:
            scale = tensor.quantization
            growth[index] = 2**15 / (128 + abs(int(scale.zeroPoint[0])))
            tensor.type, scale.scale, scale.zeroPoint = (
                schema.TensorType.INT16,
                scale.scale / growth[index],
                [0],
            )
    for x, _, bias in (each.inputs for each in graph.operators if len(each.inputs) == 3):
        tensor, buffer = graph.tensors[bias], model.buffers[graph.tensors[bias].buffer]
        tensor.type, tensor.quantization.scale = (
            schema.TensorType.INT64,
            tensor.quantization.scale / growth[x],
        )
        buffer.data = np.rint(buffer.data.view(np.int32) * growth[x]).astype(np.int64).view(np.uint8)
    return save(model, output)


def test_a_whole_network_with_16_bit_activations(data, tmp_path):
    path = with_16_bit_activations(file_of(data, "resnet8_int8"), tmp_path / "m.tflite")
    x, theirs = labelled(data, "resnet8_float")[0][:10] * 128, LiteRT(path)
    expected = np.concatenate([scores for row in x for scores in theirs(row[None]).values()])
    (found,) = results(path, {"x": x}).values()
    print(f"16 x 8: {np.abs(found - expected).max()} steps from LiteRT")
    assert np.abs(found - expected).max() < 2**15 / 200


def test_real_values_in_and_out(data):
    path, x = file_of(data, "dscnn_int8"), labelled(data, "dscnn_int8")[0][:20]
    real = (x - 83.0) * 0.5847029
    (integers,), (probabilities,) = (
        results(path, {"x": x}).values(),
        results(path, {"x": real}, real=True).values(),
    )
    assert np.array_equal(probabilities, (integers + 128) / 256)
    with pytest.raises(accel.InputError, match="holds fractions, but the model takes integers"):
        results(path, {"x": real})


@pytest.mark.full
@pytest.mark.parametrize("backend", ["cpu", "opencl", "rtl"])
@pytest.mark.parametrize("name", [*SMALL, "resnet8_float", *LARGE])
def test_backends_agree(data, devices, name, backend):
    target = imported(data, name)
    target = target.on(target.inputs)
    expected, result = (accel.run_target(target, devices(each, "de2i150")) for each in ("numpy", backend))
    assert (result.digest, result.saturated) == (expected.digest, expected.saturated)
