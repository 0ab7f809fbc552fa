"""The operations of a graph, each with its meaning on real numbers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from accel.errors import GraphError
from accel.ir.contraction import contract
from accel.ir.format import OPERAND_BITS, Format
from accel.ir.primitives import Primitive
from accel.ir.view import Shape

if TYPE_CHECKING:
    from accel.graph.tensor import Tensor


class Op:
    def real(self, shape: Shape, *args: Any) -> Any:
        """The result, of the given shape, in floating point."""
        raise NotImplementedError

    def __str__(self) -> str:
        format = getattr(self, "format", None)
        return f"{self.label} {format}" if format else self.label

    @property
    def label(self) -> str:
        """What listings and messages call the operation."""
        return type(self).__name__.lower()


@dataclass(frozen=True, eq=False)
class Input(Op):
    name: str
    format: Format | None
    bits: int

    @property
    def label(self) -> str:
        return f"input '{self.name}'"


@dataclass(frozen=True, eq=False)
class State(Op):
    """Without a format, it takes that of its operand."""

    name: str
    format: Format | None
    initial: np.ndarray

    @property
    def label(self) -> str:
        return f"state '{self.name}'"


@dataclass(frozen=True, eq=False)
class Constant(Op):
    """Its format is chosen where it is used."""

    values: np.ndarray

    def real(self, shape: Shape, *args: Any) -> Any:
        return self.values


@dataclass(frozen=True, eq=False)
class Map(Op):
    """An exact function of each element, named in `FUNCTIONS`."""

    function: str

    def real(self, shape: Shape, *args: Any) -> Any:
        return FUNCTIONS[self.function](*args)

    @property
    def label(self) -> str:
        return self.function


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "multiply": np.multiply,
    "minimum": np.minimum,
    "maximum": np.maximum,
    "less": lambda a, b: np.less(a, b).astype(np.float64),
    "absolute": np.abs,
    "where": lambda condition, a, b: np.where(condition != 0, a, b),
    "floor": np.floor,
    "exponent": lambda x: np.frexp(np.maximum(x, 0))[1] - 1.0,
    # Passes and formulas make the rest.
    "floor_divide": lambda x, divisor: np.floor(x / divisor),
    "wide_multiply": np.multiply,
    "bound": lambda x: np.full(x.shape, np.abs(x).max()),
}


@dataclass(frozen=True, eq=False)
class Function(Op):
    """A named function of each element, such as `exp`, which stays whole until it is lowered.

    `meaning` is the function on float64 arrays, and `formula` builds it from fixed point's operations.
    `definition` builds it from other named functions, for use where the formula is not precise enough.
    """

    name: str
    meaning: Callable[..., np.ndarray]
    formula: Callable[..., Tensor]
    definition: Callable[..., Tensor] | None = None
    format: Format | None = None

    def real(self, shape: Shape, *args: Any) -> Any:
        return self.meaning(*args)

    @property
    def label(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False, kw_only=True)
class RowFunction(Function):
    """A function of whole rows along `axes`, such as the softmax. It keeps its first operand's shape.

    `gradient` takes the gradient by the result, the result and that operand, and gives the gradient by it.
    """

    axes: tuple[int, ...]
    gradient: Callable[[Tensor, Tensor, Tensor], Tensor]


@dataclass(frozen=True, eq=False, kw_only=True)
class Softmax(RowFunction):
    """`scores` makes one tensor in fixed point of the operands, which may include a count of masks."""

    scores: Callable[..., Tensor]


@dataclass(frozen=True, eq=False)
class Selection(Function):
    """Positions that are chosen by comparing the operands' elements, such as those of the greatest few."""


@dataclass(frozen=True, eq=False)
class Quantise(Op):
    """A quantised model's own rounding to whole numbers, and its limits. Both are part of its meaning.

    Halves round upwards, or to the neighbour whose remainder by 2 is `parity`.
    """

    format: Format
    parity: int | None = None

    def real(self, shape: Shape, *args: Any) -> Any:
        whole = (
            np.floor(args[0] + 0.5) if self.parity is None else np.rint(args[0] - self.parity) + self.parity
        )
        return np.clip(whole, self.format.low, self.format.high)


@dataclass(frozen=True, eq=False)
class Custom(Op):
    """A user's primitive on the integers of `format`, which its operands are rounded to."""

    primitive: Primitive
    format: Format

    def real(self, shape: Shape, *args: Any) -> Any:
        return self.format.real(self.primitive.numpy(*map(self.format.quantize, args)))


@dataclass(frozen=True, eq=False)
class Narrow(Op):
    """Round and saturate: to `format`, or to `bits` bits over the range that the tensor is found to need.

    One that is `stored` goes to memory even where its reader could compute it. One that is `unbiased` takes
    halves away from zero: where a bit or two are dropped, halves are so common that they add up in long sums.
    """

    format: Format | None
    bits: int
    stored: bool = False
    unbiased: bool = False

    def real(self, shape: Shape, *args: Any) -> Any:
        return args[0]


@dataclass(frozen=True, eq=False)
class Ldexp(Op):
    """`x * 2**n`, narrowed. `fits` says that only rounding can take it past `format`, which is no fault.

    `usual_power` takes the least and the greatest `n` that can be proved, and gives one that is sure to
    matter. Without it, only the greatest is. `bits` is the width of a format that calibration chooses.
    """

    format: Format | None
    fits: bool = False
    usual_power: Callable[[float, float], float] | None = None
    bits: int = OPERAND_BITS

    def real(self, shape: Shape, *args: Any) -> Any:
        return np.ldexp(args[0], np.floor(args[1]).astype(np.int32))


@dataclass(frozen=True, eq=False)
class Table(Op):
    """A function of one value, held at its end values outside `domain`."""

    function: Callable[[np.ndarray], np.ndarray]
    domain: tuple[float, float] | None
    format: Format | None

    def real(self, shape: Shape, *args: Any) -> Any:
        points = np.clip(args[0], *self.domain) if self.domain else args[0]
        try:
            return np.broadcast_to(np.asarray(self.function(points), np.float64), shape)
        except (TypeError, ValueError) as error:
            raise GraphError(
                "a table's function maps a NumPy array to another; wrap a function of one number in "
                f"np.vectorize, and use no tensors in it ({error})"
            ) from error


@dataclass(frozen=True, eq=False)
class Reindex(Op):
    """Result axis `i` moves `steps[i][j]` along the source's axis `j`, starting from `origin`."""

    origin: Shape
    steps: tuple[Shape, ...]

    def move(self, strides: Shape) -> tuple[int, Shape]:
        """The offset and strides that this gives a view. Strides of reduced axes stay last."""

        def along(step: Shape) -> int:
            return sum(count * stride for count, stride in zip(step, strides))

        return along(self.origin), (*map(along, self.steps), *strides[len(self.origin) :])

    def real(self, shape: Shape, *args: Any) -> Any:
        source = np.asarray(args[0])
        start: Any = (*(slice(first, None) for first in self.origin), ...)
        corner = source[start]
        return np.lib.stride_tricks.as_strided(corner, shape, self.move(source.strides)[1], writeable=False)


@dataclass(frozen=True, eq=False)
class Reshape(Op):
    def real(self, shape: Shape, *args: Any) -> Any:
        return np.reshape(args[0], shape)


@dataclass(frozen=True, eq=False)
class Assemble(Op):
    """Pieces placed side by side at `origins`, on a background of `fill` if they leave gaps.

    Pieces of different precision are rounded to fit the widest of them, or `bits` if that is more.
    """

    origins: tuple[Shape, ...]
    fill: float | None = None
    bits: int = OPERAND_BITS

    def real(self, shape: Shape, *args: Any) -> Any:
        result = np.full(shape, self.fill or 0, np.float64)
        for origin, piece in zip(self.origins, args, strict=True):
            result[tuple(slice(start, start + extent) for start, extent in zip(origin, piece.shape))] = piece
        return result


@dataclass(frozen=True, eq=False)
class Contract(Op):
    """The sum of products over the operands' trailing axes. Axes of length 1 broadcast."""

    def real(self, shape: Shape, *args: Any) -> Any:
        return contract(args[0], args[1], len(shape))


@dataclass(frozen=True, eq=False)
class Fold(Op):
    """The sum or the maximum over the operand's trailing axes."""

    maximum: bool

    def real(self, shape: Shape, *args: Any) -> Any:
        fold = np.maximum if self.maximum else np.add
        return fold.reduce(args[0], axis=tuple(range(len(shape), args[0].ndim)))

    @property
    def label(self) -> str:
        return "max" if self.maximum else "sum"


@dataclass(frozen=True, eq=False)
class Argmax(Op):
    """The lowest index of the maximum over the operand's trailing axes, as if they were flattened."""

    def real(self, shape: Shape, *args: Any) -> Any:
        return np.argmax(np.reshape(args[0], (*shape, -1)), axis=-1)


def positions(index: np.ndarray, extent: int) -> np.ndarray:
    """Indices are rounded down, count from the end if they are negative, and are then clamped."""
    whole = np.floor(np.nan_to_num(index))
    return np.clip(np.where(whole < 0, whole + extent, whole), 0, extent - 1).astype(np.intp)


@dataclass(frozen=True, eq=False)
class Take(Op):
    """Gather along `axis`."""

    axis: int

    def real(self, shape: Shape, *args: Any) -> Any:
        # `np.take` would first copy the whole operand, which may be a view of overlapping windows.
        index = positions(args[1], args[0].shape[self.axis])
        return args[0][(*[slice(None)] * self.axis, index[()], ...)]


@dataclass(frozen=True, eq=False)
class Put(Op):
    """Of (array, index, row): the array with one row replaced."""

    def real(self, shape: Shape, *args: Any) -> Any:
        result = np.array(args[0])
        result[positions(args[1], shape[0])] = args[2]
        return result


@dataclass(frozen=True, eq=False)
class ScatterAdd(Op):
    """Of (index, rows): zeros, with each row added at its index."""

    def real(self, shape: Shape, *args: Any) -> Any:
        result = np.zeros(shape)
        np.add.at(result, positions(args[0], shape[0]), args[1])
        return result


@dataclass(frozen=True, eq=False)
class Carry(Op):
    """A loop's variable, as its body sees it."""

    format: Format | None
    bits: int = OPERAND_BITS


@dataclass(frozen=True, eq=False)
class Repeat(Op):
    """A counted loop. Its operands are the variables' first values, then what the body uses from outside."""

    count: int
    carries: tuple[Tensor, ...]
    results: tuple[Tensor, ...]

    @property
    def label(self) -> str:
        return f"repeat {self.count} times"


@dataclass(frozen=True, eq=False)
class Result(Op):
    """One variable of a finished loop."""

    position: int

    def real(self, shape: Shape, *args: Any) -> Any:
        return args[0][self.position]
