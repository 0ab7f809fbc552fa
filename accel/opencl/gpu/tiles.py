"""The code of a tiled product, on tensor cores or on ordinary multipliers.

A group of threads owns a block of the result, and each of its warps a grid of 16 x 8 fragments. While
one stage of terms is multiplied out of local memory, the next is on its way. The finished sums pass
through local memory again, so that the rest of the kernel reads and writes whole rows.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

from accel.ir.expr import Load, walk
from accel.ir.placement import ceil_div
from accel.opencl.gpu.elements import Bundle, Known, bundle_size, finish
from accel.opencl.gpu.maps import WARP
from accel.opencl.gpu.planes import CHUNK, STAGE, Planes, Stager, chunk_offset
from accel.opencl.gpu.tiling import LONGEST_UNROLLED, Tiling
from accel.opencl.source import Code
from accel.opencl.values import Point, Value, type_name

TOGETHER = 256
"""Expressions, of all the results that a thread finishes at once."""
PREFETCHED = 4
"""Stages by which a long sum calls its operands into the cache."""

Stage = int | str
"""A stage's number, or a C expression for that of a whole one."""

Fragments = list[tuple[str, str]]
"""The type of each plane's bytes, and the variable that holds its fragment."""


class Writer:
    """Of each fragment a thread holds rows `lane / 4` and 8 further, columns `lane % 4 * 2` and the next."""

    def __init__(self, plan: Tiling, code: Code) -> None:
        self.plan, self.code = plan, code
        self.kind = "long" if plan.wide else "int"
        batch, across, down = code.unravel("task", plan.grid)
        self.indices = plan.product.place(code, batch)
        self.row = code.index(f"{down} * {plan.rows.width}")
        self.column = code.index(f"{across} * {plan.columns.width}")
        code.line(
            f"uint lane = thread % {WARP}, warp_row = thread / {WARP * plan.warps[1]};",
            "int first_row = warp_row * 16;",
            f"int first_column = thread / {WARP} % {plan.warps[1]} * {8 * plan.fragments[1]};",
        )
        kind = "int4" if plan.tensor_cores else f"{self.kind}4"
        self.sums = {
            place: [code.let(kind, 0, "sums") for _ in range(plan.weights)]
            for place in itertools.product(*map(range, plan.fragments))
        }

    def write(self) -> None:
        plan, code = self.plan, self.code
        (self._sum_at_once if plan.is_whole else self._sum_by_stages)()
        with code.loop(0, plan.fragments[0]) as slab:
            code.line("SYNCHRONISE();")
            self._spill(slab)
            code.line("SYNCHRONISE();")
            self._finish(slab)

    def _new_stagers(self) -> list[Stager]:
        sides = ((self.plan.rows, self.row), (self.plan.columns, self.column))
        return [Stager(self.code, side, self.indices, first) for side, first in sides]

    def _sum_at_once(self) -> None:
        stagers = [self._new_stagers() for _ in range(self.plan.stages)]
        for stage, self.stagers in enumerate(stagers):
            self._fetch(stage)
        self._prefetch_the_rest()
        for stager in itertools.chain(*stagers):
            stager.hold()
        for stage, self.stagers in enumerate(stagers):
            self._put(stage)
        self.code.line("SYNCHRONISE();")
        for stage in range(self.plan.stages):
            with self._on_tensor_cores(*self._local(stage), self._terms(stage)):
                pass

    def _prefetch_the_rest(self) -> None:
        """Call what the kernel reads beside its sums into the nearest cache."""
        plan, code, product = self.plan, self.code, self.plan.product
        across = ceil_div(plan.columns.width, CHUNK)
        with code.loop("thread", plan.rows.width * across, plan.threads) as number:
            line, chunk = code.unravel(number, (plan.rows.width, across))
            row, column = code.index(f"{self.row} + {line}"), code.index(f"{self.column} + {chunk} * {CHUNK}")
            with code.block(f"if ({row} < {product.rows.lines} && {column} < {product.columns.lines})"):
                indices = product.columns.place(code, product.place_row(code, self.indices, row), column)
                for node in walk(product.kernel.values):
                    if isinstance(node, Load) and not node.view.dynamic:
                        # Requests for one place wait for each other.
                        condition = "1" if any(node.view.strides) else "thread == 0"
                        code.line(
                            f"if ({condition}) prefetch_near({Point(code, indices).address(node.view)});"
                        )

    def _sum_by_stages(self) -> None:
        plan, code = self.plan, self.code
        self.stagers = self._new_stagers()
        self._fetch(0)
        self._put(0)
        self._fetch(1)
        steady = max(plan.product.depth // STAGE - 2, 0)
        if plan.tensor_cores and plan.stages <= LONGEST_UNROLLED:
            steady = 0
        if steady:
            with code.loop(0, steady, unroll=2 if plan.tensor_cores else 1) as stage:
                self._stage(stage, f"({stage} + 1)", f"({stage} + 2)")
                for stager in self.stagers if plan.tensor_cores else ():
                    with code.block(f"if ({stage} < {steady - PREFETCHED})"):
                        stager.prefetch(f"({stage} + {PREFETCHED}) * {STAGE}")
        for last in range(steady, plan.stages):
            self._stage(last, last + 1, last + 2)

    def _terms(self, stage: Stage) -> int:
        return min(self.plan.product.depth - stage * STAGE, STAGE) if isinstance(stage, int) else STAGE

    def _local(self, stage: Stage) -> tuple[str, str]:
        place = stage if self.plan.is_whole else f"({stage} & 1)"
        rows = f"scratch + {place} * {self.plan.stage_bytes}"
        return rows, f"{rows} + {self.plan.rows.bytes}"

    def _fetch(self, stage: Stage) -> None:
        for stager in self.stagers if self._terms(stage) > 0 else ():
            stager.fetch(stage * STAGE if isinstance(stage, int) else f"{stage} * {STAGE}")

    def _put(self, stage: Stage) -> None:
        for stager, local in zip(self.stagers, self._local(stage)) if self._terms(stage) > 0 else ():
            stager.put(f"{stage} * {STAGE}", self._terms(stage) < STAGE, local)

    def _stage(self, stage: Stage, arriving: Stage, leaving: Stage) -> None:
        """Later stages move in the middle of the products, so that memory and multipliers work at once."""
        self.code.line("SYNCHRONISE();")
        multiply = self._on_tensor_cores if self.plan.tensor_cores else self._on_multipliers
        with multiply(*self._local(stage), self._terms(stage)):
            self._put(arriving)
            self._fetch(leaving)

    @contextmanager
    def _on_tensor_cores(self, a: str, b: str, terms: int) -> Iterator[None]:
        plan, code = self.plan, self.code

        def fragments(local: str, side: Planes, offset: str) -> Fragments:
            addresses = (f"{local} + {offset} + {plane * side.plane_bytes}" for plane in range(2))
            return [
                (sign, code.let("uint4", f"load_fragments({at})")) for sign, at in zip(side.signs, addresses)
            ]

        def rows(half: int) -> list[Fragments]:
            line, chunk = "first_row + lane % 16", f"lane / 16 + {2 * half}"
            return [
                fragments(a, plan.rows, chunk_offset(line, plan.slab_rows * at, chunk))
                for at in range(plan.fragments[0])
            ]

        def multiply(rows: list[Fragments], half: str) -> None:
            for (down, across), sums in self.sums.items():
                for i, (row_sign, row) in enumerate(rows[down]):
                    for j, (sign, column) in enumerate(columns[across]):
                        total = sums[i + j]
                        code.line(f"{total} = multiply_{row_sign}_{sign}({total}, {row}, {column}.{half});")

        columns = [
            fragments(b, plan.columns, chunk_offset("first_column + lane % 8", 8 * at, "lane / 8"))
            for at in range(plan.fragments[1])
        ]
        multiply(rows(0), "lo")
        later = rows(1) if terms > STAGE // 2 else None
        yield
        if later:
            multiply(later, "hi")

    @contextmanager
    def _on_multipliers(self, a: str, b: str, count: int) -> Iterator[None]:
        plan, code = self.plan, self.code
        yield

        def terms(local: str, side: Planes, line: str) -> str:
            address = f"{local} + chunk_offset({line}, {term} / {CHUNK}) + {term} % {CHUNK}"
            planes = []
            for plane, sign in enumerate(side.signs):
                kind = "uchar4" if sign == "u8" else "char4"
                four = f"*(__local {kind} *)({address} + {plane * side.plane_bytes})"
                planes.append(f"convert_int4({four}) * {256**plane}")
            return code.let("int4", " + ".join(planes))

        with code.loop(0, count, 4) as term:
            columns = [
                [
                    terms(b, plan.columns, f"first_column + {8 * across + step} + lane % 4 * 2")
                    for step in (0, 1)
                ]
                for across in range(plan.fragments[1])
            ]
            for down in range(plan.fragments[0]):
                upper, lower = (
                    terms(a, plan.rows, f"first_row + {plan.slab_rows * down + step} + lane / 4")
                    for step in (0, 8)
                )
                for (across, (left, right)), at in itertools.product(enumerate(columns), "xyzw"):
                    row = f"(int4)((int2){upper}.{at}, (int2){lower}.{at})"
                    column = f"(int4)({left}.{at}, {right}.{at}, {left}.{at}, {right}.{at})"
                    code.line(f"{self.sums[down, across][0]} += convert_{self.kind}4({row} * {column});")

    def _spill(self, slab: str) -> None:
        plan, code, kind = self.plan, self.code, self.kind
        corner = f"(warp_row * 16 + lane / 4) * {plan.slab_pitch} + first_column + lane % 4 * 2"
        target = code.let(f"__local {kind}2 *", f"(__local {kind}2 *)((__local {kind} *)scratch + {corner})")
        for down in range(plan.fragments[0]):
            with code.block(f"if ({slab} == {down})"):
                for across in range(plan.fragments[1]):
                    parts = enumerate(self.sums[down, across])
                    total = code.let(
                        f"{kind}4", " + ".join(f"(convert_{kind}4({x}) << {8 * at})" for at, x in parts)
                    )
                    code.line(
                        f"{target}[{4 * across}] = {total}.lo;",
                        f"{target}[{4 * across + 4 * plan.slab_pitch}] = {total}.hi;",
                    )

    def _finish(self, slab: str) -> None:
        """A thread keeps to its columns, so that their indices are decoded only once."""
        plan, code, product = self.plan, self.code, self.plan.product
        axis, height, width = product.columns.axes[-1], plan.slab_rows, plan.columns.width
        members = len(product.members)
        count = bundle_size(product.kernel, axis, min(height // members * width // plan.threads, 4))
        size = len(walk(product.kernel.values))
        results = next((each for each in (16, 8) if each * size <= TOGETHER), 4)
        together = min(width // count, plan.threads)
        step = plan.threads // together * members
        row = code.index(f"{self.row} + {slab} * {height}")
        lines = code.let("int", f"min({product.rows.lines} - {row}, ({code.index_type}){height})", "lines")
        with code.loop(f"thread % {together}", width // count, together) as across:
            column = code.index(f"{self.column} + {across} * {count}")
            indices = product.columns.place(code, self.indices, column)
            line = code.let("int", f"thread / {together} * {members}", "line")
            with code.block(f"if ({line} < {step} && {column} < {product.columns.lines})"):
                most = min(results // count, min(height, product.rows.lines) // step)
                for turns in dict.fromkeys([max(most, 1), 1]):
                    code.line("#pragma unroll 1")
                    with code.block(
                        f"for (; {line} + {(turns - 1) * step} < {lines}; {line} += {turns * step})"
                    ):
                        bundles = [
                            Bundle(
                                product.place_row(code, indices, f"{row} + {at}"),
                                axis,
                                self._totals(at, across, count),
                            )
                            for at in (f"{line} + {turn * step}" for turn in range(turns))
                        ]
                        finish(code, product.kernel, *bundles)

    def _totals(self, line: str, across: str, bundle: int) -> list[Known]:
        """For each element of a bundle, the values of the kernel's reductions."""
        known: list[Known] = [{} for _ in range(bundle)]
        kind = type_name(self.kind, bundle)
        for step, member in enumerate(self.plan.product.members):
            place = f"({line} + {step}) * {self.plan.slab_pitch // bundle} + {across}"
            sums = self.code.let(kind, f"((__local {kind} *)scratch)[{place}]")
            for at, values in enumerate(known):
                values[member] = Value(f"{sums}.s{at}" if bundle > 1 else sums, self.kind)
        return known
