"""What every command does about its outputs, and says about where it ran."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

import accel
from accel.files import claiming
from accel.host.cli.common import ran_on
from accel.host.workloads.textures import moving_texture

TINY_RECIPE = """
patches = 40
components = 0
[[layers]]
window = [2, 2, 2]
units = 4
steps = 2
batch = 8
"""


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clip = moving_texture(np.random.default_rng(0), (4, 12, 12))
    np.save("clip.npy", clip)
    np.save("picture.npy", clip[0])
    Path("tiny.toml").write_text(TINY_RECIPE)


@pytest.mark.parametrize(
    "arguments",
    [
        "train clip.npy -o out.accel",
        "flow clip.npy -o out",
        "flow clip.npy -o flows --picture out.mp4",
        "image mean picture.npy -o out.png",
        "report matmul -o first.csv -o out.html",
    ],
)
def test_a_second_run_on_one_output_is_refused(command, arguments):
    output, before = arguments.split()[-1], set(Path().iterdir())
    with ThreadPoolExecutor(1) as first_run:
        held = ExitStack()
        first_run.submit(held.enter_context, claiming(output)).result()
        try:
            assert command(arguments, 2)["error"].startswith(f"{output}: another run is writing it")
        finally:
            first_run.submit(held.close).result()
    assert set(Path().iterdir()) == before


def test_losing_the_terminal_leaves_nothing_behind():
    np.save("long.npy", np.tile(np.load("clip.npy"), (5000, 1, 1)))
    before = set(Path().iterdir())
    arguments = [sys.executable, "-m", "accel", "flow", "long.npy", "-o", "out", "--backend", "numpy"]

    def as_from_a_terminal():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    with subprocess.Popen(arguments, preexec_fn=as_from_a_terminal) as process:
        while process.poll() is None and not any(Path().glob(".*.partial/*.flo")):
            time.sleep(0.01)
        process.send_signal(signal.SIGHUP)
    assert process.returncode and set(Path().iterdir()) == before


@pytest.mark.parametrize(
    "arguments",
    [
        "train clip.npy --recipe tiny.toml --no-pictures -o m.accel",
        "image mean picture.npy -o out.png",
        "run matmul:m=4,n=4,k=4",
    ],
)
def test_a_result_from_the_engine_says_which_engine(command, devices, arguments):
    config = devices("rtl", "tiny").config
    result = command(f"{arguments} --backend rtl --engine tiny --seed 3")
    assert (result["engine"], result["seed"]) == (asdict(config), 3)
    assert result["design_hash"] == accel.design_hash(config)
    assert "design_hash" not in command(f"{arguments} --backend numpy")


def test_an_engine_in_a_group_is_recorded(devices):
    engine = devices("rtl", "tiny")
    group = accel.DeviceGroup([devices("numpy"), engine], [1, 1])
    assert ran_on(group)["design_hash"] == accel.design_hash(engine.config)
