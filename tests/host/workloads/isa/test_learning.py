import runpy
import sys
from dataclasses import replace

import numpy as np
import pytest

import accel
from accel.algorithms.isa.step import DATA, WEIGHTS
from accel.host.devices.reference import NumpyDevice
from accel.host.targets import load_target
from accel.host.workloads.isa import driver, pca, stack
from accel.host.workloads.isa.descent import Descent, descend, momentum_rule, objective
from accel.host.workloads.isa.patches.depth import depth_levels
from accel.host.workloads.isa.patches.sampling import Reservoir
from accel.host.workloads.isa.patches.volumes import volumes
from accel.host.workloads.isa.pca import moments
from accel.host.workloads.isa.recipes import load_recipe


def test_the_step_is_six_products_and_one_pooling():
    program = load_target("isa-step:inputs=300,units=300,batch=512").program
    assert program.macs == 200_160_000
    assert [bool(kernel.macs) for kernel in program.steps] == [True, False, True, True, True, True, True]


@pytest.mark.parametrize(("units", "subspace"), [(24, 1), (24, 2), (16, 2), (16, 4)])
def test_a_step_follows_the_equations(floats, units, subspace):
    target = load_target(f"isa-step:inputs=24,units={units},batch=100,subspace={subspace}")
    session = NumpyDevice().load(target.program)
    w = session.read("weights")
    velocity = floats.tangent(w, target.inputs["x"][:50], subspace)
    session(**target.inputs, velocity=velocity)
    moved = w - 0.2 * (0.9 * velocity + floats.tangent(w, target.inputs["x"], subspace))
    expected = 1.5 * moved - 0.5 * moved @ moved.T @ moved
    assert np.abs(session.read("weights") - expected).max() < 0.05 * np.abs(expected - w).max()


def test_mixed_sources_are_found():
    random = np.random.default_rng(0)
    sources = random.laplace(scale=0.7, size=(8192, 8))
    mixing = np.linalg.qr(random.normal(size=(8, 8)))[0]
    layer = accel.LayerRecipe((2, 3, 3), (1, 1, 1), units=8, steps=300, batch=256)
    patches = DATA[16].quantize(sources @ mixing)
    *_, last = descend(NumpyDevice(), layer, momentum_rule, patches, Descent.start(layer, 0, 1))
    assert np.abs(WEIGHTS.real(last.weights) @ mixing.T).max(1).min() > 0.99


def test_every_backend_learns_the_same_bits(device, frames, recipe):
    expected = accel.train(frames, recipe=recipe, backend="numpy")
    model = accel.train(frames, recipe=recipe, backend=device)
    assert (
        model.digest == expected.digest != accel.train(frames, recipe=recipe, backend="numpy", seed=1).digest
    )
    assert all(
        np.array_equal(ours.curve, theirs.curve) for ours, theirs in zip(model.layers, expected.layers)
    )


@pytest.mark.parametrize("memory", [1, 8000])
def test_streaming_changes_nothing(frames, recipe, memory):
    small = NumpyDevice()
    small.memory = memory
    streamed = accel.train(frames, recipe=recipe, backend=small)
    assert streamed.digest == accel.train(frames, recipe=recipe, backend="numpy").digest


def test_fixed_point_learns_as_much_as_float(floats, frames):
    recipe, device = load_recipe("small"), NumpyDevice()
    samples = driver.sample(accel.find_clips(frames), recipe, seed=0)
    layers, split = driver.train_stacks(device, recipe, samples, {"seed": 0}).layers, -stack.held_out(recipe)
    for layer in layers:
        windows = stack.layer_windows(device, recipe, layers[: layer.number - 1], samples["image"].patches)
        x = DATA[16].real(stack.whitened(device, windows, layer.whitening))
        assert np.abs(np.cov(x[:split].T) - np.eye(layer.recipe.units)).max() < 0.01
        start = WEIGHTS.real(Descent.start(layer.recipe, 0, layer.number).weights)
        exact = objective(floats.momentum(start, x[:split], layer.recipe), x[split:], layer.recipe.subspace)
        assert layer.objective_start - layer.objective > 0.9 * (layer.objective_start - exact) > 0
        assert layer.orthogonality_error < 1e-3
        first = objective(start, x[: layer.recipe.batch], layer.recipe.subspace)
        assert layer.objectives[0] == pytest.approx(first, abs=0.002)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_moments_are_exact_in_any_order(dtype):
    samples = (
        np.random.default_rng(0).choice([np.iinfo(dtype).min, np.iinfo(dtype).max], (3000, 5)).astype(dtype)
    )
    _, covariance = moments(samples)
    assert np.array_equal(covariance, moments(samples[::-1])[1])
    assert np.allclose(covariance, np.cov(samples.T, bias=True))


def test_a_processor_gives_the_same_moments(devices, monkeypatch):
    for name, value in {"_WORTH_COMPILING": 0, "_DEVICE_BLOCK": 70, "_BAND": 32}.items():
        monkeypatch.setattr(pca, name, value)
    samples = np.random.default_rng(0).integers(0, 256, (200, 6, 12), np.uint8)[:, 1:, 2:]
    for found, right in zip(moments(samples, devices("cpu")), moments(samples)):
        np.testing.assert_array_equal(found, right)


def test_patches_come_from_all_that_moves_and_nothing_else(frames, recipe):
    reservoir = Reservoir(replace(recipe, patches=2000), np.random.default_rng(0))
    for levels in (frames // 2, np.repeat(frames[:1], 50, 0), frames // 2 + 128):
        reservoir.add(levels[..., None])
    assert np.ptp(reservoir.patches, axis=1).any((1, 2, 3)).all()
    assert np.mean(reservoir.patches.max((1, 2, 3, 4)) >= 128) == pytest.approx(0.5, abs=0.04)


def test_a_long_clip_is_cut_into_runs_that_lose_no_patch(recipe):
    numbered = np.arange(101, dtype=np.uint8)[:, None, None].repeat(8, 1).repeat(8, 2)
    runs = [volume.levels[:, 0, 0, 0] for volume in volumes(accel.open_clip(numbered), "image", recipe)]
    assert [first for run in runs for first in run[: len(run) - 3 : 2]] == list(range(0, 98, 2))


def test_dropouts_in_depth_are_not_motion():
    depth = np.full((4, 16, 16), 2000, np.uint16)
    depth[:, :, 8:] = 1000
    holed = np.where(np.random.default_rng(0).random(depth.shape) < 0.1, 0, depth)
    holed[:, :, 7:9] = depth[:, :, 7:9]
    assert np.array_equal(depth_levels(holed, False), depth_levels(depth, False))


def test_the_focus_ignores_specks_and_the_wall_behind():
    t, y, x = np.indices((12, 60, 80))
    actor = np.where(np.hypot(y - 30, x - 30 - t) < 9, 2000 + 5 * y, 0).astype(np.uint16)
    specked = np.where((y < 2) & (x > 76) & (t == 3), 2100, actor)

    def focused(depth):
        return next(volumes(accel.open_clip(depth), "depth", load_recipe("actions"))).levels

    assert np.array_equal(focused(specked), focused(actor))
    assert np.array_equal(*(focused(np.where(actor, actor, wall + 3 * x)) for wall in (3000, 5000)))


@pytest.mark.parametrize(
    ("example", "arguments"),
    [("train.py", []), ("own_rule.py", ["numpy"]), pytest.param("own_rule.py", [], marks=pytest.mark.full)],
)
def test_the_examples_run(root, tmp_path, monkeypatch, capsys, example, arguments):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [example, *arguments])
    runpy.run_path(str(root / "examples" / "isa" / example))
    before, _, after = capsys.readouterr().out.partition("objective")[2].split()[:3]
    assert float(after) < float(before)


@pytest.mark.full
@pytest.mark.parametrize(("folder", "clips"), [("kth", 15), ("7scenes", 1)])
def test_real_video_gives_one_digest_everywhere(data, devices, folder, clips):
    backends = [devices("numpy"), devices("cpu"), devices("rtl", "de2i150"), devices("rtl", "tiny")]
    models = [accel.train(data / folder, recipe="small", backend=device) for device in backends]
    assert len({model.digest for model in models}) == 1
    assert models[0].source["clips"] == clips


@pytest.mark.full
def test_the_full_recipe_gives_one_digest(data, devices):
    ours, reference = (accel.train(data / "kth", backend=devices(name)) for name in ("cpu", "numpy"))
    assert ours.digest == reference.digest
    assert all(layer.orthogonality_error < 1e-3 for layer in ours.layers)
