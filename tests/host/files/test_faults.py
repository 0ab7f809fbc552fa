"""A full disk, a kill, damage and a second run lose nothing, and no command replaces its input."""

import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import accel
from accel.errors import InputWarning
from accel.host.actions.export.folder import export_features
from accel.host.workloads.isa import checkpoint
from accel.host.workloads.textures import moving_texture
from accel.sim import verilator
from tests.support.clips import disc, write_video
from tests.support.models import classifier

CLIP = moving_texture(np.random.default_rng(0), (8, 34, 36))
TRAIN = "train clip.npy --recipe recipe.toml --no-pictures"
FLOW = "flow clip.npy --window 2 --levels 1"


@pytest.fixture(autouse=True)
def inputs(folder):
    np.save("clip.npy", CLIP)
    Image.fromarray(CLIP[0]).save("in.png")
    builder, output = classifier()
    builder.save("m.onnx", output)
    np.save("x.npy", np.random.default_rng(0).normal(size=(2, 3, 9, 8)))
    Path("clips").mkdir()
    for row in (9, 13):
        np.save(f"clips/{row}.npy", disc(row))


def tree(folder="."):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@contextmanager
def disk_with_room_for(size):
    """Past this limit a write is cut short and the next one fails, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    "arguments",
    [
        f"{TRAIN} -o out.accel",
        "import m.onnx --calibrate x.npy -o out.accel",
        *(f"run m.onnx --input x.npy -o out.{suffix}" for suffix in ("npy", "npz")),
        *(f"image mean in.png -o out.{x}" for x in ("npy", "png", "jpg", "pgm", "tif", "bmp", "webp")),
        "image corners in.png -o out.csv",
        *(f"{FLOW} --frame 1 -o out.{suffix}" for suffix in ("flo", "jpg", "mp4", "mkv", "avi")),
        "signs in.png --weights . -o out.pgm",
        "signs in.png --weights . --profile out.csv",
    ],
)
def test_a_full_disk_is_named_and_leaves_the_old_file(command, arguments):
    output, arguments = Path(arguments.split()[-1]), f"{arguments} --backend numpy"
    command(arguments)
    size = output.stat().st_size
    output.write_text("an earlier result")
    before = tree()
    # A profile's times differ a little in length from run to run.
    for room in (0, size // 2, size - 1)[: 2 if "profile" in arguments else 3]:
        with disk_with_room_for(room):
            assert command(arguments, 2)["error"].startswith(f"{output}: ")
        assert tree() == before


@pytest.mark.parametrize("arguments", ["features isa.accel clips", FLOW])
def test_a_folder_is_finished_once_there_is_room(command, arguments):
    with disk_with_room_for(1000):
        assert re.search(
            r"out(/9.npy)?: File too", command(f"{arguments} -o out --backend numpy", 2)["error"]
        )
    assert set(tree("out")) <= {"out/features.jsonl"} and not list(Path().glob(".*"))
    assert len({command(f"{arguments} -o {x} --backend numpy")["digest"] for x in ("out", "whole")}) == 1


def test_a_full_disk_keeps_the_checkpoint(command):
    before, clips = tree(), [disc(9), disc(14)]
    with disk_with_room_for(2000), pytest.raises(OSError, match=r"unfinished\.accel"):
        accel.train(clips, "unfinished.accel", recipe="recipe.toml", backend="numpy", resume=True)
    assert tree() == before


@contextmanager
def kills(folder):
    """Yields copies of a folder as a kill would leave it, before and after each file is replaced."""
    copies, lock = [], threading.Lock()

    def copy():
        copies.append(shutil.copytree(folder, f"killed{len(copies)}"))

    def watched(source, target, rename=os.replace):
        with lock:
            copy()
            rename(source, target)
            copy()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "replace", watched)
        yield copies


def test_training_goes_on_from_a_kill_at_any_moment(command, monkeypatch):
    with monkeypatch.context() as patch, kills("run") as copies:
        patch.setattr(checkpoint, "INTERVAL_SECONDS", 0)
        expected = command(f"{TRAIN} -o run/m.accel --backend numpy")
    assert len(copies) > 12
    for copy in copies:
        resumed = command(f"{TRAIN} -o {copy}/m.accel --backend numpy --resume")
        assert (resumed["digest"], resumed["layers"]) == (expected["digest"], expected["layers"])


def test_a_damaged_checkpoint_is_refused_and_kept(command):
    path = Path("unfinished.accel.checkpoint")
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    before = tree()
    error = command(f"{TRAIN} -o unfinished.accel --resume --backend numpy", 2)["error"]
    assert "checkpoint: is damaged" in error and "start again" in error and tree() == before


@pytest.fixture
def models():
    """Two stacks whose files of features have one size."""
    model = accel.IsaModel.load("isa.accel")
    *below, top = model.layers
    return model, replace(model, layers=(*below, replace(top, weights=top.weights[::-1])))


def exported(model, folder):
    export = export_features(accel.open_device("numpy"), model, accel.find_clips("clips"), Path(folder))
    return export.digest, [Path(folder, written.file).read_bytes() for written in export.files]


def test_features_are_right_after_another_model_was_killed_in_their_folder(models):
    expected = exported(models[0], "out")
    with kills("out") as copies:
        assert exported(models[1], "out") != expected
    assert [exported(models[0], copy) for copy in copies] == [expected] * 4


def test_a_second_model_cannot_write_into_a_folder_that_is_in_use(models):
    def second_run(size):
        with ThreadPoolExecutor() as pool, pytest.raises(accel.InputError, match="another run is writing"):
            pool.submit(exported, models[1], "out").result()

    clips = accel.find_clips("clips")
    export_features(accel.open_device("numpy"), models[0], clips, Path("out"), announce=second_run)
    assert [exported(model, "out") for model in models] == [exported(x, f"alone{id(x)}") for x in models]


def test_a_clip_of_the_same_name_from_another_folder_replaces_nothing(command):
    def features(folder):
        result = command(f"features isa.accel {folder} -o out --backend numpy")
        return result["files"], result["reused"]

    Path("more").mkdir()
    np.save("more/9.npy", disc(15))
    (first, _), before = features("clips"), tree("out")
    with pytest.warns(InputWarning, match="9.npy: is kept"):
        (second,), _ = features("more")
    assert second not in first and all(tree("out")[name] == before[name] for name in first)
    assert features("clips more") == ([*first, second], 3) and features("more") == ([second], 1)


def test_a_journal_that_names_no_clips_is_still_understood(models):
    expected, journal = exported(models[0], "out"), Path("out", "features.jsonl")
    journal.write_text("".join(x for x in journal.read_text().splitlines(True) if '"clip"' not in x))
    export = export_features(accel.open_device("numpy"), models[0], accel.find_clips("clips"), Path("out"))
    assert (export.digest, export.reused) == (expected[0], 2)


def test_training_replaces_only_its_own_pictures(command):
    Path("new.loss.png").write_text("the user's own")
    for _ in range(2):
        files = command("train clip.npy --recipe recipe.toml -o new.accel --backend numpy")["files"]
        assert files[1:] == ["new.filters.png", "new.loss-2.png"]
    assert Path("new.loss.png").read_text() == "the user's own"


@pytest.mark.parametrize("name", ["9.npy", "features.jsonl"])
def test_damaged_features_are_made_again(models, name):
    expected, path = exported(models[0], "out"), Path("out", name)
    for damage in (
        lambda x: x[:-9] + b"?" * 9,
        lambda x: x[: len(x) // 2],
        lambda x: x.replace(b"1", b"2", 9),
    ):
        path.write_bytes(damage(path.read_bytes()))
        assert exported(models[0], "out") == expected


def test_a_clip_is_known_to_have_changed_though_its_size_and_date_have_not(models):
    before, status = exported(models[0], "out"), os.stat("clips/9.npy")
    np.save("clips/9.npy", disc(11))
    os.utime("clips/9.npy", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert before != exported(models[0], "out") == exported(models[0], "fresh")


@pytest.mark.full
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_features_go_on_from_a_real_kill(command, number):
    for row in range(60):
        np.save(f"clips/long{row}.npy", np.tile(disc(row % 24), (20, 1, 1)))
    arguments = "features isa.accel clips --backend numpy -o"
    with subprocess.Popen([sys.executable, "-m", "accel", *arguments.split(), "out"]) as process:
        while process.poll() is None and len(list(Path().glob("out/*.npy"))) < 5:
            time.sleep(0.002)
        process.send_signal(number)
    resumed = command(f"{arguments} out")
    assert process.returncode and 0 < resumed["reused"] < 62
    assert resumed["digest"] == command(f"{arguments} whole")["digest"]


@pytest.fixture
def builds(monkeypatch):
    """The simulators built so far, by a compiler that writes a script."""
    made = []

    def compile(command, files, folder):
        made.append(files["top.v"])
        (folder / "obj_dir").mkdir(exist_ok=True)
        (folder / "obj_dir" / "Vtop").write_text(f"#!/bin/sh\necho {files['top.v']}\n")
        (folder / "obj_dir" / "Vtop").chmod(0o755)
        time.sleep(0.02)

    pytest.importorskip("cocotb")
    monkeypatch.setenv("ACCEL_CACHE", "cache")
    monkeypatch.setattr(verilator, "verilator", lambda: ("verilator", "5.052"))
    monkeypatch.setattr(verilator, "_compile", compile)
    return made


def simulated(design):
    path = verilator.build("top", lambda text: {"top.v": text}, [design], [])
    return path.read_text().split()[-1] if os.access(path, os.X_OK) else None


def test_runs_that_share_the_simulators_build_each_once(builds):
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(simulated, "ababab")) == list("ababab")
    assert sorted(builds) == ["a", "b"]


@pytest.mark.parametrize("pattern", ["*[0-9a-f]", "*.sha256", "*.lock"])
def test_a_damaged_simulator_is_built_again(builds, pattern):
    for damage in (lambda x: x.write_text("#!/bin/sh\necho b\n"), lambda x: x.chmod(0o600), Path.unlink):
        simulated("a")
        for path in Path("cache", "verilator").glob(pattern):
            damage(path)
        assert simulated("a") == "a"


def test_a_build_survives_a_kill_and_a_full_disk(builds, monkeypatch):
    with kills("cache") as copies:
        simulated("a")
    with disk_with_room_for(30), pytest.raises(OSError):
        simulated("b")
    for copy in ["cache", *copies]:
        monkeypatch.setenv("ACCEL_CACHE", copy)
        assert (simulated("a"), simulated("b")) == ("a", "b")


def same_name(path):
    return path


def linked(kind):
    def alias(path):
        getattr(Path(f"alias{path.suffix}"), kind)(path)
        return f"alias{path.suffix}"

    return alias


def through_a_folder(path):
    Path("here").symlink_to(".")
    return Path("here", "clips", "..", path)


@pytest.mark.parametrize("alias", [same_name, linked("symlink_to"), linked("hardlink_to"), through_a_folder])
@pytest.mark.parametrize(
    ("arguments", "source"),
    [
        (f"{TRAIN} -o {{}}", "clip.npy"),
        (f"{TRAIN} -o {{}}", "recipe.toml"),
        ("actions fit dataset.csv -o {}", "dataset.csv"),
        ("import m.onnx --calibrate x.npy -o {}", "m.onnx"),
        ("run m.onnx --input x.npy -o {}", "x.npy"),
        ("image blend clip.png in.png -o {}", "in.png"),
        ("image detect clip.png --template in.png -o {}", "in.png"),
        ("flow clip.png in.png -o f.flo --confidence {}", "in.png"),
        ("flow clip.avi -o {}", "clip.avi"),
        ("flow frames --frame 0 -o {}", "frames/1.png"),
        ("signs frames --weights . -o {}", "frames/1.png"),
        ("explore matmul:m=8 --engine engine.toml -o {}", "engine.toml"),
        ("explore matmul:m=8 --board board.toml -o {}", "board.toml"),
    ],
)
def test_no_input_is_replaced_under_any_name(command, arguments, source, alias):
    Path("frames").mkdir()
    for name in ("clip.png", "frames/1.png", "frames/2.png"):
        shutil.copy("in.png", name)
    write_video("clip.avi", CLIP[:2] * np.uint16(257))
    output = alias(Path(source))
    before = tree()
    backend = "" if "explore" in arguments else " --backend numpy"
    assert "is also an input" in command(arguments.format(output) + backend, 2)["error"]
    assert tree() == before


@pytest.mark.parametrize("name", ["9.npy", "features.jsonl"])
@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_no_input_is_replaced_inside_the_output_folder(command, folder, name, link):
    Path("out").mkdir()
    getattr(Path("out", name), link)(folder / "clips" / "9.npy")
    before = tree()
    for output in ("out", "clips"):
        assert (
            "is also an input" in command(f"features isa.accel clips -o {output} --backend numpy", 2)["error"]
        )
    assert tree() == before
