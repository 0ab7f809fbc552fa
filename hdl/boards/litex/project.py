"""From a board of litex-boards to its project, and on an ECP5 to its bitstream."""

from __future__ import annotations

import dataclasses
import difflib
import importlib.util
import ipaddress
import json
import os
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from accel.engine.config import EngineConfig
from accel.errors import DeviceError, InputError, UnavailableError
from accel.hdl.boards import bitstream
from accel.hdl.boards.archives import cached_files
from accel.hdl.boards.board import LITEX_ENGINE
from accel.hdl.boards.litex.protocol import DEFAULT_IP
from accel.hdl.boards.top import TOP
from accel.hdl.export.core import bus_pins, header, verilog_files
from accel.hdl.synthesis import installed_versions

PACKAGES = ("litex", "litedram", "liteeth", "litex_boards", "migen", "pythondata_cpu_vexriscv")
SETTINGS_FILE, OUTCOME_FILE = "settings.json", "outcome.json"
ENGINE_FILE, VERILOG_FILE = "accel_engine.toml", "accel_engine.v"
GATEWARE = "gateware/"
KEPT = (ENGINE_FILE, "csr.*", f"{GATEWARE}*", "software/include/generated/*.[hl]*", "software/bios/bios.bin")
"""Of what LiteX writes, this names no path of the machine that it ran on."""

SLOWEST_MHZ, FASTEST_MHZ = 35, 250
"""Below this range, 32 bits a cycle would not keep up with gigabit Ethernet."""

_DATE = re.compile(rb"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d")


@dataclass(frozen=True, kw_only=True)
class LitexBoard:
    """A `target` of litex-boards with an engine. `options` go to the target, such as its `variant`."""

    target: str
    options: Mapping[str, str] = dataclasses.field(default_factory=dict)
    engine: EngineConfig = LITEX_ENGINE
    clock_mhz: float | None = None
    ip: str = DEFAULT_IP
    riscv: bool = False

    def __post_init__(self) -> None:
        if self.target not in (known := target_names()):
            near = difflib.get_close_matches(self.target, known) or [x for x in known if self.target in x]
            hint = f"; did you mean {' or '.join(near[:3])}?" if near else ""
            raise InputError(f"litex-boards has no target '{self.target}'{hint}")
        try:
            ipaddress.IPv4Address(self.ip)
        except ValueError:
            raise InputError(f"ip must be an address such as {DEFAULT_IP}, not '{self.ip}'") from None
        if self.clock_mhz is not None and not SLOWEST_MHZ <= self.clock_mhz <= FASTEST_MHZ:
            raise InputError(f"the clock must be {SLOWEST_MHZ} to {FASTEST_MHZ} MHz, not {self.clock_mhz:g}")
        for name, value in self.options.items():
            if not re.fullmatch(r"[\w.+-]+", value, re.ASCII):
                raise InputError(f"{name} must be one word, not '{value}'")


@dataclass(frozen=True)
class Project:
    files: dict[str, bytes]
    clock_mhz: float
    device: str
    ethernet: bool

    @property
    def commands(self) -> list[list[str]]:
        """Those of LiteX's script for the tools, if it has one."""
        lines = self.files.get(f"{GATEWARE}build_{TOP}.sh", b"").decode().splitlines()
        return [words for line in lines if (words := shlex.split(line, comments=True)) and words[0] != "set"]

    @property
    def is_routable(self) -> bool:
        """Whether its tools are the open ones for an ECP5, which come from pip."""
        return [words[0] for words in self.commands] == ["yosys", "nextpnr-ecp5", "ecppack"]


def target_names() -> list[str]:
    if (found := importlib.util.find_spec("litex_boards")) is None:
        raise UnavailableError.lacking("litex-boards", "litex")
    folders = [os.path.join(each, "targets") for each in found.submodule_search_locations or ()]
    return [module.name for module in pkgutil.iter_modules(folders)]


def compiler() -> str:
    """A C compiler for RISC-V, under the names that LiteX looks for."""
    for bits in (64, 32):
        for system in ("unknown-elf", "elf", "none-elf", "linux-gnu", "unknown-linux-gnu"):
            if path := shutil.which(f"riscv{bits}-{system}-gcc"):
                return path
    if path := shutil.which("riscv-none-elf-gcc"):
        return path
    raise UnavailableError(
        "LiteX's BIOS needs a C compiler for RISC-V; on Debian or Ubuntu, run: "
        "apt install gcc-riscv64-unknown-elf"
    )


def generate(board: LitexBoard, program: str = "accel.hdl.boards.litex.system") -> Project:
    """The files that the module `program` makes of a board. They are cached."""
    settings = {name: value for name, value in vars(board).items() if name != "engine"}
    inputs = {SETTINGS_FILE: json.dumps(settings), ENGINE_FILE: board.engine.to_toml()}
    found = importlib.util.find_spec(program)
    folders = [Path(__file__).parent, Path(found.origin if found and found.origin else program).parent]
    sources = [path.read_text() for folder in folders for path in sorted(folder.glob("*.py"))]
    tools = installed_versions(*PACKAGES), compiler(), os.stat(compiler()).st_mtime
    # Only the engine's ports reach LiteX. Its logic is put in afterwards, so no cache can hold a stale one.
    key = (program, inputs, bus_pins(board.engine), sources, tools)
    files = cached_files("litex", key, lambda: _run(board.target, program, inputs))
    outcome = json.loads(files.pop(OUTCOME_FILE))
    own = {GATEWARE + VERILOG_FILE: verilog_files(board.engine)[VERILOG_FILE], **header(board.engine)}
    return Project(files | {name: str(text).encode() for name, text in own.items()}, **outcome)


def _run(target: str, program: str, inputs: Mapping[str, str]) -> dict[str, bytes]:
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]),
        "PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in sys.path),
        "PYTHONHASHSEED": "0",
        "MAKEFLAGS": "",
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        for name, text in {**inputs, VERILOG_FILE: ""}.items():
            (folder / name).write_text(text)
        command = [sys.executable, "-P", "-m", program]
        result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if result.returncode:
            last = result.stderr.splitlines()[-12:]
            raise DeviceError("\n".join([f"LiteX could not make a system for {target}:", *last]))
        outcome = json.loads((folder / OUTCOME_FILE).read_text())
        if "refusal" in outcome:
            raise InputError(outcome["refusal"])
        if "missing" in outcome:
            raise UnavailableError(f"{target} needs the Python package {outcome['missing']}")
        paths = (path for pattern in (OUTCOME_FILE, *KEPT) for path in sorted(folder.glob(pattern)))
        return {path.relative_to(folder).as_posix(): _portable(path, folder) for path in paths}


def _portable(path: Path, folder: Path) -> bytes:
    if path.suffix == ".bin":
        return path.read_bytes()
    return _DATE.sub(b"-", path.read_bytes().replace(os.fsencode(folder / GATEWARE) + b"/", b""))


def route(project: Project, *, seed: int = 0, note: Callable[[str], None] = print) -> bitstream.Result:
    """Run a routable project's tools as `bitstream.build` does."""
    from amaranth.build.run import BuildPlan

    plan = BuildPlan(f"build_{TOP}")
    for name, content in project.files.items():
        if name.startswith(GATEWARE):
            plan.add_file(name.removeprefix(GATEWARE), content)
    synthesise, place, pack = project.commands
    at = place.index("--textcfg")
    unwanted = {"--timing-allow-fail", "--seed", place[place.index("--seed") + 1]}
    part = [word for word in place[:at] + place[at + 2 :] if word not in unwanted]
    place = [*part, "--quiet", "--log", bitstream.LOG, *place[at : at + 2]]
    plan.add_file(f"build_{TOP}.json", json.dumps({"commands": [[*synthesise, "-q"], place, pack]}))
    clocks = range(SLOWEST_MHZ, FASTEST_MHZ, 5)
    return bitstream.route(plan, project.clock_mhz, clocks, seed=seed, note=note)
