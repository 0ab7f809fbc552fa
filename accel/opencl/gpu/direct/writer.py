"""The code of a direct product.

Of each fragment a thread gets the sums of rows `lane / 4` and 8 further, in slots `lane % 4 * 2` and the
next. Columns are dealt to the slots so that a thread's sums are neighbours in the result. Lines past the end
repeat the last, so that nothing needs a branch before it is stored.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from accel.ir.view import Buffer, dense_strides
from accel.opencl.gpu.direct.operands import (
    SHARERS,
    WORD,
    Planes,
    Runs,
    elements_of,
    load_words,
    signs_of,
    split,
)
from accel.opencl.gpu.direct.tiling import DirectTiling
from accel.opencl.gpu.elements import WIDEST, Bundle, weighted
from accel.opencl.gpu.following import finish_with
from accel.opencl.gpu.maps import WARP
from accel.opencl.product import Operand
from accel.opencl.source import Code, c_type, linear, word_table
from accel.opencl.values import Point, Value

SLOTS = 8
"""The columns of a fragment."""


def first_column(plan: DirectTiling, fragment: int) -> int:
    """That of a fragment's slot 0 within its tile. Each further slot's is `neighbours / 2` more."""
    group, place = divmod(fragment, plan.neighbours // 2)
    return group * SHARERS * plan.neighbours + place


def packed(plan: DirectTiling) -> Buffer:
    """Constant columns as words, for each tile and step. The vectors of a warp's threads lie side by side."""
    product, length = plan.product, plan.runs.length
    matrices = product.constant_matrices(product.columns)
    steps = plan.steps * plan.warps[2]
    spread = np.zeros((*matrices.shape[:2], steps * length), matrices.dtype)
    spread[..., plan.runs.places] = matrices
    firsts = np.array([first_column(plan, fragment) for fragment in range(plan.fragments[1])])
    tiles = np.arange(plan.tiles[1])[:, None, None] * plan.width
    lines = np.minimum(
        tiles + firsts[:, None] + np.arange(SLOTS) * (plan.neighbours // 2), len(matrices[0]) - 1
    )
    planes = (
        spread.take(lines, axis=1).view(np.uint8).reshape(-1, *lines.shape[1:], steps, length, plan.planes[1])
    )
    words = np.ascontiguousarray(np.moveaxis(planes, -1, 2)).view(np.int32)
    # From tile, fragment, plane, slot, step, sharer and word.
    threads = words.reshape(*words.shape[:-1], SHARERS, -1).transpose(0, 4, 3, 5, 1, 2, 6)
    vector = min(plan.step_words[1], WIDEST // WORD)
    data = threads.reshape(-1, WARP, plan.step_words[1] // vector, vector).swapaxes(1, 2).ravel()
    return word_table("packed columns", data)


class Writer:
    """Writes the work of the group at `place` in the plan's grid."""

    def __init__(self, plan: DirectTiling, code: Code, place: Sequence[str]) -> None:
        self.plan, self.code, product = plan, code, plan.product
        batch, down, across = place
        self.indices = product.place(code, batch)
        warp_down, warp_across, self.share = code.unravel(f"thread / {WARP}", plan.warps)
        code.line(f"int slot = thread % {WARP} / {SHARERS}, sharer = thread % {SHARERS};")
        self.tile = code.index(f"{across} * {plan.warps[1]} + {warp_across}")
        self.tile_down = code.index(f"{down} * {plan.warps[0]} + {warp_down}")
        first_row = code.index(f"{self.tile_down} * {plan.height} + slot")
        self.rows = [f"{first_row} + {8 * at}" for at in range(2 * plan.fragments[0])]
        self.row_indices = [self._placed(product.rows, self.indices, row) for row in self.rows]
        self.row_starts = [self._start(product.rows, indices) for indices in self.row_indices]
        self.packed = packed(plan) if plan.source == "packed" else None
        self.sums = {
            place: [code.let("int4", 0, "sums") for _ in range(sum(plan.planes) - 1)]
            for place in itertools.product(*map(range, plan.fragments))
        }

    def _placed(self, operand: Operand, indices: Sequence[str], line: str, count: int = 1) -> list[str]:
        """The indices of the first of `count` lines, or of the last such lines if those do not exist."""
        last = f"({self.code.index_type}){operand.lines - count}"
        return operand.place(self.code, indices, self.code.index(f"min({line}, {last})"))

    def _start(self, operand: Operand, indices: Sequence[str]) -> str:
        kind = f"{self.code.space(operand.view.buffer)} {c_type(operand.view.buffer)} *"
        return self.code.let(kind, Point(self.code, indices).address(operand.view), "start")

    def write(self) -> None:
        """A warp without a tile skips the work, unless others wait for it."""
        plan = self.plan
        is_needed = f"{self.tile_down} < {plan.tiles[0]} && {self.tile} < {plan.tiles[1]}"
        with self.code.block(f"if ({is_needed})" if plan.warps[2] == 1 else ""):
            self._write_tile()

    def _write_tile(self) -> None:
        plan, code, kernel = self.plan, self.code, self.plan.product.kernel
        bundles = self._bundles()
        if plan.tensor_cores:
            looped = self._whole_steps // plan.abreast * plan.abreast
            with code.loop(0, looped, plan.abreast) as step:
                self._on_tensor_cores([(f"{step} + {at}", True) for at in range(plan.abreast)])
            self._on_tensor_cores([(str(at), at < self._whole_steps) for at in range(looped, plan.steps)])
        else:
            with code.loop(0, plan.steps) as step:
                self._on_multipliers(self._step(step))
        totals = self._totals()
        with code.block(f"if ({self.share} == 0)"):
            for bundle, places in bundles:
                for known, place in zip(bundle.known, places):
                    known[plan.product.reduction] = totals[place]
            own = (bundle for bundle, _ in bundles)
            finish_with(code, kernel, plan.epilogue.followers, *own, is_stored=plan.epilogue.is_stored)

    @property
    def _whole_steps(self) -> int:
        """Those of a warp whose columns need no check against the end of the sum."""
        plan = self.plan
        return plan.steps if self.packed else plan.product.depth // (plan.runs.length * plan.warps[2])

    def _step(self, turn: str) -> str:
        return self.code.index(f"({turn}) * {self.plan.warps[2]} + {self.share}")

    def _read_rows(self, step: str, sharer: str) -> list[list[str]]:
        plan, runs = self.plan, self.plan.runs
        if runs.steps % plan.warps[2]:
            step = f"min({step}, ({self.code.index_type}){runs.steps - 1})"
        offset = f"{runs.offset(self.code, step)} + {sharer} * {runs.length // SHARERS}"
        size, space = plan.line_words * plan.planes[0] * WORD, self.code.space(runs.operand.view.buffer)
        return [
            load_words(self.code, f"{start} + ({offset})", size, runs.load_bytes, space)
            for start in self.row_starts
        ]

    def _split_rows(self, rows: Sequence[Sequence[str]]) -> list[Planes]:
        return [split(self.code, elements_of(words, self.plan.planes[0])) for words in rows]

    def _read_columns(self, step: str, slot: str, sharer: str, *, is_whole: bool = False) -> list[Planes]:
        """A slot's words in each fragment. Terms past the end are zero."""
        plan, code, depth = self.plan, self.code, self.plan.product.depth
        if self.packed:
            return self._read_packed(self.packed, step, f"{slot} * {SHARERS} + {sharer}")
        term = code.index(f"{step} * {plan.runs.length} + {sharer} * {plan.runs.length // SHARERS}")
        first = f"{self.tile} * {plan.width} + {slot} * {plan.neighbours // 2}"
        is_by_terms = plan.source == "terms"
        fragments = self._read_terms(first, term) if is_by_terms else self._read_lines(first, term, is_whole)
        if is_whole:
            return fragments
        masks = [
            code.let("uint", f"first_bytes({depth - WORD * at} - {term})") for at in range(plan.line_words)
        ]
        return [
            [[code.let("uint", f"{word} & {mask}") for word, mask in zip(words, masks)] for words in planes]
            for planes in fragments
        ]

    def _read_packed(self, buffer: Buffer, step: str, lane: str) -> list[Planes]:
        plan, code, product = self.plan, self.code, self.plan.product
        count = plan.step_words[1]
        vector, axes = min(count, WIDEST // WORD), product.own_batch(product.columns)
        extents = (*(product.kernel.shape[axis] for axis in axes), plan.tiles[1], plan.steps * plan.warps[2])
        tile = f"min({self.tile}, ({code.index_type}){plan.tiles[1] - 1})"
        indices = [*(self.indices[axis] for axis in axes), tile, step]
        offset = linear(indices, dense_strides((*extents, WARP * count)))
        start = code.let("__global int *", f"{code.pointer(buffer)} + ({offset} + ({lane}) * {vector})")
        words = (
            word
            for first in range(0, count, vector)
            for word in load_words(code, f"{start} + {first * WARP}", vector * WORD, vector * WORD)
        )
        return [
            [list(itertools.islice(words, plan.line_words)) for _ in range(plan.planes[1])]
            for _ in range(plan.fragments[1])
        ]

    def _read_terms(self, first: str, term: str) -> list[Planes]:
        plan, code, columns = self.plan, self.code, self.plan.product.columns
        size, load_bytes = (
            plan.line_words * plan.planes[1] * WORD,
            Runs(columns, 0, plan.runs.length).load_bytes,
        )
        fragments = []
        for fragment in range(plan.fragments[1]):
            indices = self._placed(columns, self.indices, f"{first} + {first_column(plan, fragment)}")
            words = load_words(code, f"{self._start(columns, indices)} + {term}", size, load_bytes)
            fragments.append(split(code, elements_of(words, plan.planes[1])))
        return fragments

    def _read_lines(self, first: str, term: str, is_whole: bool) -> list[Planes]:
        """Each load brings one term of a slot's neighbouring columns."""
        plan, code, columns = self.plan, self.code, self.plan.product.columns
        count, fragments = plan.neighbours // 2, []
        size = count * plan.planes[1]
        for fragment in range(0, plan.fragments[1], count):
            indices = self._placed(columns, self.indices, f"{first} + {first_column(plan, fragment)}", count)
            start, terms = self._start(columns, indices), []
            for at in range(plan.line_words * WORD):
                address = f"{start} + {columns.term_offset(code, f'{term} + {at}', may_overrun=not is_whole)}"
                terms.append(elements_of(load_words(code, address, size, size), plan.planes[1]))
            fragments += [split(code, line) for line in zip(*terms)]
        return fragments

    def _plane_pairs(self) -> list[tuple[int, int, str]]:
        """A plane of the rows, one of the columns, and the types of their bytes."""
        rows, columns = (
            enumerate(signs_of(side)) for side in (self.plan.product.rows, self.plan.product.columns)
        )
        return [(i, j, f"{row}_{column}") for (i, row), (j, column) in itertools.product(rows, columns)]

    def _on_tensor_cores(self, turns: Sequence[tuple[str, bool]]) -> None:
        """Some steps, each with whether it is whole. Their loads come first, to wait together."""
        plan, code = self.plan, self.code
        steps = [self._step(turn) for turn, _ in turns]
        all_columns = [
            self._read_columns(step, "slot", "sharer", is_whole=is_whole)
            for step, (_, is_whole) in zip(steps, turns)
        ]
        all_rows = [self._read_rows(step, "sharer") for step in steps]
        for words, columns in zip(all_rows, all_columns):
            rows = self._split_rows(words)
            if plan.planes[0] == 1 and plan.fragments[1] * plan.planes[1] > 1:
                rows = [[[code.let("uint", f"copied({word})") for word in plane]] for (plane,) in rows]
            for word, (i, j, signs) in itertools.product(range(0, plan.line_words, 2), self._plane_pairs()):
                for (down, across), sums in self.sums.items():
                    a = ", ".join(rows[2 * down + row][i][word + at] for at in (0, 1) for row in (0, 1))
                    b = ", ".join(columns[across][j][word : word + 2])
                    code.line(f"{sums[i + j]} = multiply_{signs}({sums[i + j]}, (uint4)({a}), (uint2)({b}));")

    def _on_multipliers(self, step: str) -> None:
        """A thread reads for itself all that tensor cores would bring it from others."""
        code = self.code
        # PoCL can branch wrongly after a loop that is alike for all, so each thread starts elsewhere.
        with code.loop("sharer", f"sharer + {SHARERS}") as turn:
            sharer = code.index(f"{turn} % {SHARERS}")
            rows = self._split_rows(self._read_rows(step, sharer))
            slots = [self._read_columns(step, f"(2 * sharer + {at})", sharer) for at in (0, 1)]
            for word, (i, j, signs) in itertools.product(range(self.plan.line_words), self._plane_pairs()):
                for (down, across), sums in self.sums.items():
                    a = ", ".join(rows[2 * down + row][i][word] for row in (0, 1))
                    b = ", ".join(columns[across][j][word] for columns in slots)
                    code.line(f"{sums[i + j]} += dots_{signs}((uint2)({a}), (uint2)({b}));")

    def _totals(self) -> dict[tuple[int, int], Value]:
        """By the thread's row and its column. Warps that share a sum leave it to the first of them."""
        plan, code, kind = self.plan, self.code, self.plan.total_kind
        names = {}
        for place, sums in self.sums.items():
            totals = (weighted([f"{each}.s{at}" for each in sums], kind) for at in range(4))
            names[place] = code.let(f"{kind}4", f"({kind}4)({', '.join(totals)})")
        if plan.warps[2] > 1:
            code.line(f"__local {kind}4 *shares = (__local {kind}4 *)scratch + thread;")
            code.line(*(f"shares[{at * plan.threads}] = {name};" for at, name in enumerate(names.values())))
            code.line("SYNCHRONISE();")
            with code.block(f"if ({self.share} == 0)"):
                for (at, name), share in itertools.product(
                    enumerate(names.values()), range(1, plan.warps[2])
                ):
                    code.line(f"{name} += shares[{at * plan.threads + share * WARP}];")
        half = plan.neighbours // 2
        return {
            (2 * down + row, first_column(plan, across) + slot * half): Value(
                f"{name}.s{2 * row + slot}", kind
            )
            for (down, across), name in names.items()
            for row, slot in itertools.product((0, 1), (0, 1))
        }

    def _bundles(self) -> list[tuple[Bundle, list[tuple[int, int]]]]:
        """The thread's results, each with its place among the totals."""
        plan, code, product = self.plan, self.code, self.plan.product
        columns, axis = product.columns, product.columns.axes[-1]
        count = plan.neighbours if len(columns.axes) == 1 else math.gcd(plan.neighbours, columns.run)
        last = columns.lines - 1 if columns.lines % count else None
        has_spare_rows = product.rows.lines % (plan.height * plan.warps[0]) > 0
        has_spare_columns = columns.lines % (plan.width * plan.warps[1]) > 0
        bundles = []
        for group, at in itertools.product(
            range(0, plan.width, SHARERS * plan.neighbours), range(0, plan.neighbours, count)
        ):
            column = code.index(f"{self.tile} * {plan.width} + sharer * {plan.neighbours} + {group + at}")
            placed = self._placed(columns, self.indices, column, columns.lines % count or count)
            for number, (row, row_indices) in enumerate(zip(self.rows, self.row_indices)):
                indices = [
                    placed[each] if each in columns.axes else index for each, index in enumerate(row_indices)
                ]
                limits = [f"{row} < {product.rows.lines}"] if has_spare_rows else []
                limits += [f"{column} < {columns.lines}"] if has_spare_columns else []
                bundle = Bundle(indices, axis, [{} for _ in range(count)], " && ".join(limits) or "1", last)
                bundles.append((bundle, [(number, group + at + step) for step in range(count)]))
        return bundles
