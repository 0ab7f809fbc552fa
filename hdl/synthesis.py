"""Area from open synthesis, in total and by block."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from accel.engine.config import EngineConfig
from accel.errors import DeviceError, InputError, UnavailableError
from accel.files import cache_folder
from accel.hdl.verilog import TOP, convert


@dataclass(frozen=True)
class Family:
    """A synthesis command, and what each cell counts as: patterns over cell types, with a weight."""

    command: str
    cells: dict[str, tuple[str, int]]


FAMILIES = {
    "ecp5": Family(
        "synth_ecp5 -nowidelut",
        {
            "LUT4": ("luts", 1),
            "CCU2C": ("luts", 2),
            "TRELLIS_DPR16X4": ("luts", 6),
            "TRELLIS_FF": ("ffs", 1),
            "MULT18X18D": ("dsps", 1),
            "DP16KD|PDPW16KD": ("block_rams", 1),
        },
    ),
    "xc7": Family(
        "synth_xilinx -family xc7 -flatten -noiopad -noclkbuf",
        {
            r"LUT\d|SRL.*": ("luts", 1),
            "RAM(32|64)M": ("luts", 4),
            r"RAM\d+X1D": ("luts", 2),
            "FD.E": ("ffs", 1),
            "DSP48E1": ("dsps", 1),
            "RAMB18E1": ("block_rams", 1),
            "RAMB36E1": ("block_rams", 2),
        },
    ),
    "xcup": Family(
        "synth_xilinx -family xcup -flatten -noiopad -noclkbuf",
        {
            r"LUT\d|SRL.*": ("luts", 1),
            "RAM(32|64)M": ("luts", 4),
            "RAM32M16|RAM64M8|RAM32X16DR8|RAM64X8SW": ("luts", 8),
            r"RAM\d+X1D": ("luts", 2),
            "FD.E": ("ffs", 1),
            "DSP48E2": ("dsps", 1),
            "RAMB18E2": ("block_rams", 1),
            "RAMB36E2": ("block_rams", 2),
        },
    ),
    "cyclonev": Family(
        "synth_intel_alm -family cyclonev -noiopad -noclkbuf",
        {
            "MISTRAL_ALUT.*|MISTRAL_MLAB": ("luts", 1),
            "MISTRAL_FF": ("ffs", 1),
            "MISTRAL_MUL.*": ("dsps", 1),
            "MISTRAL_M10K": ("block_rams", 1),
        },
    ),
}

BLOCKS = ("registers", "port", "dispatch", "load", "matrix", "matrix.array", "lanes", "store")
"""Blocks are optimised apart, so their sum is a little above that of a flat netlist."""

RESOURCES = ("luts", "ffs", "dsps", "block_rams", "memory_bits")


def installed_versions(*packages: str) -> list[str]:
    """For a cache's key. A package that is missing is reported when it is needed."""
    return [importlib.metadata.version(name) for name in packages if importlib.util.find_spec(name)]


def _command(package: str, function: str) -> list[str]:
    return [
        sys.executable,
        "-P",
        "-c",
        f"import sys, {package}; sys.exit({package}.{function}(sys.argv[1:]))",
    ]


@cache
def _prepare(package: str, function: str) -> None:
    """A tool's first run compiles it into a file, which later runs map into their memory.

    Two first runs at once would each write that file, and the later would crash the earlier.
    """
    from filelock import FileLock

    with FileLock(cache_folder("tools") / f"{function}.lock"):
        subprocess.run([*_command(package, function), "--help"], capture_output=True)


def run_tool(package: str, function: str, arguments: list[str], folder: Path) -> str:
    """Run a YoWASP tool on files in `folder`, and return what it printed."""
    name = package.replace("_", "-")
    if importlib.util.find_spec(package) is None:
        raise UnavailableError.lacking(name, "fpga")
    _prepare(package, function)
    result = subprocess.run(
        [*_command(package, function), *arguments], cwd=folder, capture_output=True, text=True
    )
    printed = result.stdout + result.stderr
    if status := result.returncode:
        cause = f"was stopped by signal {-status}" if status < 0 else f"failed with status {status}"
        raise DeviceError("\n".join([f"{name} {cause}", *printed.splitlines()[-8:]]))
    return printed


def synthesise(config: EngineConfig, family: str = "ecp5") -> dict[str, dict[str, int]]:
    """Synthesise an engine with Yosys, which takes a minute or two, and count its cells.

    Args:
        config: The engine, as `load_engine` gives it.
        family: The FPGA's cells: `ecp5`, `xc7`, `xcup` or `cyclonev`.

    Returns:
        For each block of the engine, its `luts`, `ffs`, `dsps`, `block_rams` and `memory_bits`. The last
        counts the bits declared, not those of the RAM blocks used.

    Raises:
        InputError: If there is no such family.
        UnavailableError: If Yosys is not installed.
        DeviceError: If Yosys fails.
    """
    if family not in FAMILIES:
        raise InputError(f"there is no family '{family}'; choose {', '.join(FAMILIES)}")
    names = {f"{TOP}.engine.{block}": block.rpartition(".")[2] for block in BLOCKS} | {TOP: "top"}
    counts = _counts(convert(config), TOP, FAMILIES[family], list(names))
    return {block: counts[module] for module, block in names.items()}


def count_cells(verilog: str, top: str, family: str) -> dict[str, int]:
    """The resources of any design, synthesised flat."""
    return _counts(verilog, top, FAMILIES[family], [top])[top]


def count_transistors(verilog: str, top: str) -> int:
    """Yosys's estimate for a design's logic as CMOS gates, without its flip-flops."""
    script = f"read_verilog design.v; synth -flatten -top {top}; abc -g cmos; delete t:*DFF*; stat -tech cmos"
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "design.v").write_text(verilog)
        run_tool("yowasp_yosys", "run_yosys", ["-q", "-l", "log", "-p", script], Path(scratch))
        log = (Path(scratch) / "log").read_text()
    return int(re.findall(r"number of transistors: +(\d+)", log)[-1])


def _counts(verilog: str, top: str, family: Family, modules: list[str]) -> dict[str, dict[str, int]]:
    """The resources of each of these modules, which are optimised apart."""
    script = [
        "read_verilog design.v",
        f"hierarchy -top {top}",
        "proc",
        *(f"setattr -mod -set keep_hierarchy 1 {module}" for module in modules if module != top),
        "flatten",
        "memory_collect",
        "write_json declared.json",
        f"{family.command} -top {top}",
        "write_json mapped.json",
    ]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "design.v").write_text(verilog)
        run_tool("yowasp_yosys", "run_yosys", ["-q", "-p", "; ".join(script)], folder)
        declared, mapped = (
            json.loads((folder / f"{name}.json").read_text())["modules"] for name in ("declared", "mapped")
        )
    return {module: _count(family, declared[module], mapped[module]) for module in modules}


def _count(family: Family, declared: Any, mapped: Any) -> dict[str, int]:
    totals = dict.fromkeys(RESOURCES, 0)
    for kind, count in Counter(cell["type"] for cell in mapped["cells"].values()).items():
        for pattern, (resource, weight) in family.cells.items():
            if re.fullmatch(pattern, kind):
                totals[resource] += weight * count
    memories = [cell["parameters"] for cell in declared["cells"].values() if cell["type"] == "$mem_v2"]
    totals["memory_bits"] = sum(
        int(memory["WIDTH"], 2) * int(memory["SIZE"], 2) for memory in memories if int(memory["WR_PORTS"], 2)
    )
    return totals
