"""A bench in a Verilator process under cocotb, and the host's requests to it."""

from __future__ import annotations

import mmap
import shutil
import socket
import subprocess
import tempfile
import weakref
from pathlib import Path

from accel.errors import DeviceError
from accel.files import replacing
from accel.sim import verilator

PUBLIC = ("reset", "request", "answer", "is_write", "register", "written", "read", "interrupt")
"""The bench's signals that the server drives and watches."""
SLICE_CYCLES = 100_000
"""A wait goes in slices, so that a simulator whose host has gone stops soon."""


class BenchProcess:
    """`memory` is shared with the process. `waves` is a file that gets its signals when it is closed."""

    top, server = "bench", "accel.sim.server"

    def __init__(self, executable: Path, memory_bytes: int, waves: Path | None) -> None:
        self._waves = waves
        self._folder = Path(tempfile.mkdtemp(prefix="accel-sim-"))
        self._socket, theirs = socket.socketpair()
        with theirs, tempfile.TemporaryFile() as file:
            file.truncate(memory_bytes)
            self.memory = mmap.mmap(file.fileno(), 0)
            files = {"ACCEL_MEMORY_FILE": file.fileno(), "ACCEL_HOST_SOCKET": theirs.fileno()}
            command = [str(executable), *(["--trace"] if waves else []), *self._arguments()]
            settings = {name: str(number) for name, number in files.items()} | self._settings()
            self._process = verilator.start(
                command, self.top, self.server, self._folder, settings, [*files.values()]
            )
        self._answers = self._socket.makefile("rb")
        self._unanswered = 0
        self._cleanup = weakref.finalize(self, _stop, self._process, self._folder)

    def _arguments(self) -> list[str]:
        """Further arguments for the bench."""
        return []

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
