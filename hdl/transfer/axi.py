"""AXI4 and AXI4-Lite signals, as a manager sees them."""

from __future__ import annotations

from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from accel.engine.registers import ADDRESS_BITS, BASE_ALIGNMENT

PAGE_BITS = BASE_ALIGNMENT.bit_length() - 1
"""No burst may cross a 4 KiB boundary."""

INCREMENTING = 0b01
NORMAL_BUFFERABLE = 0b0011


def _channels(address_bits: int, data_bits: int) -> dict[str, wiring.Member]:
    members = {
        "wdata": Out(data_bits),
        "wstrb": Out(data_bits // 8),
        "bresp": In(2),
        "rdata": In(data_bits),
        "rresp": In(2),
    }
    for channel in ("aw", "ar"):
        members |= {f"{channel}addr": Out(address_bits), f"{channel}prot": Out(3)}
    for channel in ("aw", "w", "ar"):
        members |= {f"{channel}valid": Out(1), f"{channel}ready": In(1)}
    for channel in ("b", "r"):
        members |= {f"{channel}valid": In(1), f"{channel}ready": Out(1)}
    return members


def lite_signature(address_bits: int = ADDRESS_BITS) -> wiring.Signature:
    return wiring.Signature(_channels(address_bits, 32))


def full_signature(data_bits: int) -> wiring.Signature:
    members = _channels(32, data_bits) | {"wlast": Out(1), "rlast": In(1), "bid": In(1), "rid": In(1)}
    for channel in ("aw", "ar"):
        members |= {
            f"{channel}id": Out(1),
            f"{channel}len": Out(8),
            f"{channel}size": Out(3, init=(data_bits // 8).bit_length() - 1),
            f"{channel}burst": Out(2, init=INCREMENTING),
            f"{channel}lock": Out(1),
            f"{channel}cache": Out(4, init=NORMAL_BUFFERABLE),
        }
    return wiring.Signature(members)
