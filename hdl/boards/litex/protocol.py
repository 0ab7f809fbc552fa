"""Where a LiteX system shows the engine, and how much Etherbone it takes. Hardware and host share this."""

from __future__ import annotations

import enum

DEFAULT_IP, UDP_PORT = "192.168.1.50", 1234

REGISTERS_ADDRESS = 0xA000_0000
"""The engine's registers on the system's bus."""
SYSTEM_ADDRESS = 0xA000_1000
"""The words of `System`."""

MAGIC = 0x4E6F
HEADER_WORDS = 3
"""A packet's header has two words, and its one record's header a third."""
RECORD_WORDS = 256
"""The most that follows them: LiteEth holds a whole record before it acts, and can hold no more."""
BUFFER_WORDS = 2048
"""The board drops a packet that finds no room among this many waiting words."""


class System(enum.IntEnum):
    """What a host needs to know of the system, by word."""

    OWNER = 0
    """A host writes a number of its own here. If that changes, the board was reset or has another host."""
    DRAM = 1
    MEMORY_ADDRESS = 2
    MEMORY_BYTES = 3


class Dram(enum.IntFlag):
    """How the BIOS has fared in calibrating and testing the DRAM."""

    DONE = 1
    FAILED = 2
