import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import accel
from accel import InputError
from accel.host.workloads.isa import checkpoint
from accel.host.workloads.isa.recipes import load_recipe


def interrupt(video, output, recipe, call, **options):
    """Train until the progress of a layer has been reported `call` times."""
    calls = []

    def progress(stage, done, total, remark):
        calls.extend([stage] * ("layer" in stage))
        if len(calls) == call:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        accel.train(video, output, recipe=recipe, backend="numpy", progress=progress, **options)


@pytest.mark.parametrize("call", [1, 2, 4, 8, 10, 17])
def test_a_resumed_run_ends_on_the_same_bits(tmp_path, video, frames, recipe, call):
    output, depth = tmp_path / "model.accel", frames[:, ::2, ::2].astype(np.uint16) + 1000
    unbroken = accel.train(video, recipe=recipe, backend="numpy", depth=depth)
    interrupt(video, output, recipe, call, depth=depth)
    assert not output.exists()
    accel.train(video, output, recipe=recipe, backend="numpy", depth=depth, resume=True)
    resumed = accel.IsaModel.load(output)
    assert resumed.digest == unbroken.digest
    assert [layer.report for layer in resumed.layers] == [layer.report for layer in unbroken.layers]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.accel", "video.npy"]


def test_resuming_refuses_changes_and_keeps_the_checkpoint(tmp_path, video, frames, recipe):
    output = tmp_path / "model.accel"
    interrupt(video, output, recipe, 3)
    kept = checkpoint.Checkpoint(output).path.read_bytes()
    slower = replace(recipe, layers=(recipe.layers[0], replace(recipe.layers[1], rate=0.05)))
    with pytest.raises(InputError, match="add --resume"):
        accel.train(video, output, recipe=recipe, backend="numpy")
    with pytest.raises(InputError, match=r"layer 2's rate was 0\.1, and is 0\.05"):
        accel.train(video, output, recipe=slower, backend="numpy", resume=True)
    with pytest.raises(InputError, match="seed was 0"):
        accel.train(video, output, recipe=recipe, backend="numpy", resume=True, seed=1)
    changed = frames.copy()
    changed[-1, 0, 0] ^= 1
    np.save(video, changed)
    with pytest.raises(InputError, match="inputs have changed"):
        accel.train(video, output, recipe=recipe, backend="numpy", resume=True)
    assert checkpoint.Checkpoint(output).path.read_bytes() == kept


@pytest.mark.full
def test_a_killed_run_resumes(tmp_path, video, command):
    (tmp_path / "long.toml").write_text('base = "small"\n[[layers]]\nsteps = 8000\n')
    arguments = f"train {video} --recipe {tmp_path}/long.toml --backend numpy --no-pictures -o {tmp_path}/"
    with subprocess.Popen([sys.executable, "-m", "accel", *f"{arguments}killed.accel".split()]) as process:
        while process.poll() is None and not (tmp_path / "killed.accel.checkpoint").exists():
            time.sleep(0.05)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert (
        command(f"{arguments}killed.accel --resume")["digest"] == command(f"{arguments}whole.accel")["digest"]
    )


def test_the_command_writes_a_model_and_its_pictures(tmp_path, video, command):
    result = command(f"train {video} --recipe SMALL --backend numpy -o {tmp_path}/out/model.accel")
    assert (result["clips"], result["digest"]) == (1, accel.IsaModel.load(result["files"][0]).digest)
    assert all(layer["objective"] < layer["objective_start"] for layer in result["layers"])
    assert all(np.asarray(Image.open(path).convert("L")).std() > 10 for path in result["files"][1:])
    assert command(f"check {result['files'][0]} --backends numpy,opencl")["identical"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda frames: frames[:0], "is empty"),
        (lambda frames: frames[:5], "too short: a patch spans 6 frames, and it has 5; use longer"),
        (lambda frames: frames[:, :9, :9], "too small: its frames are 9 x 9, .*; use larger"),
        (lambda frames: frames * 0 + 90, "featureless or still: .*; use video in which"),
        (lambda frames: frames[:1].repeat(20, 0), "featureless or still"),
    ],
)
def test_unusable_video_is_named_with_its_cause(tmp_path, frames, spoil, message):
    np.save(tmp_path / "bad.npy", spoil(frames))
    with pytest.raises(InputError, match=f"bad.npy: .*{message}"):
        accel.train(tmp_path / "bad.npy", tmp_path / "model.accel", recipe="small", backend="numpy")
    assert [path.name for path in tmp_path.iterdir()] == ["bad.npy"]


def test_depth_of_another_length_is_refused(tmp_path, video, frames, command):
    np.save(tmp_path / "depth.npy", frames[:-1].astype(np.uint16))
    result = command(f"train {video} --depth {tmp_path}/depth.npy --backend numpy -o {tmp_path}/m.accel", 2)
    assert "has 49 depth frames" in result["error"] and "trim them" in result["error"]


def test_a_bad_clip_can_be_left_out(tmp_path, video, recipe):
    (tmp_path / "broken.mp4").write_bytes(b"not a video" * 99)
    with pytest.raises(InputError, match=r"broken\.mp4: .*--skip-bad"):
        accel.train(tmp_path, recipe=recipe, backend="numpy")
    model = accel.train(tmp_path, recipe=recipe, backend="numpy", skip_bad=True)
    assert model.digest == accel.train(video, recipe=recipe, backend="numpy").digest
    assert "broken.mp4" in model.source["skipped"][0]


def test_the_input_is_never_overwritten(video, recipe):
    with pytest.raises(InputError, match="is also an input"):
        accel.train(video.parent, video, recipe=recipe, backend="numpy")


def test_divergence_is_an_error(tmp_path, frames):
    layer = accel.LayerRecipe((4, 8, 8), (2, 2, 2), units=64, batch=2, rate=0.5, momentum=0.99)
    with pytest.raises(InputError, match=r"diverged .* lower its rate"):
        accel.train(
            frames, tmp_path / "m.accel", recipe=accel.Recipe((layer,), 500, components=0), backend="numpy"
        )
    assert not list(tmp_path.iterdir())


def test_a_recipe_as_windows_saves_it(tmp_path):
    text = '\ufeffBase = "Small"\r\npatches = 999\r\n'
    text += "[[layers]]\r\nUnits = 24\r\n[[layers]]\r\nstride = [1, 1, 1]\r\n"
    (tmp_path / "recipe.toml").write_bytes(text.encode())
    small = load_recipe("small")
    layers = (replace(small.layers[0], units=24), replace(small.layers[1], stride=(1, 1, 1)))
    assert load_recipe(tmp_path / "recipe.toml") == replace(small, patches=999, layers=layers)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("patchs = 5", "no setting 'patchs'; try patches"),
        ("patches = 1e5", "patches must be a whole number"),
        ("patches = 99999999999", "patches must be from"),
        ("[[layers]]\nrate = nan", "rate must be from"),
        ("[[layers]]\nwindow = [2, 2, 2]", "values in layer 1's window must be from 301"),
        ("[[layers]]\nsubspace = 7", "multiple of subspace"),
        ("[layers]\nunits = 3", r"under \[\[layers\]\]"),
        ("[[layers]]\n[[layers]]\n[[layers]]", "'window' is missing"),
        ("size =", "line 1|end of document"),
    ],
)
def test_a_bad_recipe_is_explained(tmp_path, text, message):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(InputError, match=f"recipe.toml: .*({message})"):
        load_recipe(tmp_path / "recipe.toml")


@pytest.mark.full
def test_the_demo(tmp_path, command, devices):
    devices("rtl", "de2i150")
    result = command(f"demo --output {tmp_path}")
    assert result["identical"] and len(result["runs"]) == 3
    assert 0 < result["runs"][2]["cycles"] < 6_000_000
