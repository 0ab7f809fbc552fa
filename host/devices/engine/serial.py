"""The link to a board over a serial port."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import secrets
import struct
import time
import zlib
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path

from accel.engine.config import EngineConfig
from accel.errors import DeviceError, InputError, UnavailableError
from accel.hdl.boards.link.protocol import DEFAULT_BAUD, END, ESCAPE, ESCAPED, FRAME_WORDS, HEADER, Flag
from accel.host.devices.engine.driver import EngineDevice
from accel.host.devices.engine.polled import (
    SILENCE_SECONDS,
    WORD,
    PolledLink,
    parse_link,
    whole_number,
    words,
)

WINDOW = 16
"""Requests under way at once: enough to keep the line busy through a USB adapter's latency."""

SHORTEST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.05, 0.5
FRAME_BYTES = WORD * FRAME_WORDS
SHORTEST_REQUEST = 64
TAGS = 1 << HEADER["tag"]

_HEADER = struct.Struct("<BBH")
_END = bytes([END])


def framed(content: bytes) -> bytes:
    content += zlib.crc32(content).to_bytes(WORD, "little")
    for plain, substitute in ESCAPED.items():
        content = content.replace(bytes([plain]), bytes([ESCAPE, substitute]))
    return _END + content + _END


def unframed(frame: bytes) -> bytes | None:
    """The content of what stood between two delimiters, unless it is damaged."""
    for plain, substitute in reversed(ESCAPED.items()):
        frame = frame.replace(bytes([ESCAPE, substitute]), bytes([plain]))
    content, checksum = frame[:-WORD], int.from_bytes(frame[-WORD:], "little")
    return content if len(content) >= _HEADER.size and zlib.crc32(content) == checksum else None


@dataclass
class _Request:
    """One request, and the part of a transfer that it moves."""

    start: int
    size: int
    tag: int
    overdue: bool = False


class SerialLink(PolledLink):
    """Sends a request again when it or its reply is lost or damaged, and counts those in `retries`.

    A long request is sent again as two halves, so that it gets through a noisy line.
    """

    def __init__(self, port: str, baud: int = DEFAULT_BAUD) -> None:
        try:
            import serial
        except ImportError:
            raise UnavailableError.lacking("pyserial", "fpga") from None
        self.name, self.baud, self.retries = f"serial:{port}", baud, 0
        # A byte is ten bits on the line, and escapes can double a frame.
        self._frame_seconds = 2 * FRAME_BYTES * 10 / baud
        self._timeout = SILENCE_SECONDS + 2 * self._frame_seconds
        self._tags = (number % TAGS for number in itertools.count(secrets.randbelow(TAGS)))
        self._wait = SHORTEST_WAIT_SECONDS
        self._unread, self._heard = b"", False
        try:
            self._port = serial.Serial(
                port, baud, timeout=SHORTEST_WAIT_SECONDS, write_timeout=self._timeout, exclusive=True
            )
        except (OSError, ValueError, OverflowError) as error:
            raise InputError(f"{self.name}: {_why_not_open(error)}") from None
        # A USB adapter otherwise holds back short replies. Not every port has the setting.
        with contextlib.suppress(ValueError, AttributeError, NotImplementedError):
            self._port.set_low_latency_mode(True)
        try:
            self._transfer(Flag.GREETED | Flag.REGISTERS, 0, bytes(WORD))
        except BaseException:
            self.close()
            raise

    def read_registers(self, offset: int, count: int) -> list[int]:
        return words(self._transfer(Flag.REGISTERS, offset, bytes(count * WORD))).tolist()

    def write_register(self, offset: int, value: int) -> None:
        self._transfer(Flag.REGISTERS | Flag.WRITE, offset, value.to_bytes(WORD, "little"))

    def read_words(self, address: int, size: int) -> bytes:
        return self._transfer(Flag(0), address, bytes(size))

    def write_words(self, address: int, data: bytes) -> None:
        self._transfer(Flag.WRITE, address, data)

    def _transfer(self, flags: Flag, address: int, data: bytes) -> bytes:
        """Write `data`, or return as many bytes read."""
        content, starts = bytearray(data), range(0, len(data), FRAME_BYTES)
        unsent = deque(_Request(at, min(FRAME_BYTES, len(data) - at), next(self._tags)) for at in starts)
        in_flight: list[_Request] = []
        answered, self._heard = time.monotonic(), False
        try:
            while unsent or in_flight:
                while unsent and len(in_flight) < WINDOW:
                    in_flight.append(request := unsent.popleft())
                    header = _HEADER.pack(flags, request.size // WORD - 1, request.tag)
                    written = (
                        data[request.start : request.start + request.size] if flags & Flag.WRITE else b""
                    )
                    self._port.write(
                        framed(header + (address + request.start).to_bytes(WORD, "little") + written)
                    )
                if reply := self._reply([request.tag for request in in_flight], answered + self._timeout):
                    # The board answers in order, so the requests that this one overtook are lost.
                    place, read = reply
                    lost, request, in_flight = in_flight[:place], in_flight[place], in_flight[place + 1 :]
                    content[request.start : request.start + len(read)] = read
                    answered, self._heard = time.monotonic(), False
                else:
                    # The newest request's reply will show what became of the others.
                    lost = [in_flight.pop()]
                self.retries += len(lost)
                for request in lost:
                    certain = reply or request.overdue
                    unsent.extendleft(self._halves(request) if certain else [replace(request, overdue=True)])
        except OSError as error:
            raise DeviceError(f"{self.name}: the board has gone: {error}") from None
        return bytes(content)

    def _halves(self, request: _Request) -> list[_Request]:
        if request.size <= SHORTEST_REQUEST:
            return [request]
        half = request.size // WORD // 2 * WORD
        parts = ((request.start, half), (request.start + half, request.size - half))
        return [_Request(start, size, next(self._tags)) for start, size in parts]

    def _reply(self, tags: list[int], deadline: float) -> tuple[int, bytes] | None:
        """The place in `tags` of the next reply, with its words, or None if it is overdue."""
        started = heard = time.monotonic()
        while True:
            if _END not in self._unread and (arrived := self._port.read(max(self._port.in_waiting, 1))):
                self._unread = self._unread[-4 * FRAME_BYTES :] + arrived
                self._heard, heard = True, time.monotonic()
            while _END in self._unread:
                frame, _, self._unread = self._unread.partition(_END)
                flags, _, tag = _HEADER.unpack_from(content := unframed(frame) or bytes(_HEADER.size))
                if flags & Flag.REPLY and tag in tags:
                    if not flags & Flag.GREETED:
                        raise DeviceError(f"{self.name}: reset: the board was reset, and has lost its memory")
                    # The wait for a reply follows twice the slowest of the recent ones.
                    self._wait = max(SHORTEST_WAIT_SECONDS, 0.8 * self._wait, 2 * (heard - started))
                    return tags.index(tag), content[_HEADER.size :]
            if time.monotonic() > deadline:
                raise DeviceError(f"{self.name}: time-out: {self._why_silent()}")
            if time.monotonic() - heard > min(self._wait, LONGEST_WAIT_SECONDS) + self._frame_seconds:
                self._wait = min(2 * self._wait, LONGEST_WAIT_SECONDS)
                return None

    def _why_silent(self) -> str:
        if self._heard:
            return (
                f"what arrives is damaged; check the cable, and that the board was built for {self.baud} baud"
            )
        return f"the board does not answer; check that it is powered, and programmed for {self.baud} baud"

    def close(self) -> None:
        self._port.close()


def _why_not_open(error: Exception) -> str:
    cures = {
        errno.ENOENT: "no such port; `python -m serial.tools.list_ports` lists them",
        errno.EACCES: "permission denied; on Linux, join the group that owns the port, usually dialout",
        errno.EWOULDBLOCK: "another program is using the port",
    }
    number = getattr(error, "errno", None)
    return cures.get(number, os.strerror(number)) if number else f"not a usable serial port: {error}"


def serial_engine(argument: str, engine: str | Path | EngineConfig | None = None) -> EngineDevice:
    """The backend `serial:PORT[,baud=N]`."""
    port, settings = parse_link("serial", argument, ["baud"])
    if not (baud := whole_number("serial", "baud", settings.get("baud", str(DEFAULT_BAUD)))):
        raise InputError("serial: baud must be more than 0")
    return EngineDevice(SerialLink(port, baud), engine)
