"""A design's hash and its caches follow what is generated, and nothing else."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import accel
from accel.engine import commands
from accel.hdl import digests, verilog
from accel.hdl.compute import array
from accel.hdl.transfer import port
from accel.sim import verilator
from accel.sim.simulator import Simulator

TINY = accel.load_engine("tiny")
PRINT_HASH = "import accel; print(accel.__file__, accel.design_hash(accel.load_engine('tiny')))"


def with_one_more_register(monkeypatch):
    elaborate = array.Array.elaborate

    def patched(self, platform):
        m = elaborate(self, platform)
        array.registered(m, self.valid, "extra")
        return m

    monkeypatch.setattr(array.Array, "elaborate", patched)


def test_the_hash_is_that_of_the_netlist_and_is_remembered(monkeypatch, tmp_path):
    monkeypatch.setenv("ACCEL_CACHE", str(tmp_path))
    found = accel.design_hash(TINY)
    (entry,) = (tmp_path / "digests").iterdir()
    entry.write_text("0" * 64 + " " + "0" * 64)
    assert accel.design_hash(TINY) == "0" * 16
    entry.write_text("0" * 64 + " " + "1" * 64)
    assert accel.design_hash(TINY) == found == digests.digest(verilog.netlist(TINY))[:16]


@pytest.mark.parametrize(
    "patch",
    [
        with_one_more_register,
        lambda monkeypatch: monkeypatch.setattr(port, "OUTSTANDING", 4),
        lambda monkeypatch: monkeypatch.setattr(commands, "COUNTER_BITS", 17),
    ],
    ids=["method", "constant", "constant behind a cached function"],
)
def test_a_patch_at_run_time_changes_the_hash(patch, monkeypatch):
    before = accel.design_hash(TINY)
    commands.descriptors(TINY)
    try:
        with monkeypatch.context() as patching:
            patch(patching)
            assert accel.design_hash(TINY) != before
    finally:
        commands.descriptors.cache_clear()
        commands.fingerprint.cache_clear()
    assert accel.design_hash(TINY) == before


def test_a_patched_array_gets_a_simulator_of_its_own(devices, monkeypatch):
    def compile(command, files, folder):
        raise InterruptedError(files["engine.v"])

    devices("rtl")
    monkeypatch.setattr(verilator, "_compile", compile)
    Simulator(TINY).close()
    with_one_more_register(monkeypatch)
    with pytest.raises(InterruptedError, match="reg extra"):
        Simulator(TINY)


@pytest.mark.full
def test_an_edit_changes_the_hash_but_paths_and_line_numbers_do_not(tmp_path):
    copy = tmp_path / "else where" / "accel"
    shutil.copytree(Path(accel.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    for source in copy.rglob("*.py"):
        source.write_text("# moved down\n\n" + source.read_text())

    def hash_there():
        settings = {"PYTHONPATH": str(copy.parent), "ACCEL_CACHE": str(tmp_path), "PYTHONHASHSEED": "7"}
        command = [sys.executable, "-B", "-c", PRINT_HASH]
        printed = subprocess.check_output(command, cwd=copy.parent, env=os.environ | settings, text=True)
        assert printed.startswith(str(copy))
        return printed.split()[-1]

    assert hash_there() == accel.design_hash(TINY)
    config = copy / "engine" / "config.py"
    config.write_text(config.read_text().replace("OUTSTANDING = 8", "OUTSTANDING = 4"))
    assert hash_there() != accel.design_hash(TINY)
