"""Single layers on seeded data."""

from __future__ import annotations

import math

import numpy as np

from accel.graph.functions import tanh
from accel.graph.reductions import einsum
from accel.graph.shapes import windows
from accel.graph.tensor import constant
from accel.graph.variables import input
from accel.host.targets.target import Target, check_sizes, on_seeded_data
from accel.ir.format import Format
from accel.quantisation.graph import Graph


def matmul(random: np.random.Generator, m: int = 300, n: int = 300, k: int = 2000, bits: int = 16) -> Target:
    check_sizes("matmul", bits, (m, k), (k, n), (m, n))
    inputs = {"a": random.normal(size=(m, k)), "b": random.normal(size=(k, n))}
    a, b = (input(name, values.shape, bits=bits) for name, values in inputs.items())
    return on_seeded_data(Graph({"y": (a @ b).narrow(bits=bits).named("matmul")}), inputs)


def conv(
    random: np.random.Generator,
    cin: int = 1,
    cout: int = 6,
    size: int = 128,
    kernel: int = 6,
    stride: int = 2,
    bits: int = 16,
) -> Target:
    check_sizes("conv", bits, (cin, size, size), (cout, size, size), (cout, cin, kernel, kernel))
    weights = constant(random.normal(size=(cout, cin, kernel, kernel)) / (kernel * math.sqrt(cin)))
    bias = random.normal(size=(cout, 1, 1)) / 4
    x = input("x", (cin, size, size), bits=bits)
    patches = windows(x, (kernel, kernel), stride=stride)
    potential = einsum("fcij,cyxij->fyx", weights.narrow(bits=bits), patches) + bias
    y = tanh(potential).narrow(Format(bits, bits - 2)).named("conv")
    return on_seeded_data(Graph({"y": y}), {"x": random.normal(size=x.shape)})
