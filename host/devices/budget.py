"""Keeping the process within a budget of memory, however large the pictures are."""

from __future__ import annotations

from accel.host.devices.base import Device
from accel.host.devices.session import Session
from accel.ir.program import Program

BUDGET = 5 << 29
"""Bytes for a program that runs whole, with the caller's copies of its ports: 2.5 GiB. That leaves room under
4 GiB for the interpreter, the decoders and the pictures that are written."""

STRIP_BYTES = 512 << 20
"""For one strip's buffers. The rest of the budget is for the tensors that the host keeps whole."""


def load_within_budget(device: Device, program: Program) -> Session:
    """As `device.load`, but in strips if the program would take over `BUDGET` of the host's memory."""
    room = BUDGET - sum(port.buffer.nbytes for port in program.ports.values())
    # A graphics card's buffers take none of the host's memory, and it streams what it cannot hold.
    if device.is_gpu or program.nbytes <= room:
        return device.load(program)
    from accel.host.devices.strips import StripSession
    from accel.partition.strips import peak_bytes

    return device.load(program) if peak_bytes(program) <= room else StripSession(program, device, STRIP_BYTES)
