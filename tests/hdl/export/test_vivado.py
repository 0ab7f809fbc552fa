"""Vivado is not at hand, so its script is run with stand-ins for its commands, and compared with the rest."""

import re
import subprocess

import pytest

from accel.engine.config import load_engine

STAND_INS = """
proc unknown args {puts [join $args]; return [lindex $args end]}
proc get_property {name args} {expr {$name eq "PROGRESS" ? "100%" : $::margin}}
proc glob pattern {return $pattern}
rename file own_file
proc file {action args} {if {$action ne "copy"} {own_file $action {*}$args}}
if {[catch {source accel_build.tcl} why]} {puts stderr $why}
"""

TREE = """
/dts-v1/;
/ {{ #address-cells = <{cells}>; #size-cells = <{cells}>;
    {controller}: controller {{ interrupt-controller; #interrupt-cells = <3>; }};
}};
"""


@pytest.mark.parametrize(
    ("board", "cells", "controller", "burst"), [("pynq-z2", 1, "intc", 16), ("kv260", 2, "gic", 32)]
)
def test_the_project_is_consistent(command, tool, tmp_path, board, cells, controller, burst):
    (tmp_path / "engine.toml").write_text('base = "tiny"\nmax_burst = 32\n')
    result = command(f"build --board {board} --engine {tmp_path}/engine.toml --clock 125 -o {tmp_path}")
    assert result["bitstream"] is None and result["project"].endswith("accel_build.tcl")
    assert load_engine(tmp_path / "accel_engine.toml").max_burst == burst

    def run(*words, text=None):
        return subprocess.run(words, input=text, cwd=tmp_path, capture_output=True, text=True)

    assert "timing is not met" in run(tool("tclsh"), text=f"set margin -0.1\n{STAND_INS}").stderr
    calls = run(tool("tclsh"), text=f"set margin 0.1\n{STAND_INS}")
    assert not calls.stderr and "FREQMHZ 125" in calls.stdout
    joined = [line.split()[1:] for line in calls.stdout.splitlines() if line.startswith("connect_bd")]
    assert len({sink for _, sink in joined}) == len(joined)
    verilog = (tmp_path / "accel_engine.v").read_text()
    offered = {f"engine/{name}" for name in re.findall(r'X_INTERFACE_INFO = "\S+ (\w+)', verilog)}
    assert {end for pair in joined for end in pair if end.startswith("engine/")} == offered

    registers = int(re.search(r"-offset (\w+) -range 4K", calls.stdout)[1], 16)
    start = (tmp_path / "accel_start.py").read_text()
    assert compile(start, "accel_start.py", "exec") and f"MMIO(0x{registers:X}," in start
    overlay = (tmp_path / "accel_overlay.dts").read_text()
    overlay = overlay.replace("MEMORY_ADDRESS", "0x18000000").replace("MEMORY_BYTES", "0x100000")
    for name, source in (("base", TREE.format(cells=cells, controller=controller)), ("overlay", overlay)):
        assert run(tool("dtc"), "-@", "-O", "dtb", "-o", name, text=source).returncode == 0
    assert run(tool("fdtoverlay"), "-i", "base", "-o", "both", "overlay").returncode == 0
    found = run(tool("fdtget"), "-t", "x", "both", f"/accel@{registers:x}", "reg").stdout.split()
    assert [int(word, 16) for word in found[cells - 1 :: cells]] == [registers, 0x1000, 0x18000000, 0x100000]
