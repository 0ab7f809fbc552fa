"""Other packages add commands and targets, and a faulty one harms only itself."""

import json
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from accel.host import registry
from accel.imaging import scenes

ROOT = Path(__file__).parents[2]


def python(folder, *arguments):
    """A fresh interpreter that finds the packages in `folder`."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)])}
    line = [sys.executable, *map(str, arguments)]
    return subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True)


def accel(folder, *arguments):
    return python(folder, "-m", "accel", *arguments)


def imported(folder, *arguments):
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import accel.__main__"
    result = python(folder, "-c", code, *arguments)
    assert result.returncode == 0, result.stderr
    return set(result.stdout.splitlines()[-1].split())


def plug_in(folder, name, source, **groups):
    """What pip leaves of a package of one module."""
    (folder / f"{name}.py").write_text(source)
    record = folder / f"{name}-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    tables = (f"[accel.{group}]\n{entry} = {name}:made\n" for group, entry in groups.items())
    (record / "entry_points.txt").write_text("\n".join(tables))


def test_the_example_installs_and_adds_its_command_and_target(tmp_path):
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--target", tmp_path]
    installed = python(tmp_path, "-m", "pip", "install", *options, ROOT / "examples" / "plugin")
    assert installed.returncode == 0, installed.stderr
    assert "Sharpen a picture" in accel(tmp_path, "--help").stdout

    image = scenes.texture(np.random.default_rng(0), (24, 32))
    Image.fromarray(image).save(tmp_path / "in.png")
    result = accel(tmp_path, "sharpen", "in.png", "-o", "out.png", "--amount", 1.5, "--backend", "numpy")
    assert result.returncode == 0, result.stderr
    expected = (2.5 * image - 1.5 * cv2.GaussianBlur(image.astype(float), (7, 7), 1.0)).clip(0, 255)
    assert abs(np.asarray(Image.open(tmp_path / "out.png")) - expected).max() < 1.5

    np.save(tmp_path / "in.npy", image[:, :24])
    arguments = ["sharpen:size=24,amount=1.5", "--input", "in.npy", "-o", "out.npy", "--backend", "numpy"]
    result = accel(tmp_path, "run", *arguments)
    assert result.returncode == 0, result.stderr
    assert abs(np.load(tmp_path / "out.npy").reshape(24, 24) - expected[:, :24])[:, :20].max() < 1.5


@pytest.mark.parametrize("group", [registry.COMMANDS, registry.TARGETS, registry.FILE_KINDS])
def test_every_built_in_entry_loads_and_has_its_name_alone(group, capsys):
    assert {callable(registry.find(group, name).load()) for name in registry.names(group)} == {True}
    assert not capsys.readouterr().err


def test_only_what_is_used_is_imported(tmp_path):
    assert not imported(tmp_path, "--help") & {"numpy", "scipy", "rich", "amaranth"}
    modules = imported(tmp_path, "run", "gabor:size=32", "-o", "out.npy", "--backend", "numpy")
    assert "pydantic" not in modules
    entries = [
        registry.find(x, name) for x in (registry.COMMANDS, registry.TARGETS) for name in registry.names(x)
    ]
    assert modules & {entry.reference.partition(":")[0] for entry in entries} == {
        "accel.host.workloads.networks.command",
        "accel.host.workloads.cortex.targets",
    }


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import absent_library", "No module named 'absent_library'"),
        ("raise SystemExit('no licence')", "no licence"),
        ("", "has no attribute 'made'"),
        ("made = 3", "int is not callable"),
        ("def made(option: 'Absent'): ...", "Absent"),
    ],
)
def test_a_broken_command_is_named_and_spares_the_others(tmp_path, source, cause):
    plug_in(tmp_path, "faulty", source, commands="extra")
    listed, used = accel(tmp_path, "--help"), accel(tmp_path, "extra", "--json")
    assert listed.returncode == 0 and "Estimate optical flow" in listed.stdout
    assert used.returncode == 2
    for message in (listed.stderr, json.loads(used.stdout)["error"]):
        assert "the plug-in faulty cannot provide 'extra'" in message and cause in message
        assert "Traceback" not in message
    assert accel(tmp_path, "flow", "--help").stderr == ""


def test_a_broken_target_is_named(tmp_path):
    plug_in(tmp_path, "faulty", "import absent_library", targets="Extra")
    result = accel(tmp_path, "run", "extra", "-o", "out.npy")
    assert result.returncode == 2 and "the plug-in faulty cannot provide 'extra'" in result.stderr


def test_a_taken_name_is_never_replaced(tmp_path):
    for name, command in (("first", "extra"), ("second", "extra"), ("third", "flow")):
        plug_in(tmp_path, name, "def made(): ...", commands=command)
    shared, built_in = accel(tmp_path, "extra"), accel(tmp_path, "flow", "--help")
    assert shared.returncode == 2 and "the plug-ins first and second each provide 'extra'" in shared.stderr
    assert "Estimate optical flow" in built_in.stdout
    assert "'flow' is built in, so the one from third is ignored" in built_in.stderr
