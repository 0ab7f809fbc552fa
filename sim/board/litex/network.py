"""Between a UDP port on the loopback interface and a simulated board's Ethernet frames.

A TAP device would do that too, but only for root.
"""

from __future__ import annotations

import contextlib
import select
import socket
import struct
import threading
import zlib
from collections.abc import Callable

from accel.hdl.boards.litex.protocol import UDP_PORT

LOOPBACK = "127.0.0.1"
BOARD_MAC, HOST_MAC = bytes.fromhex("10e2d5000000"), bytes.fromhex("020000000001")
HOST_IP = socket.inet_aton("192.0.2.1")
"""What the board takes the host for. It is kept for examples, and never leaves the simulation."""

PREAMBLE = b"\x55" * 7 + b"\xd5"
SHORTEST_FRAME, LONGEST_PAYLOAD = 60, 1472
IP, ARP, UDP, ARP_REPLY = 0x0800, 0x0806, 17, 2

_ETHERNET, _ARP = struct.Struct(">6s6sH"), struct.Struct(">6sH6s4s6s4s")
_IP, _UDP = struct.Struct(">BxH4xBBH4s4s"), struct.Struct(">HHH2x")


def _framed(kind: int, content: bytes) -> bytes:
    frame = (_ETHERNET.pack(BOARD_MAC, HOST_MAC, kind) + content).ljust(SHORTEST_FRAME, b"\0")
    return PREAMBLE + frame + zlib.crc32(frame).to_bytes(4, "little")


def _datagram(board_ip: bytes, port: int, payload: bytes) -> bytes:
    def header(checksum: int) -> bytes:
        return _IP.pack(0x45, _IP.size + _UDP.size + len(payload), 64, UDP, checksum, HOST_IP, board_ip)

    # A sum in ones' complement is a remainder by 0xFFFF.
    checksum = -int.from_bytes(header(0), "big") % 0xFFFF
    return _framed(IP, header(checksum) + _UDP.pack(port, UDP_PORT, _UDP.size + len(payload)) + payload)


class Network:
    """`port` stands for the board's Etherbone port, and `wire` is the simulator's end of the cable.

    Each frame, either way, goes through `cable`. That may damage it, or lose it by returning nothing.
    """

    def __init__(self, board_ip: str) -> None:
        self.cable: Callable[[bytes], bytes] = lambda frame: frame
        self._board_ip = socket.inet_aton(board_ip)
        self._near, self.wire = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._hosts = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._hosts.bind((LOOPBACK, 0))
        self.port = self._hosts.getsockname()[1]
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        """Until the last holder of `wire` closes it."""
        with self._near, self._hosts, contextlib.suppress(ConnectionError):
            while True:
                ready, _, _ = select.select([self._near, self._hosts], [], [])
                if self._hosts in ready:
                    payload, (_, port) = self._hosts.recvfrom(LONGEST_PAYLOAD)
                    self._to_board(_datagram(self._board_ip, port, payload))
                if self._near in ready:
                    if not (frame := self._near.recv(2 * LONGEST_PAYLOAD)):
                        return
                    self._from_board(self.cable(frame))

    def _to_board(self, frame: bytes) -> None:
        if frame := self.cable(frame):
            with contextlib.suppress(BlockingIOError):
                self._near.send(frame, socket.MSG_DONTWAIT)

    def _from_board(self, sent: bytes) -> None:
        frame, checksum = sent[len(PREAMBLE) : -4], int.from_bytes(sent[-4:], "little")
        if len(frame) < SHORTEST_FRAME or zlib.crc32(frame) != checksum:
            return
        kind, content = _ETHERNET.unpack_from(frame)[2], frame[_ETHERNET.size :]
        if kind == ARP:
            formats, _, mac, address, _, wanted = _ARP.unpack_from(content)
            self._to_board(_framed(ARP, _ARP.pack(formats, ARP_REPLY, HOST_MAC, wanted, mac, address)))
        elif kind == IP:
            _, port, length = _UDP.unpack_from(content, _IP.size)
            self._hosts.sendto(content[_IP.size + _UDP.size : _IP.size + length], (LOOPBACK, port))
