from dataclasses import replace

import numpy as np
import pytest

import accel
from accel.algorithms.isa.network import Whitening
from accel.host.actions.export.folder import export_features
from accel.host.workloads.isa.patches.volumes import volumes


@pytest.fixture(scope="module")
def model(frames, recipe):
    return accel.train(frames, recipe=recipe, backend="numpy")


@pytest.mark.parametrize("changes", [{}, {"activation": "root", "colour": True, "focus": (12, 10, 10)}])
def test_descriptors_agree_with_float(tmp_path, floats, devices, video, recipe, changes):
    recipe = replace(recipe, **changes)
    model = accel.train(video, recipe=recipe, backend="numpy")
    export_features(devices("numpy"), model, accel.find_clips(video), tmp_path / "out")
    ours = np.load(tmp_path / "out" / "video.npy")
    levels = (
        next(volumes(accel.open_clip(video), "image", recipe)).levels
        if changes
        else np.load(video)[..., None]
    )
    filters = [(layer.filters, Whitening.MEAN.real(layer.whitening.mean)) for layer in model.layers]
    expected, norm = floats.describe(levels, recipe, filters, (model.layers[1].whitening.real, filters[1][1]))
    error = ours["descriptor"] - expected.reshape(-1, recipe.descriptor_length)
    assert error.std() < 0.03 * expected.std()
    assert np.allclose(ours["norm"], norm.ravel(), rtol=0.02, atol=0.05)
    if not changes:
        assert np.array_equal(np.c_[ours["frame"], ours["y"], ours["x"]], 2 * np.argwhere(norm >= 0))


def test_the_size_is_known_first_and_every_backend_writes_the_same(tmp_path, device, devices, model, frames):
    np.save(tmp_path / "clip.npy", frames[:9, :12, :14])
    clips, announced = accel.find_clips(tmp_path / "clip.npy"), []
    export = export_features(device, model, clips, tmp_path / "ours", announce=announced.append)
    assert announced == [np.load(tmp_path / "ours" / "clip.npy").nbytes]
    assert export.digest == export_features(devices("numpy"), model, clips, tmp_path / "reference").digest


def test_a_second_run_does_only_what_is_missing_or_stale(tmp_path, command, model, frames):
    (tmp_path / "clips").mkdir()
    for name, length in (("a", 50), ("b", 20), ("c", 1)):
        np.save(tmp_path / "clips" / name, frames[:length])
    model.save(tmp_path / "model.accel")
    arguments = f"features {tmp_path}/model.accel {tmp_path}/clips --backend numpy -o {tmp_path}/"
    first = command(arguments + "out")
    assert (first["frames"], first["reused"]) == (71, 0)
    (tmp_path / "out" / "a.npy").unlink()
    with (tmp_path / "out" / "features.jsonl").open("a") as journal:
        journal.write('\n{"file": "cut sh')
    second = command(arguments + "out")
    assert (second["digest"], second["reused"]) == (first["digest"], 2)
    np.save(tmp_path / "clips" / "b", frames[:21])
    assert command(arguments + "out")["reused"] == 2
    assert "is also an input" in command(arguments + "clips", 2)["error"]


def test_a_missing_modality_is_refused_before_any_output(tmp_path, command, video, frames, recipe):
    depth = frames.astype(np.uint16) + 999
    accel.train(video, tmp_path / "both.accel", depth=depth, recipe=recipe, backend="numpy")
    result = command(f"features {tmp_path}/both.accel {video} --backend numpy -o {tmp_path}/out", 2)
    assert "no depth channel" in result["error"] and "--depth" in result["error"]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("changes", [{"view": "scene"}, {"view": "profile"}, {"joint": True}])
def test_each_view_s_descriptors_are_written_at_their_stated_size(tmp_path, devices, frames, recipe, changes):
    np.save(tmp_path / "clip.npy", frames[:21])
    np.save(tmp_path / "far.npy", 2 * frames[:21].astype(np.uint16) + 1000)
    clips, announced = accel.find_clips(tmp_path / "clip.npy", tmp_path / "far.npy"), []
    model = accel.train(clips, recipe=replace(recipe, focus=(8, 10, 10), **changes), backend="numpy")
    export_features(devices("numpy"), model, clips, tmp_path / "out", announce=announced.append)
    assert announced == [np.load(tmp_path / "out" / "clip.npy").nbytes]
