"""The operators. Importing a module enters its own in the registry."""

from accel.frontends.tflite.operators import arithmetic, functions, layers, reductions, shapes

__all__ = ["arithmetic", "functions", "layers", "reductions", "shapes"]
