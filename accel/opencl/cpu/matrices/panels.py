"""Packing an operand into panels, in the order in which dot-product instructions take it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from accel.ir.placement import ceil_div, round_up
from accel.opencl.product import Operand
from accel.opencl.source import Code, c_type
from accel.opencl.values import LANES, LONGEST_SHUFFLE, Point, picked, strided_vector

Method = Literal["words", "terms", "transpose"]
"""How a vector of words is made: picked from whole words, joined from single terms, or by transposing."""

TRANSPOSE_COST = 110
"""The operations that transposing 16 x 16 words takes, with their loads and stores."""


@contextmanager
def segments(code: Code, operand: Operand, width: int, first: str, count: str) -> Iterator[tuple[str, str]]:
    """Loops over `count` lines from `first` in vectors, none of which crosses the end of a run.

    Yields a vector's place among the lines, and how many of its lanes are valid.
    """
    lane, valid = code.name("lane"), code.name("valid")
    whole = operand.run % LANES == width % LANES == 0
    code.line("#pragma unroll 1")
    with code.block(f"for (int {lane} = 0, {valid} = {LANES}; {lane} < {count}; {lane} += {valid})"):
        if not whole:
            code.line(f"{valid} = min((int){count} - {lane}, {LANES});")
            if operand.run < operand.lines:
                code.line(
                    f"{valid} = min((long){valid}, {operand.run} - ({first} + {lane}) % {operand.run});"
                )
        yield lane, str(LANES) if whole else valid


def segment_count(operand: Operand, width: int) -> float:
    """About how many vectors `segments` cuts all the lines into."""
    runs, panels = operand.lines // operand.run, ceil_div(operand.lines, width)
    cuts = panels / 2 if operand.run % LANES and runs > 1 else 0
    return max(runs * ceil_div(operand.run, LANES) + cuts, operand.lines / width * ceil_div(width, LANES))


@dataclass(frozen=True)
class Panels:
    """`width` lines of an operand and `words` words of `group` terms, after a header.

    `measure` says what the header holds. `flip` moves each byte by 128, between signed and unsigned.
    """

    operand: Operand
    width: int
    words: int
    group: int
    measure: Literal["norms", "excess"] | None = None
    flip: bool = False

    @property
    def header(self) -> int:
        return round_up(self.width, LANES) if self.measure else 0

    @property
    def size(self) -> int:
        """In words, with room for a whole vector at the end of a whole short block."""
        return self.header + round_up(self.width * round_up(self.words, 4) + LANES, LANES)

    @property
    def count(self) -> int:
        return ceil_div(self.operand.lines, self.width)

    def largest_share(self, blocks: int) -> float:
        """Of the lines, in any of so many blocks of whole panels. The last panel may be nearly empty."""
        lines = self.operand.lines
        others = ceil_div((blocks - 1) * self.count // blocks, max(blocks - 1, 1))
        last = lines - (blocks - 1) * self.count // blocks * self.width
        return max(others * self.width, last) / lines

    def _costs(self) -> dict[Method, float]:
        """The operations for a vector of words, by each method that applies."""
        stride = abs(self.operand.stride)
        load = max(2 * stride - 1, 1) if stride <= LONGEST_SHUFFLE else 2 * LANES
        costs: dict[Method, float] = {"terms": self.group * (load + 1.5)}
        if self.operand.has_adjacent(self.group):
            run = ceil_div(self.operand.terms[-1][0], self.group)
            costs["transpose"] = TRANSPOSE_COST * ceil_div(run, LANES) / run
            if stride % self.group == 0 and 0 < self.operand.stride <= self.group * LONGEST_SHUFFLE:
                costs["words"] = 2 * stride / self.group
        return costs

    @cached_property
    def cost(self) -> float:
        """The operations that packing every term of every line takes."""
        each = min(self._costs().values()) + (2 if self.measure else 0)
        return segment_count(self.operand, self.width) * (
            ceil_div(self.operand.depth, self.group) * each + 10
        )

    def pack(self, code: Code, panel: str, indices: Sequence[str], line: str, word: str, words: str) -> None:
        """Fill `panel` with the lines from `line` and the `words` words from `word`."""
        operand, costs = self.operand, self._costs()
        method = min(costs, key=costs.__getitem__)
        code.overread.add(operand.view.buffer)
        body = code.let("__global int *", f"{panel} + {self.header}", "body")
        lines = code.let("int", f"min({operand.lines} - {line}, {self.width}L)", "lines")
        with segments(code, operand, self.width, line, lines) as (lane, valid):
            address = Point(code, operand.place(code, indices, f"{line} + {lane}")).address(operand.view)
            source = code.let(f"__global const {c_type(operand.view.buffer)} *", address, "source")
            if method == "transpose":
                self._transpose(code, f"{body} + {lane}", source, valid, word, words)
            else:
                with code.loop(0, words, unroll=2) as at:
                    read = self._from_words if method == "words" else self._from_terms
                    vector = read(code, source, valid, code.index(f"({word} + {at}) * {self.group}"))
                    target = f"{body} + {lane} + {at} * {self.width}"
                    code.line(f"store_words({target}, {vector} ^ {self._flip}, {valid});")
        if spare := operand.depth % self.group:
            with code.block(f"if ({word} + {words} == {ceil_div(operand.depth, self.group)})"):
                mask = (1 << spare * 32 // self.group) - 1
                code.line(f"keep_bits({body} + ({words} - 1) * {self.width}, {lines}, {mask});")
        if self.measure:
            signed = f", {int(operand.view.buffer.low < 0)}" if self.measure == "excess" else ""
            code.line(f"measure_{self.measure}({panel}, {body}, {self.width}, {lines}, {words}{signed});")

    @property
    def _flip(self) -> str:
        return "(int)0x80808080" if self.flip else "0"

    @property
    def _kind(self) -> str:
        return f"{c_type(self.operand.view.buffer)}{self.group}"

    def _from_terms(self, code: Code, source: str, valid: str, term: str) -> str:
        bits, parts = 32 // self.group, []
        for position in range(self.group):
            address = f"{source} + {self.operand.term_offset(code, f'{term} + {position}')}"
            terms = strided_vector(
                code, c_type(self.operand.view.buffer), address, self.operand.stride, valid
            )
            parts.append(f"(convert_int16({terms}) & {(1 << bits) - 1}) << {position * bits}")
        return code.let("int16", " | ".join(parts))

    def _from_words(self, code: Code, source: str, valid: str, term: str) -> str:
        stride, offset = self.operand.stride // self.group, self.operand.term_offset(code, term)
        parts = [
            code.let("int16", f"words_{self._kind}({source} + {offset} + {part * LANES * self.group})")
            for part in range(stride)
        ]
        return code.let("int16", picked("int", parts, range(0, LANES * stride, stride)))

    def _transpose(self, code: Code, target: str, source: str, valid: str, word: str, words: str) -> None:
        run = ceil_div(self.operand.terms[-1][0], self.group)
        at, count = code.name("at"), code.name("count")
        code.line("#pragma unroll 1")
        with code.block(f"for (long {at} = 0, {count}; {at} < {words}; {at} += {count})"):
            offset = self.operand.term_offset(code, f"({word} + {at}) * {self.group}")
            code.line(
                f"{count} = min({words} - {at}, {run} - ({word} + {at}) % {run});",
                f"transpose_{self._kind}({target} + {at} * {self.width}, {self.width}, {source} + {offset}, "
                f"{self.operand.stride}, {valid}, {count}, {self._flip});",
            )
