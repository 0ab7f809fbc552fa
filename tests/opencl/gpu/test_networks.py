"""Direct products, channels last and fused rows: the same bits and saturations as on NumPy."""

import functools
import math
from collections import Counter

import numpy as np
import pytest

import accel
from accel import layers
from accel.ir import expr as ir
from accel.ir import primitives as p
from accel.ir.batching import batched
from accel.ir.format import Format
from accel.ir.program import Kernel, Store, kernels
from accel.ir.view import Buffer, View
from accel.opencl.gpu import layouts, planner, rows
from accel.opencl.gpu.direct import products as direct
from accel.opencl.gpu.sharing import shared
from accel.opencl.gpu.streams import products as streams
from accel.opencl.product import Product
from accel.opencl.rewrites import prepared
from accel.opencl.schedule import planned
from tests.support.attention import attention
from tests.support.graphics import BYTE, SHORT, UNSIGNED, agree, stored


def seeds(quick, count):
    return [pytest.param(seed, marks=[pytest.mark.full] * (seed >= quick)) for seed in range(count)]


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def force_at_random(monkeypatch, random, plans_of):
    """Each product gets one of some plans, if it has any. Returns a list that gathers them."""
    chosen = []

    def one(self, product):
        if plans := list(plans_of(product, self.machine)):
            chosen.append(pick(random, *plans))
            chosen[-1].__dict__["cost"] = -1e9
            yield chosen[-1]

    monkeypatch.setattr(planner.GpuPlanner, "product_plans", one)
    return chosen


def direct_plans(product, machine):
    return direct.plans(product, machine.units, machine.has_tensor_cores)


def streamed_plans(product, machine):
    return streams.plans(product, machine.units)


def direct_product(random, inputs, source):
    """Lines lie in padded rows, whose padding holds values too."""
    choose = functools.partial(pick, random)
    batch, height, width, depth = (
        choose(1, 3),
        choose(21, 49, 70),
        choose(14, 24, 37, 64),
        choose(12, 64, 197),
    )
    width += -width % 32 * (source == "lines")
    pitch = depth + -depth % choose(4, 16)

    def operand(strides, size, role):
        bounds = choose(BYTE, UNSIGNED, SHORT)
        values = random.integers(*bounds, batch * size, endpoint=True)
        buffer = Buffer("x", values.size, *bounds, role, values if role == "constant" else None)
        inputs[buffer] = values
        return ir.load(View(buffer, 0, (choose(0, size) if role == "constant" else size, *strides)))

    left = operand((pitch, 0, 1), height * pitch, "input")
    strides = (0, 1, width) if source == "lines" else (0, pitch, 1)
    right = operand(strides, width * pitch, "constant" if source == "packed" else "input")
    total = ir.reduce(p.ADD, (depth,), ir.apply(p.MUL, left, right))
    bias = Buffer.constant("bias", random.integers(-999, 999, width))
    biased = ir.apply(p.ADD, ir.apply(p.ROUND, total, total.bits - 16), ir.load(View(bias, 0, (0, 0, 1))))
    value = choose(total, ir.apply(p.SATURATE, biased, *BYTE), ir.apply(p.SATURATE, biased, -999, 999))
    row = width + -width % choose(1, 16)
    result = Buffer("result", batch * height * row, value.low, value.high, fill=0)
    view = View(result, 0, (height * row, row, 1))
    product = Kernel("product", (batch, height, width), (Store(view, value),))
    return [product, stored((result.size,), ir.load(View(result, 0, (1,))))]


@pytest.mark.parametrize("seed", seeds(1, 8))
def test_direct_products_in_any_plan(graphics, check, seed, monkeypatch):
    random, inputs = np.random.default_rng(seed), {}
    chosen = force_at_random(monkeypatch, random, direct_plans)
    steps = [
        step for source in ("packed", "terms", "lines") for step in direct_product(random, inputs, source)
    ]
    check(graphics, steps, inputs)
    assert len(chosen) >= 2


def convolutions(random):
    """A first layer, pooling, a depthwise layer, a shortcut and a concatenation, in formats that saturate."""
    choose = functools.partial(pick, random)

    def layer(x, filters, size, stride=1, groups=1):
        weights = random.normal(size=(filters, x.shape[0] // groups, size, size))
        weights /= np.sqrt(weights[0].size)
        options = {"stride": stride, "padding": size // 2, "groups": groups, "bits": choose(8, 8, 16)}
        return layers.conv(x, weights, random.normal(size=filters), **options).narrow(
            Format(choose(8, 16), 6)
        )

    x, channels = accel.input("x", (3, 22, 26), Format(8, 5)), choose(16, 20, 32)
    first = layers.max_pool(
        layer(x, channels, choose(3, 5), stride=2), (3, 3), stride=choose(1, 2), padding=1
    )
    mixed = (layer(layer(first, channels, 3, groups=channels), channels, 1) + first).narrow(Format(8, 5))
    return accel.Graph({"y": layer(accel.concatenate([mixed, first.narrow(Format(8, 5))]), 16, 3)}).compile()


@pytest.mark.parametrize("seed", seeds(1, 6))
def test_convolutions_with_their_channels_last(graphics, devices, seed, monkeypatch):
    random = np.random.default_rng(seed)
    program = batched(convolutions(random), 2)
    force_at_random(monkeypatch, random, direct_plans)
    moved = [Product.of(prepared(kernel)) for kernel in layouts.laid_out(program).values()]
    dense = [each for each in moved if each and each.rows.axes and each.columns.axes]
    assert [1 in (each.rows.terms[-1][1], each.columns.terms[-1][1]) for each in dense] == [True] * 3
    assert agree(graphics, devices("numpy"), program, {"x": random.normal(size=(2, 3, 22, 26))}) > 0


@pytest.mark.parametrize("seed", range(6))
def test_streamed_convolutions(hopper, devices, seed, monkeypatch):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(streams, "SMALLEST", 0)
    force_at_random(monkeypatch, random, streamed_plans)
    agree(
        hopper, devices("numpy"), batched(convolutions(random), 3), {"x": random.normal(size=(3, 3, 22, 26))}
    )


@pytest.mark.parametrize("seed", seeds(1, 8))
def test_attention_and_normalisation_are_fused(graphics, devices, seed, monkeypatch):
    """With few compute units the products join the softmax between them, and with many they stay apart."""
    random = np.random.default_rng(seed)
    monkeypatch.setattr(rows, "FEWEST_ELEMENTS", 0)
    graphics.units = (1, 100, 20, 100)[seed % 4]
    tokens, width = pick(random, 53, 67, 133), pick(random, 32, 64, 72)
    x = accel.input("x", (2, tokens, width), Format(16, 10))
    normal = layers.standardise(x, -1).narrow(Format(pick(random, 8, 16), 6))
    weights = layers.softmax((accel.einsum("hic,hjc->hij", normal, normal) / width).narrow(Format(8, 7)))
    program = accel.Graph({"y": accel.einsum("hij,hjc->ihc", weights, x).narrow()}).compile()
    schedule = planned(program, planner.GpuPlanner(graphics.machine))
    assert len(schedule.routines) == (2, 4)[seed % 2] < sum(1 for _ in kernels(program.steps))
    assert agree(graphics, devices("numpy"), program, {"x": random.normal(size=x.shape)}) > 0


@pytest.mark.parametrize("seed", seeds(1, 6))
def test_attention_that_divides_last_is_fused(graphics, devices, seed, monkeypatch):
    """Each row's divisor passes through local memory too."""
    random = np.random.default_rng(seed)
    monkeypatch.setattr(rows, "FEWEST_ELEMENTS", 0)
    graphics.units = pick(random, 1, 20)
    graph = attention(pick(random, 53, 67, 133), pick(random, 32, 64), masked=seed % 3 == 2)
    samples = [{"x": random.normal(size=graph.inputs["x"].shape)} for _ in range(2)]
    program = batched(graph.compile(samples, bits=8), 2)
    schedule = planned(program, planner.GpuPlanner(graphics.machine))
    _, scores, means, _ = (kernel for kernel in program.steps if kernel.macs)
    assert schedule.runs[scores] and not schedule.runs[means]
    agree(graphics, devices("numpy"), program, {"x": random.normal(size=program.ports["x"].shape)})


def test_a_row_that_reads_another_is_not_fused(graphics, check, monkeypatch):
    monkeypatch.setattr(rows, "FEWEST_ELEMENTS", 0)
    x = Buffer("x", 40 * 40, *BYTE, "input")
    element = ir.load(View(x, 0, (40, 1)))
    sums = stored((40,), ir.reduce(p.ADD, (40,), element), "temporary")
    by_column = ir.load(View(sums.writes[0].buffer, 0, (0, 1)))
    steps = [sums, stored((40, 40), ir.apply(p.ADD, element, by_column))]
    check(graphics, steps, {x: np.random.default_rng(0).integers(*BYTE, x.size)})


@pytest.mark.parametrize("seed", seeds(1, 8))
def test_a_convolution_of_a_port_sees_each_upload(graphics, devices, seed, monkeypatch):
    """The port keeps its channels first, and a copy has them last."""
    random = np.random.default_rng(seed)
    choose = functools.partial(pick, random)
    monkeypatch.setattr(streams, "SMALLEST", 0)
    is_streamed = graphics.dialect == "wgmma" and seed % 4

    def channels_last(product, machine):
        if product and any(view.buffer.role == "temporary" for view in product.kernel.reads):
            return (streamed_plans if is_streamed else direct_plans)(product, machine)
        return []

    chosen = force_at_random(monkeypatch, random, channels_last)
    layer = f"cin={choose(16, 48)},cout={choose(24, 70)},size={choose(14, 19)},stride={choose(1, 2)}"
    target = accel.load_target(f"conv:{layer},kernel=3,bits={choose(8, 16)}")
    program = batched(target.program, 2)
    feeds = [{"x": random.normal(size=program.ports["x"].shape)} for _ in range(2)]
    agree(graphics, devices("numpy"), program, *feeds)
    assert chosen


@pytest.mark.parametrize("seed", seeds(2, 12))
@pytest.mark.parametrize("is_read_later", [True, False])
def test_maps_of_slices_follow_a_product(graphics, check, seed, is_read_later, monkeypatch):
    """Slices of whole heads or of whole bundles join it. One that cuts a bundle, or is reversed, does not."""
    random = np.random.default_rng(seed)
    monkeypatch.setattr(rows, "FEWEST_ELEMENTS", 0)
    monkeypatch.setattr(streams, "SMALLEST", 0)
    is_streamed = graphics.dialect == "wgmma" and seed % 3
    own_plans = streamed_plans if is_streamed else direct_plans
    force_at_random(
        monkeypatch, random, lambda *given: (x for x in own_plans(*given) if x.product.columns.is_constant)
    )
    tokens, width, depth = pick(random, 37, 70), 96, 64
    x = Buffer("x", tokens * depth, *BYTE, "input")
    weights = Buffer.constant("weights", random.integers(*BYTE, width * depth))
    # The result lies by heads of 16 columns, or by tokens.
    shape, strides = ((6, tokens, 16), (16 * tokens, 16, 1)) if seed % 2 else ((tokens, width), (width, 1))
    factors = [(0, depth, 0), (16 * depth, 0, depth)] if seed % 2 else [(depth, 0), (0, depth)]
    terms = (ir.load(View(buffer, 0, (*each, 1))) for buffer, each in zip((x, weights), factors))
    total = ir.reduce(p.ADD, (depth,), ir.apply(p.MUL, *terms))
    role = "output" if is_read_later and seed % 4 in (0, 3) else "temporary"
    product = stored(shape, ir.apply(p.SATURATE, ir.apply(p.ROUND, total, 2), *SHORT), role)

    def scaled(start, count, step=1):
        extents = (count * tokens,) if seed % 2 else (tokens, count)
        offset, own = (start * tokens, (step,)) if seed % 2 else (start, (width, step))
        bias = Buffer.constant("bias", random.integers(-99, 99, math.prod(extents)))
        value = ir.apply(
            p.ADD, *map(ir.load, (View(product.writes[0].buffer, offset, own), View.whole(bias, extents)))
        )
        return stored(extents, ir.apply(p.SATURATE, ir.apply(p.ROUND, value, 7), *BYTE))

    steps = [product, scaled(0, 32), scaled(64, 16), scaled(*pick(random, (8, 32), (48, 16, -1)))]
    assert product.writes[0].strides == strides
    steps = steps if is_read_later else steps[:3]
    users = Counter(buffer for step in steps for buffer in step.buffers)
    plan, count = planner.GpuPlanner(graphics.machine).shared_plan(steps, users)
    assert count == 3
    assert plan.epilogue.is_stored == is_read_later
    assert check(graphics, steps, {x: random.integers(*BYTE, x.size)}) > 0


@pytest.mark.parametrize("seed", seeds(1, 4))
def test_layers_that_differ_only_in_numbers_share_a_kernel(graphics, check, seed):
    random = np.random.default_rng(seed)
    x = Buffer("x", 500, -(2**20), 2**20, "input")

    def layer(size):
        factor, shift, floor = map(int, random.integers((-(2**14), 14, -99), (-(2**13), 17, -30)) | (1, 0, 0))
        scaled = ir.apply(p.ROUND, ir.apply(p.MUL, ir.load(View(x, 0, (1,))), factor), shift)
        return stored((size,), ir.apply(p.SATURATE, ir.apply(p.MAX, scaled, floor), -20, 99_999))

    steps = [layer(size) for size in (500, 500, 500, 300)]
    own = planner.GpuPlanner(graphics.machine)
    routines = [routine for step in steps for plan in own.cheapest(step) for routine in plan.routines()]
    assert [list(each.users) for each in shared(routines)] == [[0, 1, 2], [3]]
    assert check(graphics, steps, {x: random.integers(x.low, x.high, x.size)}) > 0
