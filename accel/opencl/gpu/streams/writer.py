"""The code of a streamed product.

Threads only start copies and products, and apply the rest of the kernel to the sums in their registers.
Lines are reordered on their way to local memory, so that those sums are neighbours in the result.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from accel.ir.placement import ceil_div
from accel.ir.primitives import TABLE_SEGMENTS
from accel.opencl.gpu.elements import Bundle, weighted
from accel.opencl.gpu.following import finish_with
from accel.opencl.gpu.planes import STAGE
from accel.opencl.gpu.streams.layout import Layout
from accel.opencl.gpu.streams.tiling import TABLE_BYTES, TEAM, TEAM_ROWS, StreamTiling
from accel.opencl.product import Operand
from accel.opencl.source import Code, c_type, linear
from accel.opencl.values import Point, Value, is_wide

TERMS = 32
"""Those of one instruction."""
NEAR_BYTES = 32 << 10
"""Of an operand that stays in the nearest cache. All groups would queue for its few lines in the far one."""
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
        batch, self.across, self.down = self._place_in_grid()
        self.indices = product.place(code, batch)
        self.row = code.index(f"{self.down} * {plan.height}")
        self.run = max(plan.bundle, 2)
        self.sums = [code.name("sums") for _ in range(plan.weights)]
        code.line(
            f"uint local_start = (uint)(size_t)scratch, team = uniform(thread / {TEAM});",
            f"uint team_row = team % {plan.arrangement[0]}, team_column = team / {plan.arrangement[0]};",
            *(f"int {sums}[{plan.width // 2}] = {{0}};" for sums in self.sums),
        )

    def _place_in_grid(self) -> list[str]:
        plan, code = self.plan, self.code
        if not plan.rows_stay:
            return code.unravel("task", plan.grid)
        batches, across, down = plan.grid
        batch, own = code.unravel("task", (batches, plan.tasks // batches))
        return [batch, *reversed(code.unravel(own, (down, across)))]

    def _turns(self) -> list[str]:
        """For the tasks with these rows: their number, their whole steps, the tiles left, and who shares one.

        Tasks that the last step would leave idle take some teams' work from the others.
        """
        plan = self.plan

        def numbers(tasks: int) -> tuple[int, ...]:
            rounds, rest = divmod(ceil_div(plan.product.columns.lines, plan.breadth), tasks)
            return tasks, rounds, rest, min(tasks // rest, plan.teams) if rest else 1

        is_last = f"{self.down} == {plan.grid[2] - 1}"
        pairs = zip(numbers(plan.last_across), numbers(plan.grid[1]))
        return [self.code.index(f"{is_last} ? {last} : {other}") for last, other in pairs]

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
        self._finish(column)

    def _write_many_tiles(self) -> None:
        """The teams take turns on the tensor cores, so that all but one are finishing tiles at any time.

        A team that has its turn knows that all have started the step before, and are done with any earlier.
        """
        plan, code, lines = self.plan, self.code, self.plan.product.columns.lines
        ahead, last = plan.queue - 2, plan.teams - 1
        tasks, rounds, rest, sharers = self._turns()
        last_tile = code.index(f"{self.across} / {sharers}")
        takes_last = code.let("bool", f"team % {sharers} == {self.across} % {sharers}")

        def column(step: str) -> str:
            across = f"({step} < {rounds} ? {self.across} : {last_tile})"
            return f"({across} + {step} * {tasks}) * {plan.breadth}"

        def copy(step: str) -> None:
            with code.block(f"if ({column(step)} < {lines})"):
                self._copy_columns(code.index(column(step)), "0", self._place(step))
            code.line("END_COPIES();")

        self._copy_rows("0", "local_start")
        with code.loop(0, ahead) as step:
            copy(step)
        self._copy_tables()
        code.line(f"AWAIT_COPIES({ahead - 1});", "SYNCHRONISE();", f"if (team == {last}) PASS_TURN(0);")
        steps = code.index(f"{rounds} + ({last_tile} < {rest})")
        with code.loop(0, steps) as step:
            # Whoever has the turn in the next step thus finds its columns complete.
            code.line(f"AWAIT_COPIES({ahead - 2});", "AWAIT_TURN(team);")
            self._multiply("local_start", self._place(step), plan.product.depth)
            code.line(f"if (team < {last} || {step} + 1 < {steps}) PASS_TURN((team + 1) % {plan.teams});")
            copy(f"({step} + {ahead})")
            self._await_products()
            with code.block(f"if ({step} < {rounds} || {takes_last})"):
                self._finish(column(step))

    def _place(self, step: str) -> str:
        plan = self.plan
        first = f"local_start + {plan.staying_bytes}"
        return f"{first} + (uint){step} % {plan.queue} * {plan.step_bytes}"

    def _copy_tables(self) -> None:
        """A task of many tiles repays a copy in local memory, whose addresses take fewer instructions."""
        plan, code = self.plan, self.code
        for number, table in enumerate(plan.epilogue.small_tables):
            place = plan.row_bytes + number * TABLE_BYTES
            points = code.let("__local short *", f"(__local short *)(scratch + {place})", "points")
            with code.loop("thread", TABLE_SEGMENTS, plan.threads) as point:
                code.line(f"{points}[{point}] = {code.pointer(table)}[{point}];")
            code.local[table] = points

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
        """A step of the lines from `first`, in the slots' `order`.

        Terms and lines past the end are 0 if `masked`, and anything otherwise.
        """
        plan, code, depth, block = self.plan, self.code, self.plan.product.depth, self.plan.block
        operand, length = layout.planes[0], plan.stages * STAGE
        copies = slots * block // layout.copy_bytes
        is_reread = len(operand.terms) > 1 or operand.lines * depth * len(layout.planes) <= NEAR_BYTES
        kind = "_near" if layout.copy_bytes == 16 and is_reread else layout.copy_bytes
        start = code.index(f"{term} + thread * {layout.copy_bytes} % {block}")
        offsets = {at: self._term_offset(layout, f"{start} + {at}") for at in range(0, length, block)}
        with code.loop(0, copies, plan.threads, unroll=16) as done:
            number = code.let("uint", f"{done} + thread")
            slot = code.let("uint", f"{number} / {block // layout.copy_bytes}")
            line = code.index(f"{first} + ({order.format(slot)})")
            limits = [f"{number} < {copies}"] if copies % plan.threads else []
            is_there = f"{line} < {operand.lines}" if operand.lines % slots else "1"
            with code.block(f"if ({' && '.join([*limits, '1' if masked else is_there])})"):
                point = Point(code, operand.place(code, self.indices, f"min({line}, {self._last(operand)})"))
                place = code.let("uint", f"{target} + shuffled({number} * {layout.copy_bytes}, {block})")
                for index, plane in enumerate(layout.planes):
                    source = code.let(f"__global {c_type(plane.view.buffer)} *", point.address(plane.view))
                    for at, offset in offsets.items():
                        arguments = f"{place} + {(index * length + at) * slots}, {source} + ({offset})"
                        overruns = (depth - 1) // length * length + at + block > depth
                        if masked and (overruns or is_there != "1"):
                            valid = f"{depth - at} - {start}" if overruns else layout.copy_bytes
                            code.line(f"copy_part{kind}({arguments}, {is_there} ? {valid} : 0);")
                        else:
                            code.line(f"copy{kind}({arguments});")

    def _last(self, operand: Operand) -> str:
        return f"({self.code.index_type}){operand.lines - 1}"

    def _term_offset(self, layout: Layout, term: str) -> str:
        extents, strides = zip(*layout.planes[0].terms)
        if len(extents) == 1:
            return term
        last = f"({self.code.index_type}){self.plan.product.depth - layout.copy_bytes}"
        return self.code.index(
            linear(self.code.unravel(self.code.index(f"min({term}, {last})"), extents), strides)
        )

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
        totals = (
            weighted([f"{sums}[{at}]" for sums in self.sums], kind) for at in range(self.plan.width // 2)
        )
        return [Value(self.code.let(kind, total), kind) for total in totals]

    def _finish(self, first_column: str) -> None:
        plan, code, product = self.plan, self.code, self.plan.epilogue.product
        totals = self._totals()
        for at, condition, bundles in self._bundles(first_column):
            for half, bundle in enumerate(bundles):
                for column, known in enumerate(bundle.known, at):
                    places = (column // 2 * 4 + column % 2 + 2 * row for row in range(half, 2))
                    known.update((member, totals[place]) for member, place in zip(product.members, places))
            with code.block(f"if ({condition})"):
                finish_with(
                    code, product.kernel, plan.epilogue.followers, *bundles, is_stored=plan.epilogue.is_stored
                )

    def _bundles(self, first_column: str) -> Iterator[tuple[int, str, list[Bundle]]]:
        """For each few of a thread's columns: the first's place, whether they exist, and their bundles."""
        plan, code, product = self.plan, self.code, self.plan.epilogue.product
        members, columns = product.members, product.columns
        first_row = code.index(f"{self.row} + thread / 32 * 16 % {plan.height}")
        first_column = code.index(f"{first_column} + team_column * {plan.width}")
        rows = []
        for half in range(2 // len(members)):
            row = code.index(f"{first_row} + thread % 32 / 4 * {len(members)} + {8 * half}")
            exists = f"{row} < {product.rows.lines}" if product.rows.lines % plan.height else "1"
            row = code.index(f"min({row}, {self._last(product.rows)})")
            rows.append((product.place_row(code, self.indices, row), exists))
        for at in range(0, plan.width // 4, plan.bundle):
            further = at // self.run * 4 * self.run + at % self.run
            column = code.index(f"{first_column} + thread % 4 * {self.run} + {further}")
            limits = [f"{first_row} < {product.rows.lines}"] if product.rows.lines % plan.height else []
            limits += [f"{column} < {columns.lines}"] if columns.lines % plan.breadth else []
            bundles = [
                Bundle(
                    columns.place(code, indices, column),
                    columns.axes[-1],
                    [{} for _ in range(plan.bundle)],
                    exists,
                )
                for indices, exists in rows
            ]
            yield at, " && ".join(limits) or "1", bundles
