"""Staging an operand in local memory as planes of bytes: one for 8 bits, a low and a high one for 16."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from accel.ir.placement import ceil_div
from accel.opencl.gpu.elements import is_aligned
from accel.opencl.memory import OVERREAD
from accel.opencl.product import Operand
from accel.opencl.source import Code, c_type
from accel.opencl.values import Point

STAGE = 64
"""The terms of each line that local memory holds at once."""
CHUNK = 16
"""The bytes of a line that lie together in local memory."""


@dataclass(frozen=True)
class Planes:
    """`width` lines of an operand. A thread moves packets of `packet_lines` lines by `packet_terms` terms.

    Terms past the end are zero if `masked`, and anything otherwise: one operand's zeros are enough.
    """

    operand: Operand
    width: int
    threads: int
    masked: bool

    @cached_property
    def signs(self) -> tuple[str, ...]:
        """The type of each plane's bytes, the least significant first."""
        return {"char": ("s8",), "uchar": ("u8",), "short": ("u8", "s8")}[self.kind]

    @cached_property
    def kind(self) -> str:
        return c_type(self.operand.view.buffer)

    @property
    def plane_bytes(self) -> int:
        return self.width * STAGE

    @cached_property
    def bytes(self) -> int:
        return len(self.signs) * self.plane_bytes

    @cached_property
    def vector_terms(self) -> int:
        """How many terms one aligned load brings."""
        operand, view = self.operand, self.operand.view
        extent, stride = operand.terms[-1]
        steps = [
            view.offset,
            extent,
            *view.strides[: operand.rank],
            *(step for _, step in operand.terms[:-1]),
        ]
        choices = (16 // len(self.signs), 4) if view.dynamic else (16 // len(self.signs), 4, 2)
        counts = [count for count in choices if all(step % count == 0 for step in steps)]
        return counts[0] if counts and stride == 1 else 1

    @cached_property
    def packet_lines(self) -> int:
        operand = self.operand
        whole = operand.run % 4 == 0 and is_aligned(operand.view, operand.axes[-1], 4)
        return 4 if whole and self.vector_terms == 1 else 1

    @property
    def is_gathered(self) -> bool:
        """Whether each load brings only a term or two of one line."""
        return self.vector_terms < 4 and self.packet_lines == 1

    @cached_property
    def along_terms(self) -> bool:
        """Whether neighbouring threads take neighbouring terms, and not neighbouring lines."""
        return self.vector_terms >= 4 or abs(self.operand.terms[-1][1]) * 8 < abs(self.operand.stride)

    @cached_property
    def packet_terms(self) -> int:
        if self.along_terms:
            return max(self.vector_terms, 4)
        is_narrow = self.packet_lines == 4 and len(self.operand.terms) == 1 and 4 * self.width <= self.threads
        return 4 if is_narrow else CHUNK

    @cached_property
    def may_overread(self) -> bool:
        """Whether the lines past the last lie in the session's memory, so that addresses need no limit."""
        operand = self.operand
        reach = -operand.lines % self.width * operand.stride * len(self.signs)
        return len(operand.axes) == 1 and 0 <= reach <= OVERREAD

    @cached_property
    def packets(self) -> int:
        return self.width // self.packet_lines * (STAGE // self.packet_terms)

    @property
    def rounds(self) -> int:
        return ceil_div(self.packets, self.threads)

    @property
    def loads(self) -> int:
        """Those of one packet."""
        return self.packet_terms // self.vector_terms

    @property
    def words(self) -> int:
        """Those of one packet in one plane."""
        return self.packet_lines * self.packet_terms // 4

    @cached_property
    def registers(self) -> int:
        pointers = 0 if self.along_terms and self.may_overread else 3
        return self.rounds * (pointers + (self.loads if self.is_gathered else self.words * len(self.signs)))

    @cached_property
    def operations(self) -> float:
        """Those of all threads for one stage."""
        shuffles = 0 if self.vector_terms >= 4 and len(self.signs) == 1 else 3 * self.words * len(self.signs)
        return self.packets * (4 * self.loads + shuffles + 4)


@dataclass
class _Packet:
    """What a thread moves in one round: from `source`, through registers, to `targets` in each plane."""

    active: str
    source: str
    term: str
    targets: list[str]
    registers: list[str]


def chunk_offset(line: str, step: int, chunk: str) -> str:
    """That of a chunk of the line `step` further. The shuffle repeats, so compilers can share the work."""
    return f"chunk_offset({line} + {step % 32}, {chunk}) + {(step - step % 32) * STAGE}"


class Stager:
    """Writes the code that fetches a stage into registers, and later puts it in local memory.

    Only a stage that is `partial` pays for the checks against the end of the sum.
    """

    def __init__(self, code: Code, planes: Planes, indices: Sequence[str], first_line: str) -> None:
        self.code, self.planes, self.indices, self.first_line = code, planes, indices, first_line
        self.count = max(planes.vector_terms, planes.packet_lines)
        words = self.count * len(planes.signs) // 4
        self.register_type = f"uint{words}" if words > 1 else "uint"
        self.packets = [self._packet(turn) for turn in range(planes.rounds)]

    def _packet(self, turn: int) -> _Packet:
        indices, first_line = self.indices, self.first_line
        code, planes, operand = self.code, self.planes, self.planes.operand
        number, further = f"(thread + {turn * planes.threads})", 0
        across, down = STAGE // planes.packet_terms, planes.width // planes.packet_lines
        line, term = f"{number} % {down}", f"{number} / {down}"
        if planes.along_terms:
            line, term = f"thread / {across}", f"thread % {across}"
            further = turn * planes.threads // across * planes.packet_lines
        line = code.let("int", f"{line} * {planes.packet_lines}", "line")
        term = code.let("int", f"{term} * {planes.packet_terms}", "term")
        if planes.may_overread:
            address = Point(code, operand.place(code, indices, f"{first_line} + {line}")).address(
                operand.view
            )
            address += f" + {further * operand.stride}"
        else:
            last = f"({code.index_type}){operand.lines - planes.packet_lines}"
            place = operand.place(code, indices, f"min({first_line} + {line} + {further}, {last})")
            address = Point(code, place).address(operand.view)
        targets = [
            code.let("int", f"{chunk_offset(line, further + step, f'{term} / {CHUNK}')} + {term} % {CHUNK}")
            for step in range(planes.packet_lines)
        ]
        return _Packet(
            f"{number} < {planes.packets}" if (turn + 1) * planes.threads > planes.packets else "1",
            code.let(f"__global const {planes.kind} *", address, "source"),
            term,
            targets,
            [code.let(self.register_type, 0, "fetched") for _ in range(planes.loads)],
        )

    def prefetch(self, start: str) -> None:
        """Call a stage into the cache, with one request for each 64 bytes that are contiguous."""
        code, planes, operand = self.code, self.planes, self.planes.operand
        if len(operand.terms) > 1 or planes.is_gathered:
            return
        run = STAGE // len(planes.signs)
        extents = (planes.width, STAGE // run) if planes.along_terms else (ceil_div(planes.width, run), STAGE)
        with code.loop("thread", math.prod(extents), planes.threads) as number:
            line, term = code.unravel(number, extents)
            line, term = (line, f"{term} * {run}") if planes.along_terms else (f"{line} * {run}", term)
            line = f"min({self.first_line} + {line}, ({code.index_type}){operand.lines - 1})"
            address = Point(code, operand.place(code, self.indices, line)).address(operand.view)
            offset = operand.term_offset(code, f"{start} + {term}", may_overrun=False)
            code.line(f"prefetch_line({address} + {offset});")

    def fetch(self, start: int | str) -> None:
        """`start` is the first term, or a C expression for that of a whole stage."""
        code, view = self.code, self.planes.operand.view
        if self.count == 1 or not view.dynamic:
            self._fetch(start, aligned=True)
            return
        # An offset from memory is the same for every thread.
        offset = Point(code, []).load(view.dynamic)
        for aligned, header in ((True, f"if ({offset.text} % {self.count} == 0)"), (False, "else")):
            with code.block(header):
                self._fetch(start, aligned=aligned)

    def _fetch(self, start: int | str, *, aligned: bool) -> None:
        code, size = self.code, self.count * len(self.planes.signs)
        kind = {1: "uchar", 2: "ushort"}.get(size, self.register_type)
        form = f"*(__global const {kind} *)({{}})" if aligned else f"as_{kind}(vload{self.count}(0, {{}}))"
        for packet in self.packets:
            for condition, offsets in self._offsets(start, packet.term):
                with code.block(f"if ({packet.active} && {condition})"):
                    for register, offset in zip(packet.registers, offsets):
                        code.line(f"{register} = {form.format(f'{packet.source} + {offset}')};")

    def _offsets(self, start: int | str, first: str) -> Iterator[tuple[str, Sequence[int | str]]]:
        """The offsets of a packet's loads, each set under the condition on which it holds."""
        code, planes, operand = self.code, self.planes, self.planes.operand
        step = planes.vector_terms
        is_window = step < 4 and len(operand.terms) > 1
        if is_window and isinstance(start, int) and not planes.along_terms:
            for at in range(start, min(start + STAGE, operand.depth), CHUNK):
                yield f"{first} == {at - start}", operand.offsets[at : at + CHUNK : step].tolist()
            return
        partial = isinstance(start, int) and start + STAGE > operand.depth
        overruns = partial and operand.depth % planes.packet_terms > 0
        term, loaded = code.index(f"{start} + {first}"), range(0, planes.packet_terms, step)
        if is_window:
            kind = "uint4" if operand.offsets.min() >= 0 else "int4"
            places = (operand.term_offset(code, f"{term} + {at}") for at in range(0, planes.packet_terms, 4))
            fours = [code.let(kind, f"*(__global {kind} *)&{place}") for place in places]
            offsets = [f"{fours[at // 4]}.s{at % 4}" for at in loaded]
        else:
            offsets = [operand.term_offset(code, f"{term} + {at}", may_overrun=overruns) for at in loaded]
        if overruns:
            # The last term stands in for those beyond it, and may be the second of a pair.
            offsets = [f"({offset} & -{step})" for offset in offsets]
        yield f"{term} < {operand.depth}" if partial else "1", offsets

    def hold(self) -> None:
        """Keep the compiler from delaying the loads until their use."""
        first = ".s0" * (self.register_type != "uint")
        self.code.line(*(f"HOLD({name}{first});" for packet in self.packets for name in packet.registers))

    def put(self, start: str, partial: bool, local: str) -> None:
        code, planes, depth = self.code, self.planes, self.planes.operand.depth
        for packet in self.packets:
            with code.block(f"if ({packet.active})"):
                for plane in range(len(planes.signs)):
                    for target, words in zip(packet.targets, self._words(packet.registers, plane)):
                        if planes.masked and partial:
                            left = f"{depth} - {start} - {packet.term}"
                            words = [
                                f"{word} & first_bytes({left} - {4 * at})" for at, word in enumerate(words)
                            ]
                        kind = f"uint{len(words)}" if len(words) > 1 else "uint"
                        address = f"{local} + {plane * planes.plane_bytes} + {target}"
                        code.line(f"*(__local {kind} *)({address}) = ({kind})({', '.join(words)});")

    def _words(self, registers: list[str], plane: int) -> list[list[str]]:
        """For each line of a packet, its words in one plane."""

        def pick(first: str, second: str, choice: int) -> str:
            return self.code.let("uint", f"pick_bytes({first}, {second}, {choice:#x})")

        if self.count == 1:
            registers = [pick(a, b, 0x40 + 0x11 * plane) for a, b in zip(registers[::2], registers[1::2])]
        if self.count == 1 or self.count * len(self.planes.signs) == 2:
            return [[pick(a, b, 0x5410) for a, b in zip(registers[::2], registers[1::2])]]
        parts = self.count * len(self.planes.signs) // 4
        words = [f"{name}.s{part}" if parts > 1 else name for name in registers for part in range(parts)]
        if len(self.planes.signs) == 2:
            words = [pick(a, b, 0x6420 + 0x1111 * plane) for a, b in zip(words[::2], words[1::2])]
        if self.planes.packet_lines == 1:
            return [words]
        lines: list[list[str]] = [[], [], [], []]
        for a, b, c, d in zip(*(words[step::4] for step in range(4))):
            for half, choice in enumerate((0x5140, 0x7362)):
                early, late = pick(a, b, choice), pick(c, d, choice)
                lines[2 * half].append(pick(early, late, 0x5410))
                lines[2 * half + 1].append(pick(early, late, 0x7632))
        return lines
