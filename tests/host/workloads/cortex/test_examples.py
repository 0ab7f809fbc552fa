import json
import re
import runpy
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from accel import cortex
from tests.support.manual import ROOT, blocks

TUTORIAL = ROOT / "docs" / "tutorial.md"


@pytest.mark.parametrize(
    ("name", "settings"),
    [("gabor", {}), ("temporal", {"size": 32}), ("attention", {"atoms": 12, "steps": 2})],
)
def test_an_example_draws_its_picture(tmp_path, name, settings):
    np.save(tmp_path / "clip.npy", cortex.drifting_textures(14, (40, 40)))
    main = runpy.run_path(str(ROOT / "examples" / "cortex" / f"{name}.py"))["main"]
    main(tmp_path / "clip.npy", tmp_path / "picture.png", backend="numpy", **settings)
    assert np.asarray(Image.open(tmp_path / "picture.png")).std() > 20


def test_the_tutorial_reaches_rtl_and_a_report_in_under_30_lines(tmp_path, devices):
    devices("opencl"), devices("rtl")
    (script,), (commands,) = blocks(TUTORIAL, "python"), blocks(TUTORIAL, "sh")
    assert len((script + commands).splitlines()) < 30
    (tmp_path / "novelty.py").write_text(script)

    def run(command):
        arguments = [sys.executable, "-m", *command.split(), "--json"]
        return subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)

    check, sim, report = (json.loads(run(command).stdout) for command in commands.splitlines())
    assert check["identical"] and sim["identical"]
    assert report["cycles"] == pytest.approx(sim["cycles"], rel=0.05)
    assert "novelty.py" in (tmp_path / "novelty.html").read_text()

    mistake = re.sub("return .*", "return accel.tanh(centre if centre > background else 0)", script)
    (tmp_path / "novelty.py").write_text(mistake)
    failed = run("accel check novelty.py:target")
    assert failed.returncode == 2 and blocks(TUTORIAL, "text")[0].strip() in failed.stderr
