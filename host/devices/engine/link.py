"""What the driver needs of its connection to an engine."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from accel.host.devices.session import Closing


class Link(Closing, ABC):
    """Registers, memory and waiting. Addresses count bytes from the start of the memory that the link has."""

    name: str
    bus_address = 0
    """Where the engine sees that memory."""
    memory_bytes: int | None = None
    """Its size, if that is less than the engine can address."""
    runs_alone = False
    """Whether the engine goes on while the host does something other than `wait`."""

    @abstractmethod
    def read_register(self, offset: int) -> int: ...

    @abstractmethod
    def write_register(self, offset: int, value: int) -> None: ...

    @abstractmethod
    def read_memory(self, address: int, size: int) -> bytes: ...

    @abstractmethod
    def write_memory(self, address: int, data: bytes) -> None: ...

    @abstractmethod
    def wait(self, cycles: int) -> bool:
        """Wait for the run to be done, for as long as `cycles` could take. Returns whether it is."""

    def kernel_log(self) -> np.ndarray | None:
        """The cycles by activity as each kernel of the last run ended, if this link can see them."""
        return None
