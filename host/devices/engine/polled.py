"""What links to boards share: they move whole words, and learn of a run's end by asking."""

from __future__ import annotations

import time
from abc import abstractmethod
from collections.abc import Collection

import numpy as np

from accel.engine.registers import REGISTERS, Activity, Status
from accel.errors import DeviceError, InputError
from accel.host.devices.engine.link import Link

WORD = 4
SILENCE_SECONDS = 5.0
"""How long a board may show no sign of life."""

LONGEST_SLEEP_SECONDS = 0.02


class PolledLink(Link):
    runs_alone = True

    @abstractmethod
    def read_registers(self, offset: int, count: int) -> list[int]:
        """Neighbouring registers, in order."""

    @abstractmethod
    def read_words(self, address: int, size: int) -> bytes:
        """As `read_memory`, where both numbers are multiples of four."""

    @abstractmethod
    def write_words(self, address: int, data: bytes) -> None: ...

    def read_register(self, offset: int) -> int:
        return self.read_registers(offset, 1)[0]

    def read_memory(self, address: int, size: int) -> bytes:
        before, after = address % WORD, -(address + size) % WORD
        return self.read_words(address - before, before + size + after)[before : before + size]

    def write_memory(self, address: int, data: bytes) -> None:
        before, after = address % WORD, -(address + len(data)) % WORD
        head = self.read_memory(address - before, before) if before else b""
        tail = self.read_memory(address + len(data), after) if after else b""
        self.write_words(address - before, head + data + tail)

    def wait(self, cycles: int) -> bool:
        """Time is told by the engine's own counters, so neither its clock rate nor the link's matters."""
        first = REGISTERS["status"].offset
        places = [(REGISTERS[f"cycles_{each.name.lower()}"].offset - first) // WORD for each in Activity]
        started = last_progress = time.monotonic()
        counted, elapsed = None, 0
        while True:
            values = self.read_registers(first, max(places) + 1)
            status, total, now = values[0], sum(values[place] for place in places), time.monotonic()
            if status > Status.BUSY | Status.DONE:
                raise DeviceError(f"{self.name}: the board has gone: its status reads 0x{status:08X}")
            if not status & Status.BUSY:
                return bool(status & Status.DONE)
            if counted is not None and total != counted:
                elapsed, last_progress = elapsed + (total - counted) % (1 << 32), now
            if now - last_progress > SILENCE_SECONDS:
                raise DeviceError(f"{self.name}: time-out: the engine's clock has stopped")
            if elapsed > cycles:
                return False
            counted = total
            # Sleeping for a share of the time so far keeps a short run quick, and a long one cheap.
            time.sleep(min((now - started) / 16, LONGEST_SLEEP_SECONDS))


def words(data: bytes) -> np.ndarray:
    return np.frombuffer(data, "<u4")


def parse_link(
    kind: str, argument: str, known: Collection[str] | None, place: str = "PATH"
) -> tuple[str, dict[str, str]]:
    """The path and the settings of a backend named `kind:PATH,key=value,...`. `None` knows any key."""
    settings: dict[str, str] = {}
    path = argument
    while "," in path and "=" in (last := path.rpartition(",")[2]):
        key, _, value = (part.strip() for part in last.partition("="))
        if (known is not None and key.lower() not in known) or key.lower() in settings:
            names = ", ".join(known or ["its settings"])
            raise InputError(f"{kind}: cannot take '{key}' here; give each of {names} once at most")
        path, settings[key.lower()] = path.rpartition(",")[0], value
    if not path.strip():
        raise InputError(f"{kind}: needs a device, as in {kind}:{place}")
    return path.strip(), settings


def whole_number(kind: str, key: str, text: str) -> int:
    """Decimal, or hexadecimal after 0x."""
    try:
        if (value := int(text, 0)) >= 0:
            return value
    except ValueError:
        pass
    raise InputError(f"{kind}: {key} must be a whole number, such as 4096 or 0x1000, not '{text}'")
