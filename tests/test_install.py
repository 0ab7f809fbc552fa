"""Each way of installing gives a product that works outside the checkout, beside a user's own modules."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from accel.errors import UnavailableError
from accel.host.workloads.isa.sample_clip import camera_clips
from tests.support.clips import write_video
from tests.support.manual import PAGES

ROOT = Path(__file__).parent.parent


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """What pip is given for each way. The wheel is made from the sdist, as for a release."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT)
    wheel, sdist = (next(folder.glob(pattern)).as_uri() for pattern in ("*.whl", "*.tar.gz"))
    return {"wheel": wheel, "sdist": sdist, "git": f"git+{ROOT.as_uri()}"}


def test_the_wheel_is_whole_from_a_clone_without_symbolic_links(tmp_path):
    """As on Windows, where Git writes each link as a small text file."""
    folders = ("accel", "hdl", "host", "reports", "sim")
    tracked = run("git", "ls-files", *folders, "*.toml", "hatch_build.py", "README.md", cwd=ROOT).split()
    expected = set()
    for name in tracked:
        source, copy = ROOT / name, tmp_path / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(os.readlink(source).encode() if source.is_symlink() else source.read_bytes())
        if Path(name).parts[0] in folders and not source.is_symlink():
            expected.add(name if name.startswith("accel/") else f"accel/{name}")
    run(sys.executable, "-m", "build", "--no-isolation", "--wheel", tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


@pytest.fixture
def project(tmp_path):
    """A user's folder, whose modules fail if they are taken for ours."""
    folder = tmp_path / "my project"
    (folder / "hdl").mkdir(parents=True)
    for name in ("sim.py", "host.py", "reports.py", "hdl/__init__.py"):
        (folder / name).write_text("raise SystemExit('imported from the user')")
    (folder / "videos").mkdir()
    if data := os.environ.get("ACCEL_DATA"):
        shutil.copy(Path(data) / "kth" / "person01_boxing_d1_uncomp.avi", folder / "videos")
    grey = camera_clips(frames=40, height=60, width=80)["china"]
    clip = write_video(folder / "videos" / "clip.avi", grey[..., None].repeat(3, axis=-1))
    # Old cameras write their tags in Latin-1, which PyAV's versions treat differently.
    clip.write_bytes(clip.read_bytes().replace(b"Lavf", b"\xe9t\xe9 ", 1))
    return folder


@pytest.mark.parametrize(
    ("way", "python", "simulates"),
    [
        pytest.param("wheel", sys.executable, False, id="wheel"),
        pytest.param("wheel", sys.executable, True, id="wheel-simulating", marks=pytest.mark.full),
        *(
            pytest.param(way, f"python{version}", True, marks=pytest.mark.full)
            for way in ("wheel", "sdist", "git")
            for version in ("3.11", "3.13")
        ),
    ],
)
def test_an_installed_copy_works(tmp_path, sources, project, devices, way, python, simulates):
    # A version manager puts a stand-in on PATH for each Python that it has, chosen or not.
    if not shutil.which(python) or subprocess.run([python, "--version"], capture_output=True).returncode:
        pytest.skip(f"{python} does not run from PATH")
    run(python, "-m", "venv", "--without-pip", tmp_path / "env")
    installed = tmp_path / "env" / "bin" / "python"
    pip = [sys.executable, "-m", "pip", "--python", installed, "install", "--no-compile"]
    run(*pip, f"subspace-accel[sim] @ {sources[way]}")

    # Verilator and PoCL are not pip's to install, so they are those of the environment that runs the tests.
    tools, vendors = Path(sys.prefix) / "bin", Path(sys.prefix) / "etc" / "OpenCL" / "vendors"
    environment = os.environ | {"PATH": f"{os.environ['PATH']}{os.pathsep}{tools}", "PYTHONPATH": ""}
    environment |= {"OCL_ICD_VENDORS": str(vendors)} if vendors.is_dir() else {}

    def accel(*arguments):
        return json.loads(run(installed, "-m", "accel", *arguments, "--json", cwd=project, env=environment))

    assert "accel" in run(installed.with_name("accel"), "--version")
    (first, *_) = accel("train", "videos", "-o", "model.accel", "--recipe", "small")["layers"]
    assert first["objective"] < first["objective_start"]
    assert accel("verilog", "--engine", "tiny", "-o", "core")["top"] + ".v" in os.listdir(project / "core")
    predicted = accel("report", "conv:size=24", "--engine", "tiny", "-o", "report.html")
    assert "<svg" in (project / "report.html").read_text()
    if simulates:
        devices("opencl"), devices("rtl")
        assert accel("check", "conv:size=24", "--engine", "tiny")["identical"]
        simulated = accel("sim", "conv:size=24", "--engine", "tiny")
        assert simulated["cycles"] == pytest.approx(predicted["cycles"], rel=0.1)


def test_the_hint_for_an_extra_says_where_the_project_is():
    message = str(UnavailableError.lacking("cocotb", "sim"))
    assert re.findall(r"pip install '(.*?)'", message) == [".[sim]", "subspace-accel[sim] @ git+URL"]
    for page in PAGES:
        assert not re.search(
            r"pip install '?subspace-accel(\[[\w,]+\])?(?![\[\w ]*@)['\s]", page.read_text()
        ), page
