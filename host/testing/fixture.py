"""The pytest fixture, which builds a component with Verilator and runs a module's cocotb tests on it."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pytest

from accel.host.testing.bench import SETTINGS_VARIABLE
from accel.sim import verilator
from accel.sim.component import TOP, flattened

LOG_LINES = 60


@pytest.fixture
def run_cocotb(request: pytest.FixtureRequest, tmp_path: Path) -> Callable[..., None]:
    """A function that runs the cocotb tests in the requesting test's own file, and fails if any does.

    It takes an Amaranth component in the `sync` domain, and optionally:

    - `test`: the name of the one cocotb test to run;
    - `seed`: for `Bench.random`, which also makes the stalls;
    - `waves`: an FST file to write;
    - `timeout`: in seconds;
    - any further settings that JSON can hold, for `Bench.settings`.
    """

    def run(
        component: Any,
        test: str | None = None,
        *,
        seed: int = 0,
        waves: str | Path | None = None,
        timeout: float = 600,
        **settings: Any,
    ) -> None:
        design = flattened(component)
        files = {"design.v": design.verilog}
        simulator = verilator.build(TOP, dict, (files,), design.names, waves=bool(waves), optimisation=1)
        environment = {
            SETTINGS_VARIABLE: json.dumps({"ports": design.ports, "seed": seed, "settings": settings}),
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, [str(request.path.parent), *sys.path])),
            "COCOTB_REWRITE_ASSERTION_FILES": request.path.name,
            "COCOTB_TEST_FILTER": rf"\.{re.escape(test)}(/|$)" if test else "",
        }
        results = tmp_path / "results.xml"
        results.unlink(missing_ok=True)
        command = [str(simulator), *(["--trace"] if waves else [])]
        process = verilator.start(command, TOP, request.path.stem, tmp_path, environment)
        try:
            process.wait(timeout)
        except subprocess.TimeoutExpired:
            _fail(f"the simulation took over {timeout:g} seconds", tmp_path)
        finally:
            process.kill()
            process.wait()
        if waves:
            shutil.copyfile(tmp_path / "dump.fst", waves)
        _check(results)

    return run


def _check(results: Path) -> None:
    """The simulator's own status is 0 whatever its tests did."""
    cases = ElementTree.parse(results).findall(".//testcase") if results.exists() else []
    ran = [case for case in cases if case.find("skipped") is None]
    failed = [case.get("name", "") for case in ran if case.findall("failure") + case.findall("error")]
    if failed or not ran:
        _fail(f"cocotb's {', '.join(failed)} failed" if failed else "no cocotb test ran", results.parent)


def _fail(message: str, folder: Path) -> None:
    log = (folder / "log").read_text(errors="replace").splitlines()
    pytest.fail("\n".join([message, *log[-LOG_LINES:]]), pytrace=False)
