"""What only the kernels for graphics processors do: the same bits and saturations as on NumPy."""

import functools

import numpy as np
import pytest

import accel
from accel.graph.elements import ldexp
from accel.graph.formulas import rsqrt_parts
from accel.host.targets import load_target
from accel.ir import expr as ir
from accel.ir import primitives as p
from accel.ir.format import Format
from accel.ir.program import Kernel, Loop, Store, kernels
from accel.ir.view import Buffer, View
from accel.opencl.gpu import maps, planner
from accel.opencl.gpu.direct import products as direct
from accel.opencl.gpu.ranges import tightened
from accel.opencl.gpu.streams import products as streams
from accel.opencl.product import Product
from accel.opencl.rewrites import prepared
from accel.quantisation.graph import Graph
from tests.support.graphics import BYTE, SHORT, UNSIGNED, agree, stored


@pytest.mark.parametrize("coarse", [False, True])
def test_values_that_are_scaled_by_their_own_length(graphics, devices, coarse):
    """Each power of two and its neighbours, where a mantissa rounds to the end of its table."""
    x, y = accel.input("x", (2048,), Format(32, 18, signed=False)), accel.input("y", (2048,), Format(16, 9))
    mantissa, power = rsqrt_parts(x + 1e-4, coarse=coarse)
    program = Graph({"slope": ldexp(y * mantissa, power, Format(8, 6))}).compile()
    ((kernel, _),) = kernels(program.steps)
    wide = [
        sum(node.bits > 34 for node in ir.walk(each)) for each in (tightened(kernel.values), kernel.values)
    ]
    assert wide[0] < wide[1]
    steps = np.clip((1 << np.arange(32))[:, None] + np.arange(-58, 6), 0, None).ravel()
    inputs = {"x": steps / 2**18, "y": np.random.default_rng(0).normal(size=2048)}
    graphics.units = 1
    assert agree(graphics, devices("numpy"), program, inputs) > 0


def test_saturations_that_are_rare(graphics, check):
    """Threads test many values at once, with limits of several widths."""
    graphics.units, size = 1, 4096
    x = Buffer("x", size, -(2**31), 2**31 - 1, "input")
    values = np.zeros(size, np.int64)
    values[::131][:10] = [127, 128, -128, -129, 300, 301, 4, 5, -(2**31), 2**31 - 1]
    value = ir.load(View(x, 0, (1,)))
    limited = [ir.apply(p.SATURATE, value, *limits) for limits in (BYTE, (-300, 300), (-(2**31), 4))]
    assert check(
        graphics,
        [stored((size,), functools.reduce(functools.partial(ir.apply, p.MAX), limited))],
        {x: values},
    )


def test_wide_saturations_that_are_rare(graphics, check):
    """Each value at or beyond a limit is alone among zeros, so that no other has it tested closely."""
    limits = [(-(2**32), 2**32 - 1), (-(2**31), 2**31 - 1), (0, 2**32 - 1), (-(2**33) - 5, 2**34 + 5), SHORT]
    edges = [*(edge + step for edge in np.ravel(limits) for step in (-1, 0, 1)), 2**32 + 7, -(2**36)]
    graphics.units, values = 1, np.zeros(64 * len(edges), np.int64)
    values[::64] = edges
    x = Buffer("x", values.size, -(2**40), 2**40, "input")
    value = ir.load(View(x, 0, (1,)))
    assert check(
        graphics, [stored((x.size,), ir.apply(p.SATURATE, value, *each)) for each in limits], {x: values}
    )


def test_wide_limits_before_a_rounding(graphics, check):
    """Values lie on both sides of each limit, and of each half step."""
    random, size = np.random.default_rng(0), 4096
    x, top = Buffer("x", size, -(2**47), 2**47, "input"), Buffer("top", size, 0, 2**33, "input")
    value, limit = (ir.load(View(each, 0, (1,))) for each in (x, top))
    rounded = ir.apply(p.ROUND, ir.apply(p.MIN, ir.apply(p.MAX, value, 0), limit), 24)
    assert ir.is_apply(tightened([rounded])[0], p.MIN)
    inputs = {
        each: (random.integers(first, 9, size) << 23) + random.integers(-1, 2, size)
        for each, first in ((x, -4), (top, 1))
    }
    check(graphics, [stored((size,), rounded)], inputs)


@pytest.mark.parametrize(("bounds", "length", "channels"), [(BYTE, 72, 96), (SHORT, 70, 48), (BYTE, 600, 3)])
def test_a_transposition(graphics, check, bounds, length, channels):
    graphics.units = 1
    shape, x = (6, length, channels), Buffer("x", 6 * length * channels, *bounds, "input")
    kernel = stored(shape, ir.load(View(x, 0, (length * channels, 1, length))))
    assert min(maps.plans(prepared(kernel), graphics.units), key=lambda plan: plan.cost).crossing is not None
    check(graphics, [kernel], {x: np.random.default_rng(0).integers(*bounds, x.size)})


def test_routines_in_a_loop(graphics, check):
    """Each routine reads what all tasks of the one before wrote, though it may start before they end."""
    size = 5000
    x, total = Buffer("x", size, *SHORT, "input"), Buffer("total", size, *SHORT, "output")
    forwards, backwards = (
        functools.partial(View, offset=at, strides=(step,)) for at, step in ((0, 1), (size - 1, -1))
    )
    mixed = ir.apply(p.SATURATE, ir.apply(p.ADD, ir.load(backwards(total)), ir.load(forwards(x))), *SHORT)
    first = stored((size,), mixed, "temporary")
    second = Kernel("back", (size,), (Store(forwards(total), ir.load(first.writes[0])),))
    check(graphics, [Loop(2100, (first, second))], {x: np.random.default_rng(0).integers(-20, 20, size)})


def test_sums_whose_threads_take_unequal_turns(graphics, check):
    """A warp leaves the last sum's loop in two parts, which must meet again before the next barrier."""
    random = np.random.default_rng(0)
    x, y = Buffer("x", 3024, -(2**20), 2**20, "input"), Buffer("y", 126 * 1152, *SHORT, "input")
    narrow = stored((3024,), ir.apply(p.SATURATE, ir.load(View(x, 0, (1,))), *SHORT), "temporary")
    factors = ir.load(View(narrow.writes[0].buffer, 0, (24, 1, 0))), ir.load(View(y, 0, (1, 0, 126)))
    total = ir.reduce(p.ADD, (1152,), ir.apply(p.MUL, *factors))
    sums = stored((126, 24), ir.apply(p.SATURATE, total, -(2**35), 2**35 - 1), "temporary")
    last = stored((), ir.reduce(p.ADD, (3024,), ir.load(View(sums.writes[0].buffer, 0, (1,)))))
    steps = [narrow, sums, stored((48,), ir.load(View(y, 0, (3,)))), last]
    check(graphics, steps, {each: random.integers(each.low, each.high, each.size) for each in (x, y)})


def random_product(random, inputs):
    def pick(choices):
        return choices[random.integers(len(choices))]

    batch, rows, columns = pick([1, 1, 3]), pick([70, 128, 300, 400]), pick([97, 200, 1024, 1104])
    depth = pick([30, 64, 100, 256, 300, 1000])
    factors = []
    for lines, axis in ((rows, 1), (columns, 2)):
        strides = [pick([0, lines * depth]) if axis == 1 else lines * depth, 0, 0, 0]
        strides[axis], strides[3] = pick([(depth, 1), (depth, 1), (1, lines)])
        bounds, role = pick([BYTE, BYTE, UNSIGNED, SHORT]), pick(["input", "input", "constant"])
        values = random.integers(*bounds, batch * lines * depth + 16, endpoint=True)
        buffer = Buffer("x", values.size, *bounds, role, values if role == "constant" else None)
        offset = Buffer("offset", 1, 0, 16, "input")
        inputs |= {buffer: values, offset: np.array([pick([5, 16])])}
        dynamic = pick([None, None, None, View(offset, 0, (0, 0, 0, 0))])
        factors.append(ir.load(View(buffer, 0, tuple(strides), dynamic)))
    total = ir.reduce(p.ADD, (depth,), ir.apply(p.MUL, *factors))
    narrowed = ir.apply(p.SATURATE, ir.apply(p.ROUND, total, max(total.bits - 16, 1)), *pick([BYTE, SHORT]))
    return stored((batch, rows, columns), pick([total, narrowed]))


def stream_at_random(monkeypatch, random):
    """Half the time, with the rows staying in local memory."""
    monkeypatch.setattr(streams, "SMALLEST", 0)
    monkeypatch.setattr(planner, "SMALLEST_FUSED", 0)

    def one(self, product):
        plans = list(streams.plans(product, self.machine.units))
        staying = [plan for plan in plans if plan.rows_stay]
        plans = staying if staying and random.random() < 0.5 else plans
        for plan in plans and [plans[random.integers(len(plans))]]:
            plan.__dict__["cost"] = -len(product.members) * 1e9
            yield plan

    monkeypatch.setattr(planner.GpuPlanner, "product_plans", one)


@pytest.mark.parametrize("seed", range(8))
def test_streamed_products_in_any_plan(hopper, check, seed, monkeypatch):
    random, inputs = np.random.default_rng(seed), {}
    hopper.units = (3, 7, 24, hopper.units)[seed % 4]
    stream_at_random(monkeypatch, random)
    steps = [random_product(random, inputs) for _ in range(6)]
    assert all(Product.of(prepared(kernel)) for kernel in steps)
    check(hopper, steps, inputs)


@pytest.mark.parametrize("seed", range(4))
def test_streamed_products_that_join_rows_see_each_upload(hopper, devices, seed, monkeypatch):
    random = np.random.default_rng(seed)
    hopper.units = 7
    stream_at_random(monkeypatch, random)
    target = load_target(
        f"isa-step:inputs=140,units=138,batch={(2000, 1111)[seed // 2]},bits={8 << seed % 2}"
    )
    other = {"x": 20 * random.laplace(size=target.inputs["x"].shape), "rate": 0.01}
    assert agree(hopper, devices("numpy"), target.program, target.inputs, other) > 0


@pytest.mark.parametrize("seed", range(4))
def test_streamed_products_that_end_in_tables(hopper, check, seed, monkeypatch):
    """Two tables are read at their points, and a third there and between them."""
    random, inputs = np.random.default_rng(seed), {}
    hopper.units = 7
    stream_at_random(monkeypatch, random)
    steps = []
    for kernel in (random_product(random, inputs) for _ in range(6)):
        value = ir.apply(p.SATURATE, ir.apply(p.ROUND, kernel.reduction, kernel.reduction.bits - 12), *BYTE)
        tables = [Buffer("table", 257, *SHORT, "constant", random.integers(*SHORT, 257)) for _ in range(3)]
        found = [ir.lookup(ir.apply(p.MUL, value, 256), table) for table in tables]
        found.append(ir.lookup(ir.apply(p.MUL, value, 100), tables[2]))
        steps.append(stored(kernel.shape, functools.reduce(functools.partial(ir.apply, p.ADD), found)))
    check(hopper, steps, inputs)


def test_products_that_fetch_all_their_terms_at_once(graphics, check, monkeypatch):
    if graphics.dialect == "threads":
        pytest.skip("they need tensor cores")
    monkeypatch.setattr(direct, "WARPS", ())
    monkeypatch.setattr(streams, "TEAMS", ())
    graphics.units = 1000
    random, inputs = np.random.default_rng(0), {}
    steps = [random_product(random, inputs) for _ in range(12)]
    plans = [
        plan for kernel in steps for plan in planner.GpuPlanner(graphics.machine).cheapest(prepared(kernel))
    ]
    assert any(getattr(plan, "is_whole", False) for plan in plans)
    check(graphics, steps, inputs)
