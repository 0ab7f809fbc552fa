"""TFLite files as targets, and those that are damaged or cannot be imported."""

import math
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import accel
from accel.frontends.tflite.reading import LARGEST_FILE, read_model
from tests.frontends.tflite.test_operators import CASES, TYPES, write
from tests.support.fuzzing import fuzz, noting, rounds
from tests.support.tflite import Builder, LiteRT, save, unpacked

NUMBERS = [0, 1, -1, 2, 3, 7, 100, 1 << 16, (1 << 31) - 1, -(1 << 31)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_file_is_a_target_and_is_saved_without_samples(devices):
    inputs = write(CASES[0], np.int8, "M.TFLITE")
    np.save("x.npy", *inputs.values())
    accel.save_program("m.accel", accel.load_target("M.TFLITE"))
    found = accel.run_target(accel.load_target("m.accel", input_file="x.npy"), devices("numpy")).outputs
    ((name, right),) = LiteRT("M.TFLITE")(*inputs.values()).items()
    assert np.abs(found[name] - right).max() <= 1


def test_a_quantised_target_is_measured_on_its_input_only_for_a_floor():
    np.save("x.npy", *write(CASES[0], np.int8, "m.tflite").values())
    plain, measured = (accel.load_target("m.tflite", input_file="x.npy", min_snr=x) for x in (None, 40))
    assert not plain.precision.design.calibration.is_measured
    assert measured.precision.design.calibration.is_measured
    assert str(plain.program) == str(accel.load_target("m.tflite").program)


def test_refusals_are_grouped_and_can_be_cut_off():
    b = Builder()
    x = kept = b.add("RELU", [b.input(np.int8, (1, 4), 0.5)], [b.tensor(np.int8, (1, 4), 0.5)])
    for kind in ("SVDF", "SVDF", "SVDF", "CUSTOM"):
        x = b.add(kind, [x], [b.tensor()])
    b.model.operatorCodes[-1].customCode = "TFLite_Detection_PostProcess"
    with pytest.raises(accel.InputError) as refusal:
        accel.load_target(b.save())
    assert str(refusal.value).splitlines()[1:] == [
        "  SVDF 't2' and 2 more: the operator is not supported",
        "  custom operator TFLite_Detection_PostProcess 't5': the operator is not supported",
    ]
    assert list(accel.load_target(f"m.tflite:outputs=t{kept}").program.named("output")) == ["t1"]


def test_files_that_are_not_whole_models():
    write(CASES[0], np.int8, "m.tflite")
    content = Path("m.tflite").read_bytes()
    for length in range(0, len(content) - 4, 13):
        Path("m.tflite").write_bytes(content[:length])
        with pytest.raises(accel.InputError, match=r"is not a TFLite model|truncated or damaged"):
            accel.load_target("m.tflite")
    with Path("m.tflite").open("ab") as file:
        file.truncate(LARGEST_FILE + 1)
    with pytest.raises(accel.InputError, match="is over 2 GiB"):
        accel.load_target("m.tflite")


def damage(model, random):
    """Change one number of a tensor, a constant or an operator."""
    graph = model.subgraphs[0]
    operator, tensor, number = graph.operators[0], random.choice(graph.tensors), random.choice(NUMBERS)

    def changed(values, value=number):
        values = np.array([0] if values is None or not len(values) else values)
        values[random.randrange(len(values))] = value
        return values

    choice, data = random.randrange(7), model.buffers[tensor.buffer].data
    if choice == 0:
        tensor.shape = changed(tensor.shape)
    elif choice == 1:
        tensor.type = random.randrange(24)
    elif choice == 2:
        operator.inputs = changed(operator.inputs, random.randrange(-2, 5))
    elif choice == 3 and tensor.quantization:
        tensor.quantization.scale = changed(
            tensor.quantization.scale, random.choice([0, 1e-30, 1e30, np.nan])
        )
    elif choice == 4 and data is not None and tensor.type == schema.TensorType.INT32:
        model.buffers[tensor.buffer].data = changed(data.view(np.int32)).view(np.uint8)
    elif choice == 5 and operator.builtinOptions:
        names = [name for name, value in vars(operator.builtinOptions).items() if type(value) is int]
        if names:
            name = random.choice(names)
            is_byte = name.startswith(("padding", "fused", "quantized", "weights", "mode", "output"))
            setattr(operator.builtinOptions, name, number % 8 if is_byte else number)
    else:
        model.operatorCodes[0].builtinCode = model.operatorCodes[0].deprecatedBuiltinCode = random.randrange(
            127
        )


@rounds(100, 1000)
def test_damaged_models_give_a_result_or_a_message(devices, count):
    def trial(random):
        case = random.choice(CASES)
        write(case, TYPES[random.choice(case.kinds)], "m.tflite")
        if random.random() < 0.3:
            content = bytearray(Path("m.tflite").read_bytes())
            content[random.randrange(len(content))] = random.randrange(256)
            Path("m.tflite").write_bytes(content)
        else:
            damage(model := unpacked("m.tflite"), random)
            save(model, "m.tflite")
        with noting(case.kind):
            # A length that is merely large gives a true model, which takes long to run.
            tensors = read_model(Path("m.tflite")).tensors
            if all(x.problem or math.prod(x.shape) < 10_000 for x in tensors):
                target = accel.load_target("m.tflite")
                accel.run_target(target.on(target.inputs), devices("numpy"))

    fuzz(trial, count)
