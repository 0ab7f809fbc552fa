"""What a TFLite file says, as plain values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from accel.ir.view import Shape


@dataclass(frozen=True, eq=False)
class Quantisation:
    """An integer `n` stands for `(n - zero) * step`. Both arrays broadcast against the tensor."""

    step: np.ndarray
    zero: np.ndarray


@dataclass(frozen=True, eq=False)
class Declared:
    """A tensor of the model."""

    name: str
    shape: Shape
    open_axes: tuple[int, ...]
    """The axes that may have other lengths than those of `shape`."""
    dtype: np.dtype
    quantisation: Quantisation | None
    values: np.ndarray | None
    """Those of a constant."""
    is_variable: bool = False
    """Whether it is the state of a recurrent operator."""
    problem: str = ""
    """Why no operator can use it, if none can."""


@dataclass(frozen=True, eq=False)
class Operation:
    """One use of an operator. An optional input that is left out is None."""

    kind: str
    inputs: tuple[Declared | None, ...]
    outputs: tuple[Declared, ...]
    options: Any
    """The schema's object for this operator's settings, if the file has one."""

    @property
    def name(self) -> str:
        """Operations have no names of their own, so each goes by that of its first result."""
        return self.outputs[0].name


@dataclass(frozen=True)
class Model:
    """The file's main graph, with its operations in the order in which they run."""

    tensors: list[Declared]
    operations: list[Operation]
    inputs: list[Declared]
    outputs: list[Declared]
