"""Train a small CNN from scratch on 8,000 digits: python digits.py mnist.npz, with arrays x and y."""

import sys

import numpy as np

import accel
from accel import layers, learn


def network(x: accel.Tensor, scope: learn.Scope) -> accel.Tensor:
    x = layers.max_pool(accel.relu(scope.conv(x, 16, 5)), (2, 2))
    x = layers.max_pool(accel.relu(scope.conv(x, 32, 5)), (2, 2))
    return scope.dense(scope.dropout(x.reshape(len(x), -1), 0.25), 10)


if __name__ == "__main__":
    data = np.load(sys.argv[1])
    x, y = data["x"][:, None] / 255, data["y"]
    trained = learn.fit(network, x[:8000], y[:8000], optimiser=learn.Adam(0.003), epochs=5)
    print(f"{np.mean(trained.predict(x[8000:]).argmax(1) == y[8000:]):.2%} of the other digits are right")
    accel.save_program("digits.accel", trained.target())
