"""The operators. Importing a module enters its own in the registry."""

from accel.frontends.onnx.operators import (
    arithmetic,
    functions,
    normalisation,
    pooling,
    products,
    quantised,
    reductions,
    resize,
    shapes,
)

__all__ = [
    "arithmetic",
    "functions",
    "normalisation",
    "pooling",
    "products",
    "quantised",
    "reductions",
    "resize",
    "shapes",
]
