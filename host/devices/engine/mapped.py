"""The link to an engine whose registers and memory can be mapped: a PCIe BAR or a UIO device."""

from __future__ import annotations

import fcntl
import mmap
import os
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from accel.engine.config import EngineConfig
from accel.engine.registers import ADDRESS_BITS, BASE_ALIGNMENT, REGISTERS
from accel.errors import DeviceError, InputError
from accel.host.devices.engine.driver import EngineDevice
from accel.host.devices.engine.polled import (
    SILENCE_SECONDS,
    WORD,
    PolledLink,
    parse_link,
    whole_number,
    words,
)

REGISTER_BYTES = 1 << ADDRESS_BITS


class MappedLink(PolledLink):
    """The registers lie at `registers` in `path`. `size` bytes at `offset` in `memory` are the engine's, and
    it sees them at the bus address `address`.

    Files are opened with O_SYNC, which asks for a mapping that the processor does not cache.
    """

    def __init__(
        self,
        path: str,
        *,
        address: int,
        registers: int = 0,
        memory: str | None = None,
        offset: int | None = None,
        size: int | None = None,
    ) -> None:
        self.name, self.bus_address = f"mmap:{path}", address
        with ExitStack() as stack:
            register_file = self._open(stack, path)
            try:
                fcntl.flock(register_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"{self.name}: another program is using the engine") from None
            memory_file = self._open(stack, memory or path)
            one_file = os.path.sameopenfile(register_file, memory_file)
            if offset is None:
                offset = (registers // mmap.PAGESIZE + 1) * mmap.PAGESIZE if one_file else 0
            if size is None:
                size = os.fstat(memory_file).st_size - offset
            self._check(registers, offset, size, one_file)
            self.memory_bytes = size - size % BASE_ALIGNMENT
            register_bytes = self._map(stack, register_file, registers, REGISTER_BYTES, "registers")
            self._registers = stack.enter_context(register_bytes.cast("I"))
            self._memory = self._map(stack, memory_file, offset, self.memory_bytes, "memory")
            self._resources = stack.pop_all()

    def _open(self, stack: ExitStack, path: str) -> int:
        try:
            file = os.open(path, os.O_RDWR | os.O_SYNC)
        except OSError as error:
            raise InputError(f"mmap: {path}: {error.strerror}") from None
        stack.callback(os.close, file)
        return file

    def _check(self, registers: int, offset: int, size: int, one_file: bool) -> None:
        rules = {
            f"give size, of at least {BASE_ALIGNMENT} bytes: the file does not tell it": size
            >= BASE_ALIGNMENT,
            f"address must be a multiple of {BASE_ALIGNMENT}": self.bus_address % BASE_ALIGNMENT == 0,
            "the memory must end within 4 GiB, as the engine's addresses have 32 bits": (
                self.bus_address + size <= 1 << 32
            ),
            f"registers and offset must be multiples of {WORD}": registers % WORD == offset % WORD == 0,
            "the memory overlaps the registers; change offset or size": (
                not one_file or offset >= registers + REGISTER_BYTES or offset + size <= registers
            ),
        }
        for message, holds in rules.items():
            if not holds:
                raise InputError(f"{self.name}: {message}")

    def _map(self, stack: ExitStack, file: int, offset: int, size: int, what: str) -> memoryview:
        within = offset % mmap.PAGESIZE
        try:
            mapping = stack.enter_context(mmap.mmap(file, within + size, offset=offset - within))
        except (OSError, ValueError, OverflowError) as error:
            raise InputError(f"{self.name}: cannot map {size} bytes of {what} at {offset}: {error}") from None
        return stack.enter_context(memoryview(mapping)[within:])

    def read_registers(self, offset: int, count: int) -> list[int]:
        # One by one, as a block copy could use accesses that are wider than the bus.
        return [self._registers[offset // WORD + index] for index in range(count)]

    def write_register(self, offset: int, value: int) -> None:
        if offset != REGISTERS["control"].offset:
            self._registers[offset // WORD] = value
            return
        # A read cannot pass the writes before it. The first one brings the data home before the start, and
        # the second the start before the status is trusted. `control` reads as 0.
        self.read_words(0, WORD)
        self._registers[offset // WORD] = value
        deadline = time.monotonic() + SILENCE_SECONDS
        while found := self._registers[offset // WORD]:
            if time.monotonic() > deadline:
                raise DeviceError(
                    f"{self.name}: the board has gone: its control register reads 0x{found:08X}"
                )
            time.sleep(0.001)

    def read_words(self, address: int, size: int) -> bytes:
        copy = np.empty(size // WORD, "<u4")
        _copy(copy, np.frombuffer(self._memory, "<u4", size // WORD, address))
        # A PCIe device that has gone reads as all ones, which could pass for data.
        if self.read_register(REGISTERS["status"].offset) == 0xFFFFFFFF:
            raise DeviceError(f"{self.name}: the board has gone: it reads as all ones")
        return copy.tobytes()

    def write_words(self, address: int, data: bytes) -> None:
        _copy(np.frombuffer(self._memory, "<u4", len(data) // WORD, address), words(data))

    def close(self) -> None:
        self._resources.close()


def _copy(target: np.ndarray, source: np.ndarray) -> None:
    """Not by memcpy, whose unaligned accesses fault in the device memory of Arm processors."""
    np.positive(source, out=target)


def mapped_engine(argument: str, engine: str | Path | EngineConfig | None = None) -> EngineDevice:
    """The backend `mmap:PATH,address=N[,memory=PATH][,offset=N][,size=N][,registers=N]`."""
    path, settings = parse_link("mmap", argument, ["address", "memory", "offset", "size", "registers"])
    memory = settings.pop("memory", None)
    numbers = {key: whole_number("mmap", key, text) for key, text in settings.items()}
    if "address" not in numbers:
        # A guess would let the engine write over memory that is not its own.
        raise InputError(
            f"mmap:{path}: needs the physical address at which the engine sees its memory, "
            f"as in mmap:{path},address=0x10000000"
        )
    return EngineDevice(MappedLink(path, memory=memory, **numbers), engine)
