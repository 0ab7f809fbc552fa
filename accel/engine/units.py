"""A user's own unit: an Amaranth block that computes the reductions of the kernels that it takes.

The lanes *feed* it vectors from `X` and *collect* its results, which they then finish as they do the array's.
So it needs no port to memory, and its operands load while it works.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from accel.errors import InputError
from accel.ir.format import VALUE_BITS

if TYPE_CHECKING:
    import numpy as np

    from accel.ir.program import Kernel
    from accel.ir.view import View

FEED_QUEUE = 16
"""The vectors that may be on their way from `X` to a unit: enough that it is never starved."""

MOST_RESULTS = 4096


class Feed(NamedTuple):
    """Elements for a unit, which gets a vector of `lanes` at a time.

    Args:
        source: An array of 16-bit words, or the view of one of the kernel's operands. A view gives its
            elements along the axes on which it moves, in order. Each row of those starts a new vector, and
            the rest of its last one holds anything. An array's holds zeros.
        setting: A number that comes with each vector, to tell the unit what to do.
    """

    source: np.ndarray | View
    setting: int = 0


@dataclass(frozen=True, eq=False)
class CustomUnit:
    """A block of your own for the engine. The compiler uses it for each kernel that it takes and speeds up.

    Args:
        name: What schedules and messages call it, in one word.
        component: Makes the block for a count of lanes. Its ports are those that `ports` gives.
        takes: Whether it can compute a kernel's reduction, on an engine with that many lanes.
        feeds: What it must be given for a part of such a kernel, on that many lanes. It answers with the
            reduction for each of the part's elements, in order. Each row of those starts a new vector.
        results: The most that a part has. They wait in a queue until all its feeds are in.
        result_bits: Their width, with the sign. A kernel whose reduction may be wider is not offered.
        setting_bits: The width of a feed's setting.
        latency: Cycles from taking a part's last vector until its last result is on offer.
        cycles: How long it needs for a count of vectors with one setting. The default is one cycle each.

    Raises:
        InputError: If a number is out of range.
    """

    name: str
    component: Callable[[int], Any]
    takes: Callable[[Kernel, int], bool]
    feeds: Callable[[Kernel, int], Iterable[Feed]]
    _: KW_ONLY
    results: int = 256
    result_bits: int = 32
    setting_bits: int = 8
    latency: int = 1
    cycles: Callable[[int, int], int] | None = None

    def __post_init__(self) -> None:
        ranges = {
            "results": (1, MOST_RESULTS),
            "result_bits": (2, VALUE_BITS),
            "setting_bits": (0, VALUE_BITS - 1),
            "latency": (0, 1 << 16),
        }
        for name, (low, high) in ranges.items():
            value = getattr(self, name)
            if type(value) is not int or not low <= value <= high:
                raise InputError(
                    f"a unit's {name} must be a whole number from {low} to {high}, not {value!r}"
                )

    def __repr__(self) -> str:
        return f"<CustomUnit {self.name}>"

    def suits(self, kernel: Kernel, lanes: int) -> bool:
        """Ask `takes` about a kernel, if that has a reduction within `result_bits`.

        Args:
            kernel: A step of a program.
            lanes: The engine's count of lanes.

        Returns:
            Whether the unit can compute the reduction.
        """
        fits = kernel.reduction is not None and kernel.reduction.bits <= self.result_bits
        return fits and bool(self.takes(kernel, lanes))

    def busy_cycles(self, vectors: int, setting: int) -> int:
        """Ask `cycles`. No unit takes more than a vector a cycle.

        Args:
            vectors: How many it is fed.
            setting: The feed's setting.

        Returns:
            The cycles until it has taken them all.
        """
        return max(vectors, self.cycles(vectors, setting)) if self.cycles else vectors

    def result_vectors(self, lanes: int) -> int:
        """The room in its queue of results.

        Args:
            lanes: The engine's count of lanes.

        Returns:
            A count of vectors.
        """
        return max(self.results // lanes, 1)

    def ports(self, lanes: int) -> dict[str, Any]:
        """The signature of its block: two streams of `amaranth.lib.stream`.

        Args:
            lanes: The engine's count of lanes.

        Returns:
            `i` brings `data`, which is a signed 16-bit element for each lane, the feed's `setting`, and
            `last` with a feed's last vector. `o` takes a result for each lane.
        """
        from amaranth.hdl import signed
        from amaranth.lib import data, stream, wiring

        vector = {"data": data.ArrayLayout(signed(16), lanes), "setting": self.setting_bits, "last": 1}
        return {
            "i": wiring.In(stream.Signature(data.StructLayout(vector))),
            "o": wiring.Out(stream.Signature(data.ArrayLayout(signed(self.result_bits), lanes))),
        }

    def block(self, lanes: int) -> Any:
        """Make its block, and check the ports.

        Args:
            lanes: The engine's count of lanes.

        Returns:
            An Amaranth component.

        Raises:
            InputError: If the block's ports are not those of `ports`.
        """
        block = self.component(lanes)
        members = getattr(getattr(block, "signature", None), "members", {})
        for name, member in self.ports(lanes).items():
            if name not in members or members[name] != member:
                raise InputError(
                    f"the unit '{self.name}' needs a port `{name}` as `ports` gives it: {member}"
                )
        return block
