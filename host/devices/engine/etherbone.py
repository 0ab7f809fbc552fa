"""The link to a LiteX system over Etherbone, which carries bus accesses in UDP packets."""

from __future__ import annotations

import itertools
import secrets
import socket
import struct
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from accel.engine.config import EngineConfig
from accel.engine.registers import IDENTITY, REGISTERS, Action
from accel.errors import DeviceError, InputError
from accel.files import cache_folder
from accel.hdl.boards.litex.protocol import (
    BUFFER_WORDS,
    HEADER_WORDS,
    MAGIC,
    RECORD_WORDS,
    REGISTERS_ADDRESS,
    SYSTEM_ADDRESS,
    UDP_PORT,
    Dram,
    System,
)
from accel.host.devices.engine.driver import EngineDevice
from accel.host.devices.engine.polled import (
    SILENCE_SECONDS,
    WORD,
    PolledLink,
    parse_link,
    whole_number,
    words,
)

WINDOW = (BUFFER_WORDS - 1) // (HEADER_WORDS + RECORD_WORDS)
"""Packets under way at once: as many of the longest as the board can hold."""
WRITE_WORDS, READ_WORDS = RECORD_WORDS - 3, RECORD_WORDS - 2
"""A record also holds its tag and the read of `System.OWNER`, and a write holds its address."""

SHORTEST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.01, 0.5
CALIBRATION_SECONDS = 60.0

_OWNER = SYSTEM_ADDRESS + WORD * System.OWNER
_HEADER = struct.Struct(">HBB4xxBBB")
_VERSION_1, _WORDS_OF_32_BITS, _ALL_BYTES = 0x10, 0x44, 0x0F


def packet(address: int = 0, written: bytes = b"", tag: int = 0, reads: Sequence[int] = ()) -> bytes:
    """One record: words to write from `address` on, then addresses to read. The reply begins with `tag`."""
    header = _HEADER.pack(MAGIC, _VERSION_1, _WORDS_OF_32_BITS, _ALL_BYTES, len(written) // WORD, len(reads))
    writing = struct.pack(">I", address) + words(written).byteswap().tobytes() if written else b""
    reading = np.array([tag, *reads], ">u4").tobytes() if reads else b""
    return header + writing + reading


class EtherboneLink(PolledLink):
    """Sends a request again when it or its reply is lost, and counts those in `retries`.

    Every request ends by reading `System.OWNER`. That acknowledges a write, and shows a reset at once.
    """

    def __init__(self, host: str, port: int = UDP_PORT) -> None:
        self.name, self.retries = f"litex:{host}", 0
        self._tags = (number % (1 << 32) for number in itertools.count(secrets.randbits(32)))
        self._owner, self._wait = 1 + secrets.randbits(31), SHORTEST_WAIT_SECONDS
        with ExitStack() as stack:
            self._socket = stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
            try:
                self._socket.connect((host, port))
            except (OSError, TypeError, UnicodeError) as error:
                raise InputError(f"{self.name}: cannot reach that host: {error}") from None
            stack.enter_context(self._claim())
            # Nothing is written to a board that has no engine.
            identity = REGISTERS_ADDRESS + REGISTERS["identity"].offset
            if words(self._exchange([(0, b"", [identity])], checked=False))[0] != IDENTITY:
                raise DeviceError(f"{self.name}: no engine answers here; load what `accel build` makes")
            self._write(_OWNER, self._owner.to_bytes(WORD, "little"))
            system = self._calibrated()
            self.bus_address, self.memory_bytes = system[System.MEMORY_ADDRESS], system[System.MEMORY_BYTES]
            self._resources = stack.pop_all()

    @contextmanager
    def _claim(self) -> Iterator[None]:
        from filelock import FileLock, Timeout

        name = "{}-{}.lock".format(*self._socket.getpeername())
        lock = FileLock(cache_folder("boards") / name, timeout=0, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"{self.name}: another program is using the board") from None
        try:
            yield
        finally:
            lock.release()

    def _calibrated(self) -> list[int]:
        """The words of `System`, once the BIOS has finished with the DRAM."""
        deadline = time.monotonic() + CALIBRATION_SECONDS
        while True:
            system = words(self._read(SYSTEM_ADDRESS, WORD * len(System))).tolist()
            if system[System.DRAM] & Dram.FAILED:
                raise DeviceError(
                    f"{self.name}: the DRAM has failed its test; see the board's serial console"
                )
            if system[System.DRAM] & Dram.DONE:
                return system
            if time.monotonic() > deadline:
                raise DeviceError(f"{self.name}: time-out: the BIOS has not calibrated the DRAM")
            time.sleep(SHORTEST_WAIT_SECONDS)

    def read_registers(self, offset: int, count: int) -> list[int]:
        return words(self._read(REGISTERS_ADDRESS + offset, WORD * count)).tolist()

    def write_register(self, offset: int, value: int) -> None:
        address, word = REGISTERS_ADDRESS + offset, value.to_bytes(WORD, "little")
        if offset != REGISTERS["control"].offset or not value & Action.START:
            return self._write(address, word)
        # A start must not be repeated blindly. With `done` cleared, the status shows whether it arrived.
        self.write_register(offset, int(Action.ACKNOWLEDGE))
        deadline = time.monotonic() + SILENCE_SECONDS
        while time.monotonic() < deadline:
            with self._connected():
                self._socket.send(packet(address, word))
            if self.read_register(REGISTERS["status"].offset):
                return None
            self.retries += 1
        raise DeviceError(f"{self.name}: time-out: the engine does not start")

    def read_words(self, address: int, size: int) -> bytes:
        return self._read(self.bus_address + address, size)

    def write_words(self, address: int, data: bytes) -> None:
        self._write(self.bus_address + address, data)

    def _read(self, address: int, size: int) -> bytes:
        addresses = range(address, address + size, WORD)
        starts = range(0, len(addresses), READ_WORDS)
        return self._exchange([(0, b"", addresses[at : at + READ_WORDS]) for at in starts])

    def _write(self, address: int, data: bytes) -> None:
        step = WORD * WRITE_WORDS
        self._exchange([(address + at, data[at : at + step], ()) for at in range(0, len(data), step)])

    def _exchange(
        self, requests: Sequence[tuple[int, bytes, Sequence[int]]], *, checked: bool = True
    ) -> bytes:
        """A request is an address, what to write there and what to read. Returns all that was read."""
        places = {next(self._tags): place for place in range(len(requests))}
        unsent, in_flight, results = deque(places), list[int](), [b""] * len(requests)
        answered = time.monotonic()
        with self._connected():
            while unsent or in_flight:
                while unsent and len(in_flight) < WINDOW:
                    in_flight.append(tag := unsent.popleft())
                    address, written, reads = requests[places[tag]]
                    self._socket.send(packet(address, written, tag, [*reads, _OWNER]))
                if reply := self._reply({tag: len(requests[places[tag]][2]) + 1 for tag in in_flight}):
                    tag, values = reply
                    if checked and values[-1] != self._owner:
                        raise DeviceError(
                            f"{self.name}: reset: the board was reset, or another host has taken it"
                        )
                    results[places[tag]] = values[:-1].astype("<u4").tobytes()
                    # The board answers in order, so the requests that this one overtook are lost.
                    place = in_flight.index(tag)
                    lost, in_flight, answered = in_flight[:place], in_flight[place + 1 :], time.monotonic()
                elif time.monotonic() - answered > SILENCE_SECONDS:
                    raise DeviceError(
                        f"{self.name}: time-out: the board does not answer; check that it is programmed, "
                        "and that this machine has an address on its network"
                    )
                else:
                    # The newest request's reply will show what became of the others.
                    lost = [in_flight.pop()]
                self.retries += len(lost)
                unsent.extendleft(reversed(lost))
        return b"".join(results)

    def _reply(self, counts: dict[int, int]) -> tuple[int, np.ndarray] | None:
        """The tag and the words of the next reply that has its count of them, or None if it is overdue."""
        started = time.monotonic()
        while (left := started + self._wait - time.monotonic()) > 0:
            self._socket.settimeout(left)
            try:
                reply = self._socket.recv(2 * WORD * RECORD_WORDS)
            except TimeoutError:
                break
            found = np.frombuffer(reply, ">u4", len(reply) // WORD)
            if len(found) > HEADER_WORDS and found[0] >> 16 == MAGIC:
                tag, values = int(found[HEADER_WORDS]), found[HEADER_WORDS + 1 :]
                if counts.get(tag) == len(values):
                    # The wait for a reply follows twice the slowest of the recent ones.
                    self._wait = max(
                        SHORTEST_WAIT_SECONDS, 0.9 * self._wait, 2 * (time.monotonic() - started)
                    )
                    return tag, values
        self._wait = min(2 * self._wait, LONGEST_WAIT_SECONDS)
        return None

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DeviceError(f"{self.name}: the board has gone, or is not there: {error}") from None

    def close(self) -> None:
        self._resources.close()


def litex_engine(argument: str, engine: str | Path | EngineConfig | None = None) -> EngineDevice:
    """The backend `litex:HOST[,port=N]`."""
    host, settings = parse_link("litex", argument, ["port"], "HOST")
    if not 0 < (port := whole_number("litex", "port", settings.get("port", str(UDP_PORT)))) < 1 << 16:
        raise InputError(f"litex: port must be from 1 to 65535, not {port}")
    return EngineDevice(EtherboneLink(host, port), engine)
