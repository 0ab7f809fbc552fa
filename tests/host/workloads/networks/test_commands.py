import itertools

import numpy as np
import pytest

import accel
from accel.ir.batching import batched
from tests.support.graphs import Case, Recipe
from tests.support.models import Builder, classifier, runtime, snr

X = np.random.default_rng(0).normal(size=(37, 3, 9, 8)).astype(np.float32)
SCRIPT = """
import accel
print("building")
x = accel.input("x", (1, 3, 9, 8))
graph = accel.Graph({"y": accel.relu(x).named("positive")})
def program():
    return accel.Graph({"y": accel.input("x", (1, 3, 9, 8), accel.Format(8, 6)) * 2}).compile()
def broken():
    return x @ x
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    classifier()[0].save("m.onnx", "y")
    np.save("x.npy", X)
    (tmp_path / "s.py").write_text(SCRIPT)
    return tmp_path


def test_import_then_run(command):
    layers = command("import m.onnx --calibrate x.npy -o m.accel")["layers"]
    assert [layer["name"] for layer in layers] == ["x", "stem", "depthwise", "pointwise", "pool", "head"]
    assert not any(layer["saturated"] for layer in layers)
    stored = command("run m.accel --input x.npy -o y.npy --backend numpy")
    assert snr(np.load("y.npy"), runtime("m.onnx", X)) == pytest.approx(layers[-1]["snr_db"], abs=0.1)
    assert layers[-1]["snr_db"] > 60
    assert command("run m.onnx --input x.npy")["digest"] == stored["digest"]
    assert command("run m.onnx:bits=8 --input x.npy --errors --backend numpy")["layers"][-1]["snr_db"] < 50
    assert command("check m.accel --backends numpy,opencl")["warnings"] == []


def test_import_says_what_it_chose(command):
    narrow = command("import m.onnx --calibrate x.npy --bits 8 -o m.accel")
    command("run m.accel --input x.npy -o y.npy --backend numpy")
    assert narrow["snr_db"] == pytest.approx(snr(np.load("y.npy"), runtime("m.onnx", X)), abs=0.1)
    assert narrow["eight_bit_share"] > 0.85
    wider = command("import m.onnx --calibrate x.npy --bits 8 --min-snr 55 -o m.accel")
    assert wider["snr_db"] >= 55 and wider["eight_bit_share"] < 0.5
    assert "stem" in wider["widened"] and wider["cycles"] > 0 < wider["cycles_unwidened"]


def test_what_misses_the_floor_is_not_written(command, folder):
    assert "at fault" in command("import m.onnx --calibrate x.npy --min-snr 190 -o m.accel", 2)["error"]
    assert not (folder / "m.accel").exists()


@pytest.mark.parametrize(
    "line", ["import m.onnx -o out.accel", "run m.onnx -o out.npy", "compile m.onnx -o out"]
)
def test_no_result_comes_from_invented_data(command, folder, line):
    assert "need real samples" in command(line, 2)["error"]
    assert not list(folder.glob("out*/*")) + list(folder.glob("out.*"))


def test_a_stored_program_needs_inputs_in_its_range(command):
    command("import m.onnx --calibrate x.npy -o m.accel")
    np.save("loud.npy", X * 50)
    assert "give them with --input" in command("run m.accel", 2)["error"]
    assert "sample 0 of 'x' runs from" in command("run m.accel --input loud.npy", 2)["error"]


def test_a_quantised_model_needs_no_samples(command, data):
    model = data / "onnx" / "dscnn_kws_int8.onnx"
    np.save("words.npy", np.load(data / "onnx" / "kws_test_1000.npz")["x"][:50])
    imported = command(f"import {model} -o m.accel")
    assert (imported["snr_db"], imported["eight_bit_share"]) == (None, 1)
    command("run m.accel --input words.npy -o y.npy --backend numpy")
    assert np.mean(np.load("y.npy").argmax(1) == runtime(model, np.load("words.npy")).argmax(1)) >= 0.98


def test_a_fault_of_the_importer_is_not_blamed_on_the_model(folder, monkeypatch):
    monkeypatch.setattr("accel.layers.max_pool", lambda *args, **options: None.shape)
    with pytest.raises(AttributeError):
        accel.import_onnx("m.onnx", X)


def test_saturation_at_run_time_is_counted_once_for_each_sample(command):
    command("import m.onnx --calibrate x.npy -o m.accel")
    np.save("loud.npy", X * 6)
    session = accel.open_device("numpy").load(accel.load_program("m.accel"))
    session.saturate = True
    for sample in X * 6:
        session(x=sample[None])
    assert (
        command("run m.accel --input loud.npy --saturate --backend numpy")["saturated"]
        == session.saturations
        > 0
    )


def test_samples_side_by_side_give_the_same_bits():
    device, cases = accel.open_device("numpy"), (Case(Recipe.random(seed)) for seed in range(200))
    stateless = list(itertools.islice((case for case in cases if not case.program.named("state")), 30))
    assert len(stateless) == 30
    for case in stateless:
        stacked = {name: np.stack([sample[name] for sample in case.samples]) for name in case.samples[0]}
        together = device.load(batched(case.program, len(case.samples)))(**stacked)
        for place, sample in enumerate(case.samples):
            for name, alone in device.load(case.program)(**sample).items():
                assert np.array_equal(together[name][place], alone), case.seed


def test_everything_unsupported_is_named_at_once(command, folder):
    b = Builder()
    x = b.NonZero(
        b.Resize(b.input([1, 3, 9, 8]), "", [1.0, 1.0, 2.0, 2.0], mode="cubic", name="grow"), name="find"
    )
    b.save("bad.onnx", b.Reshape(b.Relu(x, name="gate", leak=1), x, name="bend"))
    before = set(folder.iterdir())
    message = command("import bad.onnx --calibrate x.npy -o out/bad.accel", 2)["error"]
    for part in (
        "Resize 'grow': mode=cubic",
        "NonZero 'find'",
        "'gate': the attribute 'leak'",
        "'bend': its input",
    ):
        assert part in message
    assert set(folder.iterdir()) == before


@pytest.mark.parametrize("name", ["../up/a:0", "file", "*/ #error \\\n\"'%s{0}", "名前 é", "self"])
def test_any_name_of_a_tensor_will_do(command, folder, name):
    b = Builder()
    y = b.Relu(b.input(["n", 3, 9, 8], f"{name}_in"), name=name, output=name)
    b.save("odd.onnx", y, b.Neg(y, name=name, output="other"))
    before = set(folder.iterdir())
    command("import odd.onnx --calibrate x.npy -o odd.accel")
    command("run odd.accel --input x.npy -o y.npz")
    assert snr(np.load("y.npz")[name], np.maximum(X, 0)) > 60
    assert {path.name for path in set(folder.iterdir()) - before} == {"odd.accel", "y.npz"}


def test_weights_in_another_file(command, folder):
    classifier()[0].save("e.onnx", "y", save_as_external_data=True, location="e.accel", size_threshold=0)
    digests = {command(f"run {name}.onnx --input x.npy --backend numpy")["digest"] for name in "me"}
    assert len(digests) == 1
    assert "is also an input" in command("import e.onnx --calibrate x.npy -o e.accel", 2)["error"]
    (folder / "e.accel").unlink()
    assert "e.accel" in command("run e.onnx", 2)["error"]


def test_several_inputs_go_by_name(command):
    b = Builder()
    b.save("two.onnx", b.Sub(b.input(["n", 4], "a"), b.input([4], "b")))
    np.savez("ab.npz", b=np.arange(4), a=np.ones((3, 4)), labels=["x"])
    command("run two.onnx --input ab.npz -o y.npy --backend numpy")
    assert np.load("y.npy").tolist() == [[1, 0, -1, -2]] * 3
    assert "under their names: 'a', 'b'" in command("run two.onnx --input x.npy", 2)["error"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [((5, 1, 2, 3), (5, 6)), ((5, 2, 3), (5, 6)), ((2, 3), (1, 6)), ((5, 1, 1, 2, 3), (5, 1, 6))],
)
def test_a_batch_axis_fixed_at_one(command, given, expected):
    b = Builder()
    b.save("one.onnx", b.Reshape(b.input([1, 1, 2, 3]), [1, 6]))
    np.save("given.npy", values := np.arange(np.prod(given)).reshape(given))
    command("run one.onnx --input given.npy -o y.npy --backend numpy")
    assert np.array_equal(np.load("y.npy"), values.reshape(expected))


def test_scripts_and_workloads_take_inputs(command):
    assert "positive" in str(
        command("run s.py:graph --input x.npy -o y.npy --errors --backend numpy")["layers"]
    )
    assert snr(np.load("y.npy"), np.maximum(X, 0)) > 60
    assert command("run s.py:program --input x.npy --backend numpy")["saturated"] > 0
    assert "need real samples" in command("run s.py:graph --backend numpy", 2)["error"]
    np.savez("ab.npz", a=np.full((2, 3), 100), b=np.full((3, 2), 5))
    command("run matmul:m=2,n=2,k=3 --input ab.npz -o y.npy --backend numpy")
    assert np.load("y.npy").tolist() == [[1500, 1500]] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run nothing.onnx", "nothing.onnx: no such file"),
        ("run cut.onnx", "cut.onnx: is not an ONNX model"),
        ("run empty.onnx", "empty.onnx: is not an ONNX model"),
        ("run text.accel", "text.accel: not an .accel file"),
        ("run m.onnx:bits=12", "bits must be 8 or 16"),
        ("run m.onnx --input s.py", "s.py: is not a .npy"),
        ("run m.onnx --input objects.npy", "objects.npy: is not a .npy"),
        ("run m.onnx --input nan.npy", "nan.npy: 'x' holds NaN"),
        ("run m.onnx --input none.npy", "has no samples"),
        ("run m.onnx --input last.npy", "axes are in another order"),
        ("run m.onnx --input x.npy -o x.npy", "is also an input"),
        ("import m.onnx --calibrate x.npy -o m.onnx", "is also an input"),
        ("run s.py", "as in s.py:graph"),
        ("run s.py:x", "gives a Tensor"),
        ("run s.py:broken", "s.py:9: GraphError"),
    ],
)
def test_bad_input(command, folder, arguments, message):
    for name, content in {
        "cut.onnx": (folder / "m.onnx").read_bytes()[:900],
        "empty.onnx": b"",
        "text.accel": b"no",
    }.items():
        (folder / name).write_bytes(content)
    for name, array in {
        "objects": [{}],
        "nan": X * np.nan,
        "none": X[:0],
        "last": X.transpose(0, 2, 3, 1),
    }.items():
        np.save(f"{name}.npy", array)
    assert message in command(arguments, 2)["error"]
