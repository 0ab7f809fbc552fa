"""TFLite models in LiteRT's interpreter, with its default delegate, XNNPACK."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter


def interpreter(model: Path, cores: int) -> Callable[[np.ndarray], np.ndarray]:
    """A function from one input to the first output."""
    loaded = Interpreter(str(model), num_threads=cores)
    loaded.allocate_tensors()
    given, result = loaded.get_input_details()[0], loaded.get_output_details()[0]

    def run(x: np.ndarray) -> np.ndarray:
        loaded.set_tensor(given["index"], x)
        loaded.invoke()
        return loaded.get_tensor(result["index"])

    return run
