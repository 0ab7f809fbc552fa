"""Small seeded networks of integers: convolutions, pooling, residual paths and dense layers."""

import numpy as np

import accel


def random_network(seed):
    random = np.random.default_rng(seed)

    def weights(*shape):
        return accel.constant(random.integers(-8, 8, shape))

    def narrowed(sums):
        return accel.clip(accel.floor(sums / 16), 0, 15)

    def conv(x, channels, kernel, stride=1):
        filters = weights(channels, x.shape[0], kernel, kernel)
        return narrowed(accel.layers.conv(x, filters, stride=stride, padding=kernel // 2))

    x = accel.input("x", (int(random.integers(1, 4)), *random.integers(4, 9, 2).tolist()), accel.Format(4))
    for kind in random.integers(0, 4, random.integers(0, 3)):
        if kind == 0:
            x = x + conv(conv(x, int(random.integers(1, 5)), 3), x.shape[0], 1)
        elif kind == 1 and min(x.shape[1:]) > 3:
            x = accel.layers.max_pool(x, (2, 2))
        else:
            x = conv(x, int(random.integers(2, 7)), int(random.choice([1, 3])), int(random.integers(1, 3)))
    for _ in range(random.integers(0, 4)):
        x = narrowed(weights(int(random.choice([4, 6, 12, 16])), x.size) @ x.reshape(-1))
    return accel.Graph({"y": x + 1}).compile()
