"""The host's side of a simulated engine."""

from __future__ import annotations

import mmap
import shutil
import socket
import subprocess
import tempfile
import weakref
from pathlib import Path

import numpy as np

from accel.engine.config import MEMORY_BURSTS, MEMORY_LATENCY, EngineConfig
from accel.engine.registers import Activity
from accel.errors import DeviceError
from accel.files import replacing
from accel.hdl import verilog
from accel.sim import verilator

PUBLIC = ("reset", "request", "answer", "is_write", "register", "written", "read", "interrupt")
LOG_ENTRIES = 1 << 20
SLICE_CYCLES = 100_000
"""A wait goes in slices, so that a simulator whose host has gone stops soon."""


def sources(config: EngineConfig, bench: dict[str, str]) -> dict[str, str]:
    """The engine's Verilog, and the files of the `bench` around it."""
    return {"engine.v": verilog.convert(config), **bench}


def _build(config: EngineConfig, waves: bool) -> Path:
    settings = {
        "PORT_BITS": config.port_bits,
        "MEMORY_BYTES": config.memory_bytes,
        "LATENCY": MEMORY_LATENCY,
        "BURSTS": MEMORY_BURSTS,
        "ACTIVITIES": len(Activity),
        "LOG_ENTRIES": LOG_ENTRIES,
    }
    files = {name: Path(__file__).with_name(name).read_text() for name in ("bench.sv", "memory.cpp")}
    defines = "".join(f"`define {name} {value}\n" for name, value in settings.items())
    files["bench.sv"] = defines + files["bench.sv"]
    return verilator.build("bench", sources, (config, files), PUBLIC, waves=waves)


class Simulator:
    """The engine in a Verilator process under cocotb. `memory` is shared with it."""

    top, server = "bench", "accel.sim.server"
    bus_address = 0

    def __init__(self, config: EngineConfig, waves: Path | None = None) -> None:
        self.config, self._waves = config, waves
        executable = self._executable()
        self._folder = Path(tempfile.mkdtemp(prefix="accel-sim-"))
        self._socket, theirs = socket.socketpair()
        with theirs, tempfile.TemporaryFile() as file:
            file.truncate(config.memory_bytes + 4 * (1 + LOG_ENTRIES * len(Activity)))
            self.memory = mmap.mmap(file.fileno(), 0)
            files = {"ACCEL_MEMORY_FILE": file.fileno(), "ACCEL_HOST_SOCKET": theirs.fileno()}
            command = [str(executable), *(["--trace"] if waves else [])]
            settings = {name: str(number) for name, number in files.items()} | self._settings()
            self._process = verilator.start(
                command, self.top, self.server, self._folder, settings, [*files.values()]
            )
        self._answers = self._socket.makefile("rb")
        self._unanswered = 0
        self._cleanup = weakref.finalize(self, _stop, self._process, self._folder)

    def _executable(self) -> Path:
        return _build(self.config, self._waves is not None)

    def _settings(self) -> dict[str, str]:
        """Further environment variables for the server."""
        return {}

    def _ask(self, name: str, *numbers: int) -> int:
        try:
            self._socket.sendall(" ".join([name, *map(str, numbers)]).encode() + b"\n")
            # An interrupted request leaves its answer behind.
            self._unanswered += 1
            while self._unanswered:
                answer = self._answers.readline()
                self._unanswered -= 1
            return int(answer)
        except (OSError, ValueError):
            log = (
                (self._folder / "log").read_text(errors="replace").splitlines() if self._cleanup.alive else []
            )
            raise DeviceError("\n".join(["the simulator has stopped", *log[-12:]])) from None

    def read(self, register: int) -> int:
        return self._ask("access", register)

    def write(self, register: int, value: int) -> None:
        self._ask("access", register, value)

    def reset(self) -> None:
        self._ask("reset")

    def wait(self, cycles: int) -> bool:
        """Run until the interrupt, or for `cycles`. Returns whether it came."""
        return any(
            self._ask("wait", min(SLICE_CYCLES, cycles - done)) for done in range(0, cycles, SLICE_CYCLES)
        )

    def kernel_log(self) -> np.ndarray:
        """For each kernel that ended in the last run, the cycles by activity until then."""
        log = np.frombuffer(self.memory, "<u4", offset=self.config.memory_bytes)
        return log[1 : 1 + log[0] * len(Activity)].reshape(-1, len(Activity)).astype(np.int64)

    def close(self) -> None:
        if not self._cleanup.alive:
            return
        self._answers.close()
        self._socket.close()
        if self._waves:
            self._process.wait()
            with replacing(self._waves) as partial:
                shutil.copyfile(self._folder / "dump.fst", partial)
        self._cleanup()


def _stop(process: subprocess.Popen[bytes], folder: Path) -> None:
    process.kill()
    process.wait()
    shutil.rmtree(folder, ignore_errors=True)
