"""The code in the README and the manual runs as it stands, and their links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
import typer
from PIL import Image

from accel.host.cli import make_app
from accel.host.workloads.isa.sample_clip import camera_clips
from tests.support.clips import write_video
from tests.support.manual import PAGES, ROOT, blocks
from tests.support.models import classifier

ELSEWHERE = re.compile(r"serial:|litex:|--prefix|mmap:|tcp://|--program|&$|novelty")
"""These need a board or a cluster, stay running, or are the tutorial's, which has its own test."""

SLOW = re.compile(
    r"accel (synth|explore|demo)|--waves|--confirm|,dataflow|--backend rtl|,rtl|local:|sim .*--engine ulx3s"
    r"|accel train (?!.*--recipe small)"
)
BUILDS = re.compile(r"accel (explore|verilog)|accel sim .*\.py:")
"""The slow steps of the guides: a search, and engines that no other test has generated."""

ROUTES = re.compile(r"accel build .*ulx3s")
"""The boards' full tests route a design."""


GUIDES = [page for page in PAGES if page.name.startswith("guide-")]
REFERENCE = [page for page in PAGES if page not in GUIDES]


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [line.partition(" #")[0].strip() for line in lines if line.startswith("accel ")]


def by_name(pages):
    return pytest.mark.parametrize("page", list(pages), ids=lambda page: page.name)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.full] * ("with_primitives(" in "".join(snippets)))
        for page in REFERENCE
        if (snippets := blocks(page, "python"))
    ],
)
def test_python_runs(page, tmp_path):
    """A page that adds to an engine builds a simulator of its own, which is slow."""
    script = tmp_path / "snippets.py"
    script.write_text("\n".join(blocks(page, "python")))
    result = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    if page.name == "architecture.md":
        assert result.stdout == "".join(blocks(page, "text"))


@by_name(filter(commands, PAGES))
def test_commands_have_their_options(page):
    for line in commands(page):
        command, words = (
            typer.main.get_command(make_app()),
            shlex.split(re.sub(r"\$\(.*?\)|&$", "", line))[1:],
        )
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert command.make_context("accel", words).params, line


def quick_and_full(quick, runnable):
    """The lines of each test of a page, with the end of its name and its marks."""
    if quick:
        yield quick, "", ()
    if runnable != quick:
        yield runnable, "-all", pytest.mark.full


def run_lines(lines, folder):
    """Each begins with a module's name."""
    for line in lines:
        arguments = [sys.executable, "-m", *shlex.split(line)]
        result = subprocess.run(arguments, cwd=folder, capture_output=True, text=True)
        assert result.returncode == 0, f"{line}\n{result.stderr}"


@pytest.fixture(scope="module")
def belongings(tmp_path_factory, data):
    """The files that the manual supposes its reader to have."""
    folder, frames = tmp_path_factory.mktemp("reader"), camera_clips(frames=24, height=96, width=128)["china"]
    frames = np.stack([frames] * 3, axis=-1)
    for name in ("videos", "colour", "depth", "clips/left", "clips/right"):
        (folder / name).mkdir(parents=True)
    for name in ("videos/one.mp4", "colour/one.mp4", "new.mp4", "clip.mp4", "drive.mp4"):
        write_video(folder / name, frames, "libx264", "yuv420p")
    np.save(folder / "depth" / "one.npy", 1000 + 4 * frames[..., 0].astype(np.uint16))
    for subject in range(1, 7):
        clip = frames[subject:, : 48 + 8 * subject : 2, ::2]
        np.save(folder / "clips" / "left" / f"s{subject}.npy", clip)
        np.save(folder / "clips" / "right" / f"s{subject}.npy", clip[::-1])
    for number, name in enumerate(("first", "second", "photo", "street", "left", "right", "road")):
        Image.fromarray(frames[number]).save(folder / f"{name}.png")
    Image.fromarray(frames[3, 16:64, 16:64]).save(folder / "sign.png")
    shutil.copytree(data / "speedsign", folder / "DIR")
    digits = np.random.default_rng(0).uniform(0, 255, (4, 1, 28, 28))
    for name in ("network", "model"):
        shutil.copy(data / "onnx" / "mnist-8.onnx", folder / f"{name}.onnx")
    shutil.copy(data / "tflite" / "resnet8_int8.tflite", folder / "int8.tflite")
    shutil.copy(data / "tflite" / "resnet8_float.tflite", folder / "float.tflite")
    np.save(folder / "x.npy", np.random.default_rng(0).uniform(0, 255, (4, 32, 32, 3)))
    (folder / "photos").mkdir()
    for number in range(3):
        Image.fromarray(frames[8 * number]).save(folder / "photos" / f"{number}.jpg")
    np.savez(folder / "xy.npz", x=digits / 255, y=np.arange(4))
    for name in ("cats", "dogs"):
        shutil.copytree(folder / "photos", folder / "pets" / name)
    classifier()[0].save(folder / "classifier.onnx", "y")
    for name, count in (("samples", 4), ("images", 2), ("sample", 1)):
        np.save(folder / f"{name}.npy", digits[:count])
    return folder


@pytest.mark.parametrize(
    ("page", "lines"),
    [
        pytest.param(page, lines, id=f"{page.name}{suffix}", marks=marks)
        for page in REFERENCE
        for runnable in [[x for x in commands(page) if not (ELSEWHERE.search(x) or ROUTES.search(x))]]
        for quick in [[x for x in runnable if not SLOW.search(x) and "choice.toml" not in x]]
        for lines, suffix, marks in quick_and_full(quick, runnable)
    ],
)
def test_commands_run(tmp_path, devices, belongings, page, lines):
    devices("opencl"), devices("rtl")
    run_lines(lines, shutil.copytree(belongings, tmp_path / "reader"))


@pytest.mark.parametrize(
    ("page", "lines"),
    [
        pytest.param(page, lines, id=f"{page.name}{suffix}", marks=marks)
        for page in GUIDES
        for runnable in [[x for x in commands(page) if not ELSEWHERE.search(x)]]
        for lines, suffix, marks in quick_and_full([x for x in runnable if not BUILDS.search(x)], runnable)
    ],
)
def test_a_guide_runs(tmp_path, devices, belongings, page, lines):
    devices("rtl")
    folder, text = shutil.copytree(belongings, tmp_path / "reader"), page.read_text()
    for name in re.findall(r"Save this as `(.*?)`", text):
        (folder / name).write_text("\n".join(blocks(page, "toml" if name.endswith(".toml") else "python")))
    run_lines([*re.findall(r"run `python (\w+)\.py`", text), *lines], folder)


@by_name(PAGES)
def test_links_lead_to_files_and_headings(page):
    text = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings}, name


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in PAGES[1:]}


def test_the_architecture_page_names_every_package():
    text = (ROOT / "docs" / "architecture.md").read_text()
    tops = [ROOT / name for name in ("accel", "hdl", "sim", "host", "reports")]
    packages = {x.parent for top in tops for x in top.glob("*/__init__.py") if not x.parent.is_symlink()}
    named = set(re.findall(r"`((?:accel|hdl|sim|host|reports)/\w+)`", text))
    assert {x.relative_to(ROOT).as_posix() for x in packages} == {
        x for x in named if not (ROOT / x).is_symlink()
    }
