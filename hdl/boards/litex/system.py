"""Writes a LiteX system's files into the current folder. `project.generate` runs this as a program.

LiteX changes the folder, the logging and the standard streams of its process, so it gets one of its own.
"""

from __future__ import annotations

import argparse
import importlib
import inspect
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from litex.build.yosys_nextpnr_toolchain import YosysNextPNRToolchain
from litex.soc.integration.builder import Builder
from litex.soc.integration.soc_core import soc_core_argdict, soc_core_args

from accel.engine.config import EngineConfig, load_engine
from accel.errors import InputError
from accel.hdl.boards.litex.core import WithEngine
from accel.hdl.boards.litex.project import ENGINE_FILE, OUTCOME_FILE, SETTINGS_FILE, VERILOG_FILE
from accel.hdl.boards.top import TOP

Settings = dict[str, Any]
"""The fields of a `LitexBoard`."""


def core_settings(settings: Settings) -> dict[str, Any]:
    """LiteX's defaults. Even without `riscv` there is a small processor, whose BIOS calibrates the DRAM."""
    soc_core_args(parser := argparse.ArgumentParser())
    variant = "standard" if settings["riscv"] else "minimal"
    return soc_core_argdict(parser.parse_args([])) | {"cpu_variant": variant, "ident_version": False}


def board_system(settings: Settings) -> Any:
    """The board's own system. It also keeps its `dram_module`."""
    target = settings["target"]
    base = getattr(importlib.import_module(f"litex_boards.targets.{target}"), "BaseSoC", None)
    if base is None:
        raise InputError(f"{target} has no system to put an engine in")
    known = inspect.signature(base).parameters
    needed = [x.name for x in known.values() if x.default is x.empty and x.kind is x.POSITIONAL_OR_KEYWORD]
    if missing := [name for name in needed if name not in settings["options"]]:
        raise InputError(f"{target} needs settings, as in litex:{target},{missing[0]}=VALUE")
    choices = needed + [name for name, each in known.items() if isinstance(each.default, str)]
    if unknown := settings["options"].keys() - choices:
        raise InputError(f"{target} has no setting '{min(unknown)}'; it has {', '.join(['ip', *choices])}")
    if "with_etherbone" not in known and not settings["riscv"]:
        raise InputError(f"{target} has no Etherbone; with --riscv, its own processor can drive the engine")

    class System(WithEngine, base):  # type: ignore[misc, valid-type]
        def add_sdram(self, *arguments: Any, **given: Any) -> None:
            self.dram_module = given["module"]
            super().add_sdram(*arguments, **given)

        def add_etherbone(self, *arguments: Any, **given: Any) -> None:
            super().add_etherbone(*arguments, **given | {"ip_address": settings["ip"]})

    arguments = core_settings(settings) | settings["options"]
    if "with_etherbone" in known:
        arguments["with_etherbone"] = True
    if settings["clock_mhz"]:
        arguments["sys_clk_freq"] = round(settings["clock_mhz"] * 1e6)
    system = System(**arguments)
    if not hasattr(system, "dram_module"):
        raise InputError(f"{target} has no DRAM that LiteDRAM drives, and the engine needs one")
    pins = [system.platform.lookup_request(name, loose=True) for name in ("sdram", "ddram")]
    if any(each is not None and not hasattr(each, "dm") for each in pins):
        raise InputError(f"the DRAM of {target} has no byte masks, and the engine stores single bytes")
    return system


def write(system: Any, config: EngineConfig) -> dict[str, Any]:
    """Add the engine, compile the BIOS, and write the design with its tools' scripts."""
    system.add_engine(config, Path(VERILOG_FILE))
    system.finalize()
    platform = system.platform
    # With a copy of each source beside it, the project can be moved.
    platform.sources = [(*source[:3], True) for source in platform.sources]
    is_ecp5 = isinstance(platform.toolchain, YosysNextPNRToolchain) and platform.toolchain.family == "ecp5"
    options = {"nowidelut": True, "abc9": True} if is_ecp5 else {}
    Builder(system, output_dir=".", bios_console="lite").build(build_name=TOP, run=False, **options)
    return {
        "clock_mhz": system.sys_clk_freq / 1e6,
        "device": platform.device,
        "ethernet": hasattr(system, "etherbone"),
    }


def serve(make: Callable[[Settings, EngineConfig], dict[str, Any]]) -> None:
    """Leave what `make` returns, or why it refuses, for `project.generate`."""
    try:
        outcome = make(json.loads(Path(SETTINGS_FILE).read_text()), load_engine(ENGINE_FILE))
    except InputError as error:
        outcome = {"refusal": str(error)}
    except ModuleNotFoundError as error:
        outcome = {"missing": error.name}
    finally:
        # LiteX's errors take it away, and Python's report of them with it.
        sys.stderr = sys.__stderr__
    Path(OUTCOME_FILE).write_text(json.dumps(outcome))


if __name__ == "__main__":
    serve(lambda settings, config: write(board_system(settings), config))
