"""The innermost loop of a product: a tile of sums that stays in registers."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from accel.opencl.source import Code
from accel.opencl.values import LANES

Instruction = Literal["shorts", "signed_rows", "unsigned_rows"]
_DOT = {
    "shorts": "dot_shorts({sum}, {column}, {row})",
    "signed_rows": "dot_bytes({sum}, {column}, {row})",
    "unsigned_rows": "dot_bytes({sum}, {row}, {column})",
}

ROOM = (1 << 31) - (1 << 16)
"""The magnitude that products may add to a sum between carries."""


@dataclass(frozen=True)
class Tile:
    """`rows` by `vectors` vectors of sums, which the instructions keep in 32 bits.

    A `wide` sum is `upper * 2**16 + lower`, and the tile adds `2**scale` times its products to it. Every
    `period` words it carries into `upper`, and goes on with what is left. A narrow sum is `lower` alone,
    which the tile overwrites unless it `adds`. With `excess`, a row's sums start from minus its entry there.
    """

    rows: int
    vectors: int
    instruction: Instruction
    wide: bool
    excess: bool
    adds: bool

    @property
    def name(self) -> str:
        options = [name for name in ("wide", "excess", "adds") if getattr(self, name)]
        return "_".join([f"tile_{self.rows}x{self.vectors}", self.instruction, *options])

    @property
    def cost(self) -> int:
        """The operations for one word. Loads, or the latency of a sum, limit a small tile."""
        return max(self.rows * self.vectors, self.rows + self.vectors, 8)

    def source(self) -> str:
        code = Code()
        sums = {
            f"sum{row}_{vector}": (self._excess(row, vector), f"{row} * b_pitch + {vector * LANES}")
            for row, vector in itertools.product(range(self.rows), range(self.vectors))
        }
        for name, (excess, _) in sums.items():
            code.line(f"int16 {name} = {f'-{excess}' if self.excess else 0};")
        if self.wide:
            with code.loop(0, "words", "period") as done:
                self._multiply(code, code.index(f"min(period, words - {done})"))
                for name, (_, place) in sums.items():
                    code.line(
                        f"ADD_TO(upper + {place}, {name} >> 16 - scale);", f"{name} &= 0xffff >> scale;"
                    )
        else:
            self._multiply(code, "words")
        for name, (_, place) in sums.items():
            write = "ADD_TO(" if self.adds else "STORE(int, "
            code.line(f"{write}lower + {place}, {name}{' << scale' if self.wide else ''});")
        return f"SHARED void {self.name}({self._parameters}) {{\n{code.text}\n}}\n"

    @property
    def _parameters(self) -> str:
        return (
            "__global const int *a, long a_pitch, __global const int *b, long b_pitch, long words, "
            "long period, int scale, __global const int *excess, __global int *lower, __global int *upper"
        )

    def _excess(self, row: int, vector: int) -> str:
        return f"excess[{row}]"

    def _multiply(self, code: Code, words: str) -> None:
        with code.loop(0, words):
            self._add_word(code, [f"a[{row}]" for row in range(self.rows)])
            code.line("a += a_pitch;")

    def _add_word(self, code: Code, rows: Sequence[str]) -> None:
        """Add the products of these words of the rows with the next words of the columns."""
        columns = [code.let("int16", f"LOAD(int, b + {at * LANES})") for at in range(self.vectors)]
        for row, word in enumerate(rows):
            term = code.let("int16", word)
            for vector, column in enumerate(columns):
                total = f"sum{row}_{vector}"
                dot = _DOT[self.instruction].format(sum=total, column=column, row=term)
                code.line(f"{total} = {dot};")
        code.line("b += b_pitch;")


@dataclass(frozen=True)
class DirectTile(Tile):
    """Rows are terms of type `kind` from `a + starts[row]`, and each word of them has its own offset.

    With `excess`, it is the rows' bytes that move by 128, and each column has an entry.
    """

    kind: str

    @property
    def name(self) -> str:
        return f"{super().name}_{self.kind}"

    @property
    def _parameters(self) -> str:
        return (
            f"__global const {self.kind} *a, __global const int *starts, __global const int *offsets, "
            "__global const int *b, long b_pitch, long words, __global const int *excess, __global int *lower"
        )

    def _excess(self, row: int, vector: int) -> str:
        return f"LOAD(int, excess + {vector * LANES})"

    def _multiply(self, code: Code, words: str) -> None:
        pointer = f"__global const {self.kind} *"
        rows = [code.let(pointer, f"a + starts[{row}]", "row") for row in range(self.rows)]
        read = f"pair_of_{self.kind}" if self.instruction == "shorts" else "word_at"
        flip = " ^ (int)0x80808080" if self.excess else ""
        with code.loop(0, words) as word:
            offset = code.index(f"offsets[{word}]")
            self._add_word(code, [f"{read}({row} + {offset}){flip}" for row in rows])
