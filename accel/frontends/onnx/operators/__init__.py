"""The operators. Importing a module enters its own in the registry."""

from accel.frontends.onnx.operators import (
    arithmetic,
    attention,
    einsum,
    functions,
    fused,
    indexing,
    logic,
    normalisation,
    pooling,
    products,
    quantised,
    recurrent,
    reductions,
    resize,
    sampling,
    shapes,
)

__all__ = [
    "arithmetic",
    "attention",
    "einsum",
    "functions",
    "fused",
    "indexing",
    "logic",
    "normalisation",
    "pooling",
    "products",
    "quantised",
    "recurrent",
    "reductions",
    "resize",
    "sampling",
    "shapes",
]
