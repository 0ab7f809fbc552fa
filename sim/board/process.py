"""The running simulator of a whole board."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
import tty
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from accel.sim import verilator


class BoardProcess:
    """`port` is the pseudo-terminal on its serial line.

    It inherits `descriptors`, under those names in its environment, and finds `files` in its folder.
    """

    def __init__(
        self,
        command: Sequence[str],
        *,
        descriptors: Mapping[str, int] | None = None,
        files: Mapping[str, bytes] | None = None,
    ) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="accel-board-"))
        for name, content in (files or {}).items():
            (self._folder / name).write_bytes(content)
        master, slave = os.openpty()
        tty.setraw(slave)
        os.set_blocking(master, False)
        self.port = os.ttyname(slave)
        inherited = {"ACCEL_TERMINAL": master, **(descriptors or {})}
        settings = {name: str(number) for name, number in inherited.items()}
        self._process = verilator.start(
            command, "board", "accel.sim.board.server", self._folder, settings, list(inherited.values())
        )
        os.close(master)
        self.close = weakref.finalize(self, _stop, self._process, self._folder, slave)

    def wait(self, seconds: float | None = None) -> str | None:
        """Wait for the simulation to stop, and return why. After `seconds`, return None."""
        try:
            self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        return (self._folder / "log").read_text(errors="replace").strip().rpartition("\n")[2]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _stop(process: subprocess.Popen[bytes], folder: Path, terminal: int) -> None:
    process.kill()
    process.wait()
    os.close(terminal)
    shutil.rmtree(folder, ignore_errors=True)
