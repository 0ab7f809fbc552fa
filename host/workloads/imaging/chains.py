"""What a chain of image operators takes and gives. It imports no compiler, so kept programs start soon."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from accel.errors import InputError
from accel.ir.program import Program

if TYPE_CHECKING:
    from accel.graph.tensor import Tensor

Chain = Callable[..., "Tensor | Mapping[str, Tensor]"]

RESULT = "result"


def planes(image: np.ndarray) -> np.ndarray:
    """An array [y, x] or [y, x, channel] as operators see it, with its channels first."""
    if image.dtype.str[1:] not in ("u1", "u2") or image.ndim not in (2, 3) or image.shape[2:] > (4,):
        raise InputError(
            f"an image is uint8 or uint16, and [y, x] or [y, x, up to 4 channels], "
            f"not {image.dtype} of shape {image.shape}"
        )
    return np.moveaxis(image, 2, 0) if image.ndim == 3 else image


class CompiledChain(NamedTuple):
    """`interleaved` names the ports with their channels last, and `pixel_types` those that are images."""

    program: Program
    inputs: list[str]
    interleaved: list[str]
    pixel_types: dict[str, str]
