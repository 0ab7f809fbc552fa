"""`import_torch`, against PyTorch itself."""

import collections
import copy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import accel
from tests.support.models import snr

torch = pytest.importorskip("torch", reason="PyTorch is optional")
pytest.importorskip("onnxscript", reason="PyTorch's exporter is optional")
nn = torch.nn

Pair = collections.namedtuple("Pair", "total gated")


class TwoInputs(nn.Module):
    def forward(self, left, right, unused=None):
        return Pair(left + 2 * right, left * right.sigmoid())


class Branching(nn.Module):
    def forward(self, x):
        return x * 2 if x.sum() > 0 else x * 3


@pytest.fixture(autouse=True)
def seeded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def network():
    layers = [nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(), nn.Flatten(), nn.Linear(144, 5)]
    return nn.Sequential(*layers)


def run(target):
    return accel.run_target(target, accel.open_device("numpy")).outputs


@pytest.mark.parametrize("dynamo", [True, False])
def test_it_agrees_and_leaves_the_module_as_it_was(dynamo):
    module, x = network().double(), torch.randn(24, 3, 8, 8, dtype=torch.float64, requires_grad=True)
    module[2].eval()
    before = copy.deepcopy(module)
    target = accel.import_torch(module, x[:20], dynamo=dynamo)
    assert [each.training for each in module.modules()] == [each.training for each in before.modules()]
    torch.testing.assert_close(module.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert snr(run(target.on(x[20:]))["output"], before.eval()(x[20:]).detach().numpy()) > 60


@pytest.mark.parametrize("form", ["tuple", "dict", "file"])
def test_several_inputs_and_outputs_have_their_names(form):
    left, right = torch.randn(6, 4), np.random.default_rng(0).normal(size=(6, 4))
    np.savez("x.npz", right=right, left=left)
    samples = {"tuple": (left, right), "dict": {"right": right, "left": left}, "file": "x.npz"}[form]
    found = run(accel.import_torch(TwoInputs(), samples, dynamo=form == "dict"))
    for name, expected in TwoInputs()(left, torch.from_numpy(right))._asdict().items():
        assert snr(found[name], expected.numpy()) > 60


def test_outputs_are_chosen_by_name():
    samples = torch.randn(3, 4), torch.randn(3, 4)
    assert list(run(accel.import_torch(TwoInputs(), samples, outputs="gated", dynamo=False))) == ["gated"]
    with pytest.raises(accel.InputError, match="the nearest are 'total'"):
        accel.import_torch(TwoInputs(), samples, outputs="totl")


def test_a_first_axis_that_is_no_batch_stays_whole():
    x = torch.randn(7, 4)
    assert snr(run(accel.import_torch(nn.Softmax(0), x, dynamo=False))["output"], x.softmax(0).numpy()) > 50


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("wrapped", [torch.jit.script, nn.utils.weight_norm])
def test_scripts_and_computed_weights(wrapped):
    module, x = wrapped(nn.Linear(4, 3)), torch.randn(9, 4)
    assert snr(run(accel.import_torch(module, x))["output"], module(x).detach().numpy()) > 60


@pytest.mark.parametrize(("dynamo", "message"), [(True, "cannot export it"), (False, "is not traced")])
def test_a_branch_on_values_is_refused(dynamo, message):
    with pytest.raises(accel.InputError, match=message):
        accel.import_torch(Branching(), torch.tensor([[1.0, 2.0], [-1.0, -2.0], [2.0, 1.0]]), dynamo=dynamo)


@pytest.mark.full
def test_exporting_after_opencl_does_not_crash(devices):
    devices("opencl")
    code = "import accel; accel.open_device('opencl'); import torch; "
    code += "accel.import_torch(torch.nn.Linear(2, 2), torch.randn(4, 2))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_mistakes_are_named():
    with pytest.raises(accel.InputError, match=r"Linear: fails on 'input' of float32 \(3, 5\)"):
        accel.import_torch(nn.Linear(4, 3), torch.ones(3, 5))
    with pytest.raises(accel.InputError, match="'left' has 3, 'right' has 2"):
        accel.import_torch(TwoInputs(), (torch.ones(3, 5), torch.ones(2, 5)))
    with pytest.raises(accel.InputError, match="not a OrderedDict"):
        accel.import_torch(nn.Linear(4, 3).state_dict(), torch.ones(3, 4))


def test_a_script_gives_a_module_and_a_folder_its_pictures(command):
    Path("photos").mkdir()
    pixels = np.random.default_rng(0).integers(0, 256, (3, 8, 8, 3), np.uint8)
    for number, each in enumerate(pixels):
        Image.fromarray(each).save(f"photos/{number}.png")
    Path("s.py").write_text("import torch\nmodel = torch.nn.AvgPool2d(8)")
    command("run s.py:model --input photos --size 8 --pixels 1 -o y.npy --backend numpy")
    np.testing.assert_allclose(np.load("y.npy").squeeze(), pixels.mean((1, 2)) / 255, atol=1e-3)
