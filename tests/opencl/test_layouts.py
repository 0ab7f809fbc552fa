"""Temporaries with their channels last hold the same values."""

from dataclasses import replace

import numpy as np
import pytest

import accel
from accel import layers
from accel.ir.batching import batched
from accel.ir.program import kernels
from accel.opencl.cpu import layouts
from accel.opencl.cpu.planner import CpuPlanner
from accel.opencl.planning import Machine

BYTE = accel.Format(8, 4)


def network(random, samples, length=5):
    """Layers that pad, stride, join, cut and flatten their maps."""

    def conv(x, maps, size=1, **options):
        weights = random.normal(size=(maps, x.shape[1] // options.get("groups", 1), size, size))
        weights /= np.sqrt(weights[0].size)
        return layers.conv(x, weights, padding=size // 2, bits=8, **options).narrow(BYTE)

    choices = [
        lambda x: conv(x, 16, 3, stride=int(random.integers(1, 3))),
        lambda x: conv(x, x.shape[1], 3, groups=x.shape[1]),
        lambda x: conv(x, 24, 3, groups=2),
        lambda x: (x + conv(x, x.shape[1], 3)).narrow(BYTE),
        lambda x: layers.max_pool(x, (3, 3), stride=1, padding=1),
        lambda x: accel.concatenate([conv(x, 8), x], axis=1),
        lambda x: conv(x[:, 2:, ::-1], 16),
        lambda x: conv(x.reshape(samples, 2, -1, *x.shape[2:]).sum(1).narrow(BYTE), 16),
    ]
    x = conv(accel.input("x", (samples, 3, 9, 7), BYTE), 16, 3)
    for choice in random.integers(len(choices), size=length):
        x = choices[choice](x)
    flat = x.reshape(samples, -1)
    return accel.Graph(
        {"y": conv(x, 8), **({"flat": flat[:, ::3]} if random.random() < 0.3 else {})}
    ).compile()


def outcome(device, program, x):
    with device.load(program) as session:
        return {name: y.tolist() for name, y in session(x=x).items()}, session.saturations


@pytest.mark.parametrize("seed", range(24))
def test_any_choice_of_layouts_keeps_the_results(devices, seed):
    random = np.random.default_rng(seed)
    program = network(random, 1 + seed % 2)
    program = batched(program, 3) if seed % 3 == 0 else program
    own = {kernel for kernel, _ in kernels(program.steps)}
    changed = layouts.laid_out(program, lambda kernel: random.random() + (kernel in own) / 2)
    moved = replace(program, steps=tuple(changed.get(step, step) for step in program.steps))
    x = random.normal(size=program.ports["x"].shape)
    assert changed
    assert outcome(devices("numpy"), moved, x) == outcome(devices("numpy"), program, x)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(1, 12))])
def test_small_maps_have_their_channels_last_on_a_processor(devices, seed):
    random = np.random.default_rng(seed)
    program = network(random, 1 + seed % 2, length=8)
    x = random.normal(size=program.ports["x"].shape)
    assert CpuPlanner(Machine("avx512-vnni", 2)).laid_out(program)
    assert outcome(devices("cpu"), program, x) == outcome(devices("numpy"), program, x)
