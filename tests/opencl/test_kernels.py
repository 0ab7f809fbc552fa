"""Seeded random kernels, written in the integer program itself: the same bits as on NumPy."""

import functools
import math

import numpy as np
import pytest

from accel.ir import expr as ir
from accel.ir import primitives as p
from accel.ir.program import Kernel, Loop, Store
from accel.ir.view import Buffer, View, dense_strides
from accel.opencl.cpu.matrices.direct import DirectPlan
from accel.opencl.cpu.planner import CpuPlanner
from accel.opencl.gpu import planner as graphics
from accel.opencl.gpu.joining import joined
from accel.opencl.gpu.planner import GpuPlanner
from accel.opencl.planning import CPU_DIALECTS
from accel.opencl.rewrites import alternatives

BYTE, UNSIGNED, SHORT = (-128, 127), (0, 255), (-32768, 32767)
OPERANDS = [BYTE, UNSIGNED, SHORT, SHORT, (0, 100), (-2048, 2047)]
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(1, 6))]


class Maker:
    OFFSETS = (0, 0, 3)

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.inputs = {}

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def values(self, size, bounds):
        """Uniform, small with rare peaks, or only the extremes: each needs carries at another rate."""
        uniform = self.random.integers(*bounds, size, endpoint=True)
        peaks = np.where(self.random.random(size) < 0.01, uniform, uniform // 16)
        return self.pick([uniform, peaks, self.random.choice(bounds, size)])

    def buffer(self, size, bounds, *, constant=False, values=None):
        values = self.values(size, bounds) if values is None else np.broadcast_to(values, size)
        if constant:
            return Buffer("constant", size, *bounds, "constant", values)
        buffer = Buffer("x", size, *bounds, "input")
        self.inputs[buffer] = values
        return buffer

    def view(self, strides, shape, bounds, **options):
        reach = [stride * (extent - 1) for stride, extent in zip(strides, shape)]
        offset = self.pick(self.OFFSETS) - sum(min(step, 0) for step in reach)
        return View(self.buffer(4 + sum(map(abs, reach)), bounds, **options), offset, tuple(strides))

    def strides(self, shape, used):
        """The used axes in any order, some of them reversed, spaced out or overlapping."""
        strides, stride = [0] * len(shape), self.pick([1, 1, 1, 2, 3])
        for axis in self.random.permutation(used):
            strides[axis] = stride * self.pick([1, 1, 1, 1, -1])
            stride *= self.pick([shape[axis], shape[axis], shape[axis] + 1, 2])
        return strides

    def kernel(self, name, shape, *values):
        stores = []
        for value in values:
            order = self.pick([range(len(shape)), self.random.permutation(len(shape))])
            strides = dict(zip(order, dense_strides([shape[axis] for axis in order])))
            buffer = Buffer(name, math.prod(shape), value.low, value.high, "output")
            stores.append(Store(View(buffer, 0, tuple(strides[axis] for axis in range(len(shape)))), value))
        return Kernel(name, shape, tuple(stores))

    def contraction(self, name, shape, extents, left, right):
        total = ir.reduce(p.ADD, extents, ir.apply(p.MUL, ir.load(left), ir.load(right)))
        bias = self.view(self.strides(shape, [0]), shape, SHORT)
        scaled = ir.apply(p.ROUND, ir.apply(p.ADD, total, ir.load(bias)), 6)
        return self.kernel(name, shape, total, ir.apply(p.SATURATE, scaled, *SHORT))

    def product(self):
        groups = [
            self.pick([(), (), (2,)]),
            self.pick([(1,), (5,), (50,), (3, 7), (67,)]),
            self.pick([(19,), (70,), (128,), (5, 7), (3, 33)]),
            self.pick([(3,), (37,), (64,), (3, 3, 3), (5, 6), (4, 16), (1100,)]),
        ]
        full = sum(groups, ())
        kinds = [kind for kind, group in enumerate(groups) for _ in group]
        views = []
        for other in (2, 1):
            strides = self.strides(full, [axis for axis, kind in enumerate(kinds) if kind != other])
            views.append(self.view(strides, full, self.pick(OPERANDS), constant=self.random.random() < 0.3))
        return self.contraction("product", sum(groups[:3], ()), groups[3], *views)

    def matmul(self, rows, columns, depth, left, right, values=(None, None)):
        full = (rows, columns, depth)
        a = self.view((depth, 0, 1), full, left, values=values[0])
        b = self.view((0, 1, columns), full, right, values=values[1])
        return self.contraction("matmul", full[:2], full[2:], a, b)

    def convolution(self, maps, channels, size, window, stride, bounds):
        side = (size - window) // stride + 1
        full = (maps, side, side, channels, window, window)
        weights = self.view((channels * window**2, 0, 0, window**2, window, 1), full, SHORT, constant=True)
        image = self.view((0, stride * size, stride, size * size, size, 1), full, bounds)
        return self.contraction("convolution", full[:3], full[3:], weights, image)

    def leaf(self, shape, bounds=None):
        used = [axis for axis in range(len(shape)) if self.random.random() < 0.8]
        bounds = bounds or self.pick([*OPERANDS, (-(2**31), 2**31 - 1), (-(2**40), 2**40)])
        return ir.load(self.view(self.strides(shape, used), shape, bounds))

    def expression(self, shape, primitive):
        """The primitive on wide or narrow operands, and on constants."""
        first = self.leaf(shape)
        if primitive in (p.ABS, p.BIT_LENGTH):
            return ir.apply(primitive, first)
        if primitive is p.SELECT:
            return ir.apply(primitive, self.leaf(shape, (0, 1)), first, self.leaf(shape))
        if primitive is p.SATURATE:
            return ir.apply(primitive, first, first.low // 3, first.high // 2)
        if primitive in (p.SHIFT, p.ROUND):
            amounts = [
                self.leaf(shape, (0, 31)),
                self.leaf(shape, (0, 63)),
                self.leaf(shape, (0, 7)),
                1,
                9,
                31,
                40,
            ]
            return ir.apply(primitive, first, self.pick(amounts))
        if primitive is p.MUL:
            first = self.leaf(shape, self.pick([*OPERANDS, (-(2**31), 2**31 - 1)]))
            return ir.apply(primitive, first, self.leaf(shape, self.pick(OPERANDS)))
        return ir.apply(primitive, first, self.pick([self.leaf(shape), self.leaf(shape), -7]))

    def chain(self, shape, length):
        """Narrow values through the operations that compilers like to merge."""
        values = [self.leaf(shape, self.pick([BYTE, UNSIGNED, SHORT])) for _ in range(4)]
        for _ in range(length):
            a, b = self.pick(values[-3:]), self.pick(values)
            negated = ir.apply(p.MUL, b, self.pick([-1, -1, -2]))
            choices = [
                *((primitive, a, other) for primitive in (p.MIN, p.MAX, p.ADD) for other in (b, negated)),
                (p.MAX, a, ir.apply(p.ABS, b)),
                (p.SELECT, ir.apply(p.LESS, a, b), self.pick([negated, -1]), self.pick([a, 0])),
                (p.SATURATE, ir.apply(p.ROUND, a, 1), -3000, 3000),
                (p.ADD, ir.apply(p.BIT_LENGTH, a), negated),
            ]
            values.append(ir.apply(*self.pick(choices)))
        return values[-1]

    def shape(self):
        return self.pick([(), (5,), (2100,), (3, 200), (7, 33), (33, 2), (3, 4, 18)])


@pytest.mark.parametrize("seed", SEEDS)
def test_products_of_any_views(generated, check, seed):
    make = Maker(seed)
    assert check(generated, [make.product() for _ in range(6)], make.inputs) > 0


@pytest.mark.parametrize("seed", SEEDS)
def test_plans_other_than_the_cheapest(generated, check, seed, monkeypatch):
    """Aligned operands, either way round and at an offset read from memory, in tiles of any size."""
    make = Maker(seed)
    planner = CpuPlanner if generated.dialect in CPU_DIALECTS else GpuPlanner
    every_plan = planner.plans
    monkeypatch.setattr(planner, "plans", lambda *arguments: [make.pick(list(every_plan(*arguments)))])
    steps = []
    for depth in (64, 144, 300, 84):
        full = (100, 176, depth)
        views = []
        for strides in ([(depth, 0, 1), (1, 0, 100)], [(0, depth, 1), (0, 1, 176)]):
            offset = View(make.buffer(1, (0, 16), values=make.pick([16, 5])), 0, (0, 0, 0))
            buffer = make.buffer(176 * depth + 16, make.pick([BYTE, UNSIGNED, SHORT]))
            views.append(View(buffer, 0, make.pick(strides), make.pick([None, offset])))
        steps.append(make.contraction("product", full[:2], full[2:], *views))
    check(generated, steps, make.inputs)


@pytest.mark.parametrize("group", [2, 4])
def test_a_map_that_joins_rows_of_a_product(generated, check, group, monkeypatch):
    monkeypatch.setattr(graphics, "SMALLEST_FUSED", 0)
    make, shape = Maker(0), (88 // group, 72)
    narrowed = make.matmul(88, 72, 100, BYTE, SHORT).values[1]
    result = Buffer("result", 88 * 72, *SHORT)
    rows = [ir.load(View(result, 72 * row, (72 * group, 1))) for row in range(group)]
    largest = functools.reduce(functools.partial(ir.apply, p.MAX), rows)
    steps = [
        Kernel("product", (88, 72), (Store(View(result, 0, (72, 1)), narrowed),)),
        make.kernel(
            "join", shape, ir.apply(p.SATURATE, largest, *BYTE), ir.apply(p.ADD, rows[1], make.leaf(shape))
        ),
    ]
    assert joined(*steps) is not None
    check(generated, steps, make.inputs)


def test_convolutions(generated, check):
    make = Maker(0)
    steps = [
        make.convolution(6, 1, 60, 6, 2, UNSIGNED),
        make.convolution(20, 5, 9, 3, 1, SHORT),
        make.convolution(9, 3, 45, 4, 4, SHORT),
        make.convolution(1, 2, 110, 5, 1, UNSIGNED),
        make.convolution(2, 1, 90, 4, 2, BYTE),
    ]
    check(generated, steps, make.inputs)


@pytest.mark.parametrize("bounds", [UNSIGNED, SHORT])
def test_terms_that_lie_in_pairs(generated, check, bounds, monkeypatch):
    monkeypatch.setattr(Maker, "OFFSETS", [0])
    make = Maker(0)
    steps = [make.convolution(17, channels, 26, 6, 2, bounds) for channels in (1, 15)]
    check(generated, [*steps, make.matmul(40, 50, 134, bounds, BYTE)], make.inputs)


@pytest.mark.parametrize("seed", SEEDS)
def test_convolutions_with_channels_last(generated, check, seed, monkeypatch):
    """Products that read their rows in place, in any tiles, and filters with weights for each lane."""
    if generated.dialect not in CPU_DIALECTS:
        pytest.skip("these plans are a processor's")
    make, steps, every_plan = Maker(seed), [], CpuPlanner.plans

    def plans(planner, kernel):
        found = every_plan(planner, kernel)
        return [make.pick([x for x in found if isinstance(x, DirectPlan) or getattr(x, "by_channel", False)])]

    monkeypatch.setattr(CpuPlanner, "cheapest", plans)
    pairs = [(BYTE, BYTE), (UNSIGNED, UNSIGNED), (BYTE, UNSIGNED), (UNSIGNED, BYTE)]
    for weights, image in [*pairs, ((-300, 300), make.pick([BYTE, UNSIGNED])), (BYTE, SHORT)]:
        channels, stride = make.pick([1, 3, 8, 21]), make.pick([1, 2])
        full = (5, 7, make.pick([10, 32, 70]), 3, 3 * channels)
        row = 20 * channels
        left = make.view((0, 0, 9 * channels, 3 * channels, 1), full, weights, constant=True)
        right = make.view((stride * row, stride * channels, 0, row, 1), full, image)
        steps.append(make.contraction("convolution", full[:3], full[3:], left, right))
    for weights, image in (BYTE, make.pick([BYTE, UNSIGNED])), (SHORT, SHORT):
        channels, side = make.pick([9, 72, 170]), make.pick([2, 3, 5])
        full = (3, 4, channels, side, side)
        left = make.view((0, 0, make.pick([1, -1]) * side * side, side, 1), full, weights, constant=True)
        right = make.view((9 * channels, channels, 1, 9 * channels, channels), full, image)
        steps.append(make.contraction("depthwise", full[:3], full[3:], left, right))
    check(generated, steps, make.inputs)


def test_windows_over_short_rows(generated, check):
    make, full = Maker(0), (40, 25, 5, 3, 3)
    image = make.view((162, 6, 1, 6, 1), full, UNSIGNED)
    steps = [
        make.contraction("depthwise", full[:3], full[3:], make.view((9, 0, 0, 3, 1), full, SHORT), image),
        make.kernel("pooling", full[:3], ir.reduce(p.MAX, full[3:], ir.load(image))),
    ]
    assert all(len(list(alternatives(kernel, 1))) == 2 for kernel in steps)
    check(generated, steps, make.inputs)


def test_bytes_of_either_sign(generated, check):
    make = Maker(0)
    steps = [
        make.matmul(13, 40, 2101, left, right) for left in (BYTE, UNSIGNED) for right in (BYTE, UNSIGNED)
    ]
    check(generated, steps, make.inputs)


def test_sums_at_the_edge_of_32_bits(generated, check):
    """Equal terms meet the bound from the norms exactly, at every period between carries."""
    make = Maker(0)
    sizes = [32767, 32768, 23170, 16384, 16376, 16320, 11585, 8192, 5793, 5760, 4096, 1000]
    pairs = [(-size, other) for size in sizes for other in (-size, min(size, 32767))]
    check(generated, [make.matmul(8, 32, 700, SHORT, SHORT, pair) for pair in pairs], make.inputs)


def test_short_sums_on_both_sides_of_32_bits(generated, check):
    """Equal terms meet the bound from the norms, up to which a processor finishes sums in 32 bits."""
    make = Maker(0)
    pairs = [(-size, sign * size) for size in (3000, 5300, 5420, 5793) for sign in (1, -1)]
    check(generated, [make.matmul(8, 32, 64, SHORT, SHORT, pair) for pair in pairs], make.inputs)


def test_long_sums_with_few_results(generated, check):
    make = Maker(0)
    value = ir.apply(p.SATURATE, make.leaf((1, 1), SHORT), -100, 100)
    long = ir.apply(p.SATURATE, ir.load(make.view((1,), (300_007,), SHORT)), -9000, 9000)
    steps = [
        make.matmul(20, 24, 70_001, SHORT, SHORT),
        make.matmul(4, 16, 140_000, UNSIGNED, UNSIGNED, (255, 255)),
        make.kernel("sum", (), ir.reduce(p.ADD, (300_007,), long)),
        make.kernel("max", (), ir.reduce(p.MAX, (300_007,), long)),
        make.kernel("single", (1,), ir.reduce(p.ADD, (1,), value)),
    ]
    check(generated, steps, make.inputs)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_primitive(generated, check, seed):
    make = Maker(seed)
    steps = []
    for primitive in p.PRIMITIVES.values():
        shape = make.shape()
        steps.append(
            make.kernel(primitive.name, shape, *(make.expression(shape, primitive) for _ in range(2)))
        )
    check(generated, steps, make.inputs)


@pytest.mark.parametrize("seed", SEEDS)
def test_chains_of_minima_maxima_and_negations(generated, check, seed):
    make, shape = Maker(seed), (24, 80)
    steps = [make.kernel("chain", shape, *(make.chain(shape, 8) for _ in range(4))) for _ in range(4)]
    negated = ir.apply(p.MUL, ir.load(make.view((7, 1), (30, 7), SHORT)), -1)
    steps.append(make.kernel("minimum", (30,), ir.apply(p.MUL, ir.reduce(p.MAX, (7,), negated), -1)))
    check(generated, steps, make.inputs)


@pytest.mark.parametrize("seed", SEEDS)
def test_reductions(generated, check, seed):
    make = Maker(seed)
    steps = []
    for primitive in (p.ADD, p.MAX) * 3:
        shape, extents = make.pick([(), (5,), (7, 33), (2, 150)]), make.pick([(2,), (3, 3), (50,), (4, 130)])
        terms = make.leaf(shape + extents, make.pick([BYTE, SHORT, (-(2**33), 2**33)]))
        body = ir.apply(p.SATURATE, ir.apply(p.ADD, terms, make.leaf(shape + extents, BYTE)), terms.low, 50)
        steps.append(make.kernel(primitive.name, shape, ir.reduce(primitive, extents, body)))
    assert check(generated, steps, make.inputs) > 0


def test_tables_at_every_position(generated, check):
    make = Maker(0)
    every = ir.load(View(make.buffer(65536, SHORT, values=np.arange(-32768, 32768)), 0, (1,)))
    tables = [
        Buffer.constant("table", make.random.integers(*bounds, 257)) for bounds in (SHORT, UNSIGNED, BYTE)
    ]
    check(
        generated,
        [make.kernel("table", (65536,), *(ir.lookup(every, table) for table in tables))],
        make.inputs,
    )


@pytest.mark.parametrize("offset_strides", [(21, 1), (1, 0)])
def test_gathers_and_scatters(generated, check, offset_strides):
    make = Maker(0)
    shape, steps = (9, 21), []
    for bounds in (BYTE, SHORT, (-(2**20), 2**20), (-(2**40), 2**40)):
        offsets = View(make.buffer(9 * 21, (0, 30)), 0, offset_strides)
        gathered = ir.load(View(make.buffer(60, bounds), 2, (0, 1), offsets))
        steps.append(make.kernel("gather", shape, gathered))
        sums = View(Buffer("sums", 60, *bounds, "output"), 1, (0, 1), offsets)
        terms = make.leaf(shape, (bounds[0] // 400, bounds[1] // 400))
        steps.append(Kernel("scatter", shape, (Store(sums, terms, add=True),)))
    check(generated, steps, make.inputs)


def test_a_temporary_outlives_the_loop_that_reads_it(generated, check):
    make = Maker(0)
    before, inside = (View(Buffer("temporary", 100, *BYTE), 0, (1,)) for _ in range(2))
    total = View(Buffer("total", 100, *SHORT, "output"), 0, (1,))

    def write(view, value):
        return Kernel(view.buffer.name, (100,), (Store(view, value),))

    def add(view):
        return write(total, ir.apply(p.SATURATE, ir.apply(p.ADD, ir.load(total), ir.load(view)), *SHORT))

    inputs = [ir.load(View(make.buffer(100, BYTE), 0, (1,))) for _ in range(2)]
    body = (add(before), write(inside, inputs[1]), Loop(2500, (add(inside), add(before))))
    check(generated, [write(before, inputs[0]), Loop(3, body)], make.inputs)
