"""Attention as exporters spell it."""

import numpy as np

import accel
from accel import layers


def attention(tokens, width=16, masked=False):
    """Two heads, whose queries, keys and values come from one layer and differ ten times in size."""
    random = np.random.default_rng(0)
    sizes = np.repeat([3, 1, 0.3], 2 * width)
    joined = accel.input("x", (tokens, 32)) @ (random.normal(size=(32, 6 * width)) / 32**0.5 * sizes)
    queries, keys, values = joined.reshape(tokens, 3, 2, width).transpose(1, 2, 0, 3)
    scores = (queries * (0.5 / width**0.5)) @ keys.transpose(0, 2, 1)
    if masked:
        scores = scores + np.triu(np.full((tokens, tokens), -np.inf), 1)
    mixed = (layers.softmax(scores) @ values).transpose(1, 0, 2).reshape(tokens, 2 * width)
    return accel.Graph({"y": mixed @ random.normal(size=(2 * width, 8))})
