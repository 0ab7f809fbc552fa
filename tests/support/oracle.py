"""The graph API's exact operations in plain NumPy, sharing no code with accel."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

minimum, maximum, floor, sign = np.minimum, np.maximum, np.floor, np.sign
concatenate, stack, einsum, cumsum = np.concatenate, np.stack, np.einsum, np.cumsum
broadcast_to, clip = np.broadcast_to, np.clip


def constant(values, format=None):
    return np.array(values, np.float64)


def narrow(x, format):
    return np.clip(np.floor(x * 2.0**format.fraction + 0.5), format.low, format.high) / 2.0**format.fraction


def relu(x):
    return np.maximum(x, 0)


def equal(a, b):
    return (a == b) * 1.0


def where(condition, a, b):
    return np.where(condition != 0, a, b)


def exponent(x):
    return np.floor(np.log2(x))


def ldexp(x, power, format):
    return narrow(x * 2.0**power, format)


def windows(x, size, *, stride, dilation):
    reach = [(length - 1) * spacing + 1 for length, spacing in zip(size, dilation)]
    every = sliding_window_view(x, reach, range(-len(size), 0))
    return every[(..., *(slice(None, None, step) for step in (*stride, *dilation)))]


def pad(x, widths, mode="constant", value=0.0):
    options = {"constant_values": value} if mode == "constant" else {}
    return np.pad(x, [(0, 0)] * (x.ndim - len(widths)) + widths, mode.replace("replicate", "edge"), **options)


def _positions(index, extent):
    return np.clip(np.floor(index) + extent * (index < 0), 0, extent - 1).astype(int)


def take(x, index, axis):
    return np.take(x, _positions(index, x.shape[axis]), axis)


def put(x, index, row):
    result = np.array(x)
    result[_positions(index, len(x))] = row
    return result


def scatter_add(length, index, rows):
    result = np.zeros((length, *rows.shape[index.ndim :]))
    np.add.at(result, _positions(index, length), rows)
    return result


def repeat(count, body, *variables, formats):
    for _ in range(count):
        variables = body(*variables)
    return variables
