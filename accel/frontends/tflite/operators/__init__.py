"""The operators. Importing a module enters its own in the registry."""

from accel.frontends.tflite.operators import (
    arithmetic,
    functions,
    indexing,
    layers,
    recurrent,
    reductions,
    shapes,
)

__all__ = ["arithmetic", "functions", "indexing", "layers", "recurrent", "reductions", "shapes"]
