"""The code of a streamed product.

Threads only start copies and products, and apply the rest of the kernel to the sums in their registers.
Lines are reordered on their way to local memory, so that those sums are neighbours in the result.
"""

from __future__ import annotations

import itertools

from accel.ir.placement import ceil_div
from accel.opencl.gpu.elements import Bundle, Known, finish
from accel.opencl.gpu.planes import STAGE
from accel.opencl.gpu.streams.layout import Layout
from accel.opencl.gpu.streams.tiling import TEAM, TEAM_ROWS, StreamTiling
from accel.opencl.source import Code, c_type
from accel.opencl.values import Point, Value, is_wide

TERMS = 32
"""Those of one instruction."""
SHUFFLES = {64: 2, 128: 1}
"""A descriptor's code for lines of so many bytes, whose chunks are shuffled to spread them over the banks."""


def multiplier(width: int, block: int, rows: str, columns: str) -> str:
    """A function that starts a team's product. `a` and `b` are local addresses, in units of 16 bytes."""
    count, upper = width // 2, SHUFFLES[block] << 30 | 8 * block // 16
    places = ", ".join(f"%{at}" for at in range(count))

    def instruction(adds: bool) -> str:
        sums = ", ".join(f'"{"+" if adds else "="}r"(sums[{at}])' for at in range(count))
        return (
            f'asm volatile("/*@ {{ .reg .b64 a, b; mov.b64 a, {{%{count}, {upper}}}; "\n'
            f'    "mov.b64 b, {{%{count + 1}, {upper}}}; "\n'
            f'    "wgmma.mma_async.sync.aligned.m64n{width}k32.s32.{rows}.{columns} {{{places}}}, "\n'
            f'    "a, b, {int(adds)}; }} @*/" : {sums} : "r"(a), "r"(b));'
        )

    return (
        f"INLINE void multiply{width}_{block}_{rows}_{columns}(int *sums, uint a, uint b, bool adds) {{\n"
        f"if (adds) {instruction(True)}\nelse {instruction(False)}\n}}\n"
    )


class Writer:
    """Of each 8 columns a thread holds slot `lane % 4 * 2` and the next, in rows `lane / 4` and 8 further.

    Its slots receive `run` neighbouring columns at a time, and neighbouring rows if the kernel joins them.
    """

    def __init__(self, plan: StreamTiling, code: Code) -> None:
        self.plan, self.code, product = plan, code, plan.product
        batch, self.across, down = code.unravel("task", plan.grid)
        self.indices = product.place(code, batch)
        self.row = code.index(f"{down} * {plan.height}")
        self.run = max(plan.bundle, 2)
        self.sums = [code.name("sums") for _ in range(plan.weights)]
        code.line(
            f"uint local_start = (uint)(size_t)scratch, team = uniform(thread / {TEAM});",
            f"uint team_row = team % {plan.arrangement[0]}, team_column = team / {plan.arrangement[0]};",
            *(f"int {sums}[{plan.width // 2}] = {{0}};" for sums in self.sums),
        )

    def write(self) -> None:
        (self._write_many_tiles if self.plan.rows_stay else self._write_one_tile)()

    def _write_one_tile(self) -> None:
        plan, code = self.plan, self.code
        column, length = code.index(f"{self.across} * {plan.breadth}"), plan.span * STAGE

        def copy(step: str) -> None:
            with code.block(f"if ({step} < {plan.steps})"):
                self._copy_rows(f"{step} * {length}", self._place(step))
                self._copy_columns(column, f"{step} * {length}", f"{self._place(step)} + {plan.row_bytes}")
            code.line("END_COPIES();")

        with code.loop(0, plan.queue - 1) as step:
            copy(step)
        with code.loop(0, plan.steps) as step:
            code.line(f"AWAIT_COPIES({plan.queue - 2});", "SYNCHRONISE();")
            self._multiply(self._place(step), f"{self._place(step)} + {plan.row_bytes}", length)
            copy(f"({step} + {plan.queue - 1})")
            self._await_products()
        self._finish(column, self._totals())

    def _write_many_tiles(self) -> None:
        """The teams take turns on the tensor cores, so that all but one are finishing tiles at any time.

        A team that has its turn knows that all have started the step before, and are done with any earlier.
        """
        plan, code, lines = self.plan, self.code, self.plan.product.columns.lines
        ahead, last = plan.queue - 2, plan.teams - 1
        # Tasks that the last step would leave idle take some teams' work from the others.
        rounds, rest = divmod(ceil_div(lines, plan.breadth), plan.grid[1])
        sharers = min(plan.grid[1] // rest, plan.teams) if rest else 1
        last_tile = code.index(f"{self.across} / {sharers}")

        def column(step: str) -> str:
            across = f"({step} < {rounds} ? {self.across} : {last_tile})"
            return f"({across} + {step} * {plan.grid[1]}) * {plan.breadth}"

        def copy(step: str) -> None:
            self._copy_columns(code.index(column(step)), "0", self._place(step))
            code.line("END_COPIES();")

        self._copy_rows("0", "local_start")
        with code.loop(0, ahead) as step:
            copy(step)
        code.line(f"AWAIT_COPIES({ahead - 1});", "SYNCHRONISE();", f"if (team == {last}) PASS_TURN(0);")
        steps = code.index(f"{rounds} + ({last_tile} < {rest})")
        with code.loop(0, steps) as step:
            # Whoever has the turn in the next step thus finds its columns complete.
            code.line(f"AWAIT_COPIES({ahead - 2});", "AWAIT_TURN(team);")
            self._multiply("local_start", self._place(step), plan.product.depth)
            code.line(f"if (team < {last} || {step} + 1 < {steps}) PASS_TURN((team + 1) % {plan.teams});")
            copy(f"({step} + {ahead})")
            self._await_products()
            with code.block(f"if ({step} < {rounds} || team % {sharers} == {self.across} % {sharers})"):
                self._finish(column(step), self._totals())

    def _place(self, step: str) -> str:
        plan = self.plan
        first = f"local_start + {plan.staying_bytes}"
        return f"{first} + (uint){step} % {plan.queue} * {plan.step_bytes}"

    def _copy_rows(self, term: str, target: str) -> None:
        order = "{0} / 16 * 16 + {0} % 8 * 2 + {0} / 8 % 2" if len(self.plan.product.members) == 2 else "{0}"
        self._copy(self.plan.rows.layout, self.plan.height, order, self.row, term, target, masked=True)

    def _copy_columns(self, column: str, term: str, target: str) -> None:
        span = 4 * self.run
        order = f"{{0}} / {span} * {span} + {{0}} / 2 % 4 * {self.run} + {{0}} % {span} / 8 * 2 + {{0}} % 2"
        self._copy(self.plan.columns.layout, self.plan.breadth, order, column, term, target, masked=False)

    def _copy(
        self, layout: Layout, slots: int, order: str, first: str, term: str, target: str, *, masked: bool
    ) -> None:
        """A step of the lines from `first`, in the slots' `order`. Terms past the end are 0 if `masked`."""
        plan, code, depth, block = self.plan, self.code, self.plan.product.depth, self.plan.block
        copies, length = slots * block // layout.copy_bytes, plan.stages * STAGE
        with code.loop(0, copies, plan.threads, unroll=8) as done:
            number = code.let("uint", f"{done} + thread")
            slot = code.let("uint", f"{number} / {block // layout.copy_bytes}")
            within = code.let("uint", f"{number} * {layout.copy_bytes} % {block}")
            line = code.index(f"{first} + ({order.format(slot)})")
            is_needed = f"{number} < {copies}" if copies % plan.threads else "1"
            with code.block(f"if ({is_needed} && {line} < {layout.planes[0].lines})"):
                point = Point(code, layout.planes[0].place(code, self.indices, line))
                start = code.index(f"{term} + {within}")
                place = code.let("uint", f"{target} + shuffled({number} * {layout.copy_bytes}, {block})")
                for index, plane in enumerate(layout.planes):
                    source = code.let(
                        f"__global {c_type(plane.view.buffer)} *", f"{point.address(plane.view)} + {start}"
                    )
                    for at in range(0, length, block):
                        arguments = f"{place} + {(index * length + at) * slots}, {source} + {at}"
                        if masked and (depth - 1) // length * length + at + block > depth:
                            code.line(f"copy_part{layout.copy_bytes}({arguments}, {depth - at} - {start});")
                        else:
                            code.line(f"copy{layout.copy_bytes}({arguments});")

    def _multiply(self, rows: str, columns: str, terms: int) -> None:
        plan, code = self.plan, self.code
        a = code.let("uint", f"({rows}) / 16 + team_row * {TEAM_ROWS * plan.block // 16}")
        b = code.let("uint", f"({columns}) / 16 + team_column * {plan.width * plan.block // 16}")

        def offset(plane: int, slots: int, term: int) -> int:
            within = term % plan.block
            return ((plane * plan.stages * STAGE + term - within) * slots + within) // 16

        begun = set() if plan.rows_stay else set(self.sums)
        code.line("BEGIN_PRODUCTS();")
        for term, (i, row_sign), (j, sign) in itertools.product(
            range(0, terms, TERMS), enumerate(plan.rows.layout.signs), enumerate(plan.columns.layout.signs)
        ):
            sums, function = self.sums[i + j], f"multiply{plan.width}_{plan.block}_{row_sign}_{sign}"
            operands = f"{a} + {offset(i, plan.height, term)}, {b} + {offset(j, plan.breadth, term)}"
            code.line(f"{function}({sums}, {operands}, {int(sums in begun)});")
            begun.add(sums)
        code.line("END_PRODUCTS();")

    def _await_products(self) -> None:
        self.code.line("AWAIT_PRODUCTS();", *(f"PIN({sums}, {self.plan.width // 2});" for sums in self.sums))

    def _totals(self) -> list[Value]:
        kind = "long" if is_wide(self.plan.product.reduction) else "int"
        totals = []
        for at in range(self.plan.width // 2):
            parts = (f"(({kind}){sums}[{at}] << {8 * weight})" for weight, sums in enumerate(self.sums))
            totals.append(Value(self.code.let(kind, " + ".join(parts)), kind))
        return totals

    def _finish(self, first_column: str, totals: list[Value]) -> None:
        plan, code, product = self.plan, self.code, self.plan.product
        members, lines = product.members, product.columns.lines

        def known(half: int, at: int) -> Known:
            """The sums of a thread's column `at`."""
            places = (at // 2 * 4 + at % 2 + 2 * row for row in range(half, 2))
            return {member: totals[place] for member, place in zip(members, places)}

        first_row = code.index(f"{self.row} + thread / 32 * 16 % {plan.height}")
        first_column = code.index(f"{first_column} + team_column * {plan.width}")
        for half in range(2 // len(members)):
            row = code.index(f"{first_row} + thread % 32 / 4 * {len(members)} + {8 * half}")
            with code.block(f"if ({row} < {product.rows.lines})"):
                indices = product.place_row(code, self.indices, row)
                for at in range(0, plan.width // 4, plan.bundle):
                    further = at // self.run * 4 * self.run + at % self.run
                    column = code.index(f"{first_column} + thread % 4 * {self.run} + {further}")
                    with code.block(f"if ({column} < {lines})" if lines % plan.breadth else ""):
                        placed = product.columns.place(code, indices, column)
                        sums = [known(half, at + step) for step in range(plan.bundle)]
                        finish(code, product.kernel, Bundle(placed, product.columns.axes[-1], sums))
