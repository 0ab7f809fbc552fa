"""The layers of convolutional networks, on tensors of shape (..., channels, *positions).

Axes before the channels, such as a batch, are optional. A layer returns its exact sums: apply the activation,
then `narrow`, and the whole layer becomes one kernel.
"""

from accel.layers.linear import conv, conv_transpose, dense
from accel.layers.normalisation import log_softmax, softmax, standardise
from accel.layers.pooling import average_pool, global_average_pool, max_pool

__all__ = [
    "average_pool",
    "conv",
    "conv_transpose",
    "dense",
    "global_average_pool",
    "log_softmax",
    "max_pool",
    "softmax",
    "standardise",
]
