"""Fixtures for the tests of boards, their links and exported files."""

import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import accel
from accel.engine.config import PRESETS
from accel.hdl.boards.catalogue import load_board
from accel.hdl.boards.litex.project import compiler
from accel.host.crosscheck import Outcome, first_difference
from accel.host.targets import load_target
from accel.sim.board.pins import SimulatedBoard, with_fastest_link
from accel.sim.board.window import SimulatedWindow
from accel.sim.verilator import verilator


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def simulators():
    try:
        verilator()
    except accel.UnavailableError as error:
        missing(str(error))


@pytest.fixture(scope="session")
def riscv():
    """The path of a C compiler for RISC-V. It is no part of the environment, so tests skip without it."""
    try:
        return compiler()
    except accel.UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture
def tool(monkeypatch):
    """Finds a program, also beside this Python."""
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return lambda name: shutil.which(name) or missing(f"{name} is not installed")


@pytest.fixture(scope="session")
def small_board(simulators):
    """The ULX3S with the smallest engine."""
    return with_fastest_link(
        replace(load_board("ulx3s"), engine=PRESETS["tiny"].replace(memory_bytes=32 << 20))
    )


@pytest.fixture
def board(small_board):
    with SimulatedBoard(small_board) as simulated:
        yield simulated
        assert simulated.wait(0) is None


@pytest.fixture
def window(simulators, tmp_path):
    with SimulatedWindow(PRESETS["tiny"], tmp_path / "bar", address=0x123000) as simulated:
        yield simulated


@pytest.fixture(scope="session")
def agrees():
    """Runs a target on a device and on NumPy, compares every bit, and returns the target."""

    def check(device, name, repeat=1, **options):
        target, outcomes = load_target(name, **options), {}
        for each in (accel.open_device("numpy"), device):
            with each.load(target.program) as session:
                for port, values in target.inputs.items():
                    session.write(port, values)
                session.run(repeat)
                outcomes[each.name] = Outcome.of(session)
        assert first_difference(outcomes) is None
        return target

    return check


@pytest.fixture
def mnist(data, tmp_path):
    """The network's path, and a file with one real digit."""
    digit = np.load(data / "onnx" / "mnist_test_10000.npz")["x"][:1].reshape(1, 1, 28, 28) / 255
    np.save(tmp_path / "digit.npy", digit)
    return data / "onnx" / "mnist-8.onnx", tmp_path / "digit.npy"
