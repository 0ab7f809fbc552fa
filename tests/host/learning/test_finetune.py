"""Imported networks against onnxruntime, and `accel finetune`."""

import numpy as np
import onnx
import onnxruntime
import pytest
import scipy.io
from PIL import Image

import accel
from accel import learn

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 100, (120, 1, 6, 6)).astype(np.float32)
Y = RANDOM.integers(0, 3, 120)
X[np.arange(120), 0, 2 * Y] += 150
X /= 255
QUICKLY = "--epochs 1 --last 1 --backend numpy"


@pytest.fixture(params=["N", "1"], ids=["any batch", "batch of one"])
def model(request, tmp_path):
    text = f"""<ir_version: 8, opset_import: ["": 17]>
    network (float[{request.param},1,6,6] picture) => (float[{request.param},3] classes) {{
        sums = Conv <pads = [1, 1, 1, 1]> (picture, filters, offsets)
        hidden = Relu(sums)
        pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (hidden)
        flat = Flatten(pooled)
        scores = Gemm(flat, weights, bias)
        classes = Softmax(scores)
    }}"""
    proto, random = onnx.parser.parse_model(text), np.random.default_rng(1)
    for name, shape in {"filters": (4, 1, 3, 3), "offsets": 4, "weights": (36, 3), "bias": 3}.items():
        values = random.normal(size=shape).astype(np.float32) * 0.3
        proto.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(proto, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_a_network_that_is_cut_and_joined_again_is_the_same(model):
    x = accel.input("x", (5, 1, 6, 6))
    front, back = learn.Imported(model, end="hidden"), learn.Imported(model, start="hidden")
    found = accel.Graph({"whole": learn.Imported(model)(x), "joined": back(front(x))}).evaluate({"x": X[:5]})
    runtime = onnxruntime.InferenceSession(model)
    expected = np.concatenate([runtime.run(None, {"picture": row[None]})[0] for row in X[:5]])
    assert found["whole"] == pytest.approx(expected, abs=1e-5)
    assert found["joined"] == pytest.approx(expected, abs=1e-5)


def test_only_the_chosen_layers_become_parameters(model):
    scopes, x = [learn.Scope(counter=accel.input("step", ())) for _ in range(2)], accel.input("x", X.shape)
    learn.Imported(model)(x, scopes[0], last=1)
    assert learn.Imported(model, name="base").features(x, scopes[1]).size == 120 * 36
    assert [list(scope.parameters) for scope in scopes] == [
        ["layer2.weight", "layer2.bias"],
        ["base.layer1.weight", "base.layer1.bias"],
    ]


def test_finetune_writes_a_program_that_has_learned(model, command, tmp_path):
    np.savez(tmp_path / "data.npz", x=X[:, 0], y=Y)
    np.save(tmp_path / "x.npy", X)
    output = tmp_path / "tuned.accel"
    result = command(
        f"finetune {model} --data {tmp_path}/data.npz -o {output} --rate 0.1 --epochs 8 --backend numpy"
    )
    assert (result["accuracy"], result["held_out"], result["parameters"]) == (1, 12, 151)
    unseen = np.random.default_rng(0).permutation(120)[:12]
    runtime = onnxruntime.InferenceSession(model)
    before = [runtime.run(None, {"picture": X[[row]]})[0].argmax() for row in unseen]
    assert result["accuracy_start"] == np.mean(before == Y[unseen])
    assert sorted(path.name for path in tmp_path.glob("tuned*")) == ["tuned.accel", "tuned.loss.png"]
    command(f"run {output} --input {tmp_path}/x.npy -o {tmp_path}/out.npz --backend numpy")
    classes = np.load(tmp_path / "out.npz")["classes"]
    assert np.mean(classes.argmax(1) == Y) > 0.95 and classes.sum(1) == pytest.approx(1, abs=0.01)


def test_folders_of_pictures_get_a_new_last_layer(model, command, tmp_path):
    for number in np.flatnonzero(Y < 2):
        folder = tmp_path / "pictures" / ("top", "middle")[Y[number]]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(X[number, 0] * 255)).save(folder / f"{number}.png")
    options = "--last 1 --rate 0.05 --epochs 10 --pixels 0:1 --backend numpy"
    result = command(f"finetune {model} --data {tmp_path}/pictures -o {tmp_path}/tuned.accel {options}")
    assert (result["classes"], result["accuracy"], result["parameters"]) == (["middle", "top"], 1, 74)


@pytest.mark.parametrize("model", ["N"], indirect=True)
def test_examples_mean_the_same_however_they_are_saved(model, command, tmp_path):
    def outcome(name):
        result = command(f"finetune {model} --data {tmp_path}/{name} -o {tmp_path}/t.accel {QUICKLY}")
        return [result[key] for key in ("digest", "accuracy_start", "accuracy")]

    unseen = np.isin(np.arange(30), np.random.default_rng(0).permutation(30)[:3])
    x, y = X[:30], Y[:30]
    np.savez(tmp_path / "plain.npz", x=x, y=y)
    np.savez(tmp_path / "one_hot.npz", X=x, Y=np.eye(3)[y])
    scipy.io.savemat(tmp_path / "row.mat", {"x": x, "y": y})
    np.savez(
        tmp_path / "divided.npz", x_train=x[~unseen], y_train=y[~unseen], x_test=x[unseen], y_test=y[unseen]
    )
    expected = outcome("plain.npz")
    assert [outcome(name) for name in ("one_hot.npz", "row.mat", "divided.npz")] == [expected] * 3


@pytest.mark.parametrize("model", ["N"], indirect=True)
@pytest.mark.parametrize("layout", ["{split}/{label}", "{label}/{split}"])
def test_folders_for_training_and_testing_are_not_classes(model, command, tmp_path, layout):
    for number, split in enumerate(["train"] * 12 + ["val"] * 2 + ["Test"] * 6):
        folder = tmp_path / "pictures" / layout.format(split=split, label="ab"[number % 2])
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(X[number, 0] * 255)).save(folder / f"{number}.png")
    line = f"finetune {model} --data {tmp_path}/pictures -o {tmp_path}/t.accel --pixels 0:1 {QUICKLY}"
    result = command(line)
    assert (result["classes"], result["examples"], result["held_out"]) == (["a", "b"], 12, 6)
    (tmp_path / "pictures" / "other").mkdir()
    assert "other: holds no pictures" in command(line, status=2)["error"]


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"x": X}, "", "in `y`"),
        ({"x": X[..., :5], "y": Y}, "", "takes examples of shape"),
        ({"x": X, "y": Y + 1}, "", "classes 0 to 2"),
        ({"x": X, "y": Y.astype(str)}, "", "y holds names"),
        ({"x": X, "y": 255 * np.eye(3)[Y]}, "", "not probabilities"),
        ({"x": X, "y": Y}, "--last 3", "has 2 layers"),
        ({"x": X, "y": Y}, "--hold-out 1", "held out"),
        ({"x": X, "y": Y}, "--optimiser lion", "adam or sgd"),
    ],
)
def test_finetune_names_mistakes_and_writes_nothing(model, command, tmp_path, arrays, options, message):
    np.savez(tmp_path / "data.npz", **arrays)
    result = command(
        f"finetune {model} --data {tmp_path}/data.npz -o {tmp_path}/tuned.accel {options}", status=2
    )
    assert message in result["error"] and not list(tmp_path.glob("tuned*"))


@pytest.mark.full
def test_a_quantised_network_learns_a_new_last_layer_and_no_other(data, command, tmp_path):
    cifar = np.load(data / "onnx" / "cifar10_test_1000.npz")
    is_vehicle = np.isin(cifar["y"], [0, 1, 8, 9])
    np.savez(tmp_path / "data.npz", x=cifar["x"][:300].astype(int) - 128, y=is_vehicle[:300])
    model = data / "tflite" / "resnet8_int8.tflite"
    line = f"finetune {model} --data {tmp_path}/data.npz -o {tmp_path}/tuned.accel --classes 2"
    assert "is quantised" in command(line, status=2)["error"]
    assert command(f"{line} --last 1")["accuracy"] >= 0.9
