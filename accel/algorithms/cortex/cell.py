"""Cell types: a function that describes one cell makes a layer of them.

The function runs once. Each thing that it reads from its `Cell` is a placeholder tensor, and is noted. The
notes decide where the layer's cells lie and when they first have a value. When a network is built,
`vectorise` replaces each placeholder with the fields of all the cells, and repeats the function's operations
on those.
"""

from __future__ import annotations

import functools
import inspect
import math
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol, cast, overload

import numpy as np

from accel.algorithms.arguments import Size, count, pair, positive
from accel.algorithms.cortex.fields import Field, Span, disc
from accel.algorithms.cortex.network import Layer, Streams
from accel.algorithms.cortex.space import Axis, Timing
from accel.algorithms.cortex.vectorise import check_supported, vectorise
from accel.errors import GraphError
from accel.graph import ops
from accel.graph.elements import where
from accel.graph.tensor import Operand, Tensor, as_tensor, constant


class Neighbours(NamedTuple):
    """The box round a disc of cells, and [y, x] with 1 inside the disc and 0 outside."""

    values: Tensor
    inside: Tensor


@dataclass(frozen=True, eq=False)
class _Read:
    """A field that a cell reads: `size` cells of a layer, over `frames` of its values."""

    layer: Layer
    size: tuple[int, int]
    frames: int | None

    @property
    def span(self) -> int:
        return ((self.frames or 1) - 1) * self.layer.timing.period

    @property
    def lag(self) -> float:
        return self.layer.timing.lag + self.span / 2

    def delay(self, lag: float) -> int:
        """The frames to wait so that these inputs are centred on the same time as the cell."""
        return math.floor(lag - self.lag)

    def spans(self, cells: Layer) -> tuple[Span, Span]:
        rows, columns = self.size
        return Span.nearest(self.layer.y, cells.y, rows), Span.nearest(self.layer.x, cells.x, columns)

    def field(self, streams: Streams, cells: Layer) -> Field:
        image = streams.recent(self.layer, self.frames or 1, self.delay(cells.timing.lag))
        return Field(image if self.frames else image[:, 0], *self.spans(cells))


class Cell:
    """One cell's view of the network. `cell_type` makes one, and passes it to the cell's function.

    Args:
        on: The layer whose positions the cells take. With None, it is the first that they read.
    """

    def __init__(self, on: Layer | None) -> None:
        self._axes = (on.y, on.x) if on else None
        self._reads: list[_Read] = []
        self._bindings: dict[Tensor, Callable[..., Tensor | Field]] = {}

    @property
    def position(self) -> Tensor:
        """The cell's (y, x) in the common space."""

        def positions(streams: Streams, cells: Layer) -> Tensor:
            return constant(np.meshgrid(cells.y.positions, cells.x.positions, indexing="ij")).narrow()

        return self._placeholder((2,), positions)

    def nearest(self, layer: Layer, size: Size = 1, frames: int | None = None) -> Tensor:
        """Read the cells of a layer that are nearest this one.

        Args:
            layer: Any layer, at any resolution.
            size: The field's side in that layer's cells, or (rows, columns).
            frames: How many of the layer's latest values to read. None reads one, with no axis for time.

        Returns:
            [feature, y, x], or [feature, frame, y, x] with the oldest frame first.

        Raises:
            GraphError: The field is larger than the layer.
        """
        read = self._read(layer, pair(size, "a field's size"), frames)
        return self._placeholder(_shape(read, read.size), read.field)

    def within(self, layer: Layer, radius: float, frames: int | None = None, fill: float = 0) -> Neighbours:
        """Read the cells of a layer that lie within a distance of this one.

        Args:
            layer: Any layer, at any resolution.
            radius: In the common space, where the input's longer side is 1.
            frames: How many of the layer's latest values to read. None reads one, with no axis for time.
            fill: The value for the corners of the box round the disc.

        Returns:
            The box's `values`, shaped as from `nearest`, and `inside`, which is [y, x] and 1 on the disc.

        Raises:
            GraphError: The radius is not positive, or the box is larger than the layer.
        """
        positive(radius, "a radius")
        _check_layer(layer)
        y, x = self._axes = self._axes or (layer.y, layer.x)
        size = (layer.y.most_within(y.positions, radius), layer.x.most_within(x.positions, radius))
        read = self._read(layer, size, frames)

        def mask(streams: Streams, cells: Layer) -> Tensor:
            rows, columns = read.spans(cells)
            found = disc(rows.distances(layer.y, cells.y), columns.distances(layer.x, cells.x), radius)
            return found.broadcast_to(size + cells.shape[1:])

        inside = self._placeholder(size, mask)
        values = self._placeholder(_shape(read, size), read.field)
        return Neighbours(where(inside, values, fill), inside)

    def attend(
        self, layer: Layer, size: Size, window: Size, row: Operand, column: Operand, frames: int | None = None
    ) -> Tensor:
        """Read a field whose centre this cell chooses at run time.

        Args:
            layer: Any layer, at any resolution.
            size: The field's side in that layer's cells, or (rows, columns).
            window: The centre is one of the nearest so many cells: a side, or (rows, columns).
            row: The centre's row in the window. It is rounded down, and kept inside.
            column: Its column, likewise.
            frames: How many of the layer's latest values to read. None reads one, with no axis for time.

        Returns:
            The field, shaped as from `nearest`.

        Raises:
            GraphError: The fields of the whole window do not fit in the layer.
        """
        part, (down, across) = pair(size, "a field's size"), pair(window, "a window's size")
        read = self._read(layer, (part[0] + down - 1, part[1] + across - 1), frames)

        def patches(streams: Streams, cells: Layer, *offsets: Tensor) -> Tensor:
            return read.field(streams, cells).patches(part, *offsets)

        offsets = [as_tensor(offset).reshape(()) for offset in (row, column)]
        return self._placeholder(_shape(read, part), patches, *offsets)

    def _read(self, layer: Layer, size: tuple[int, int], frames: int | None) -> _Read:
        _check_layer(layer)
        if size[0] > layer.y.count or size[1] > layer.x.count:
            raise GraphError(f"a field of {size} cells does not fit in '{layer.kind}', of {layer.shape[1:]}")
        self._axes = self._axes or (layer.y.centres(size[0]), layer.x.centres(size[1]))
        self._reads.append(_Read(layer, size, frames if frames is None else count(frames, "frames")))
        return self._reads[-1]

    def _placeholder(self, shape: tuple[int, ...], binding: Callable[..., Any], *operands: Tensor) -> Tensor:
        tensor = Tensor(ops.Op(), operands, shape)
        self._bindings[tensor] = binding
        return tensor

    def _layer(self, kind: str, result: Tensor, stride: Size, every: int, *, trim: bool) -> Layer:
        if not (self._axes and self._reads):
            raise GraphError("a cell must read a layer, with cell.nearest or cell.within")
        down, across = pair(stride, "a stride")
        must_fit = self._reads if trim else []
        y = _placed(self._axes[0], [(read.layer.y, read.size[0]) for read in must_fit], down)
        x = _placed(self._axes[1], [(read.layer.x, read.size[1]) for read in must_fit], across)
        lag = max(read.lag for read in self._reads)
        first = max(read.layer.timing.first + read.span + read.delay(lag) for read in self._reads)
        period = max(read.layer.timing.period for read in self._reads) * count(every, "every")

        def build(streams: Streams) -> Tensor:
            bindings = {x: functools.partial(bind, streams, layer) for x, bind in self._bindings.items()}
            values = vectorise(result, bindings, (y.count, x.count)).reshape(layer.shape)
            return values if isinstance(result.op, ops.Narrow) else values.narrow()

        layer = Layer(kind, result.size, y, x, Timing(first, period, lag), build)
        return layer


def _check_layer(layer: object) -> None:
    if not isinstance(layer, Layer):
        raise GraphError(f"a cell reads a layer, not a {type(layer).__name__}")


def _shape(read: _Read, size: tuple[int, int]) -> tuple[int, ...]:
    time = (read.frames,) if read.frames else ()
    return (read.layer.features, *time, *size)


def _placed(axis: Axis, fields: list[tuple[Axis, int]], stride: int) -> Axis:
    """Every `stride`-th of the cells whose fields all lie inside their layers."""
    fits = np.ones(axis.count, bool)
    for inputs, size in fields:
        starts = inputs.nearest(axis.positions, size)
        fits &= (starts >= 0) & (starts + size <= inputs.count)
    if not fits.any():
        raise GraphError("no cell has all its fields inside their layers; use smaller fields or more input")
    cells = np.flatnonzero(fits)
    return axis.part(range(cells[0], cells[-1] + 1, stride))


Arguments = ParamSpec("Arguments")


class CellType(Protocol[Arguments]):
    """A cell function without its first parameter, and with the keywords `stride`, `every` and `on`.

    Python's types cannot add keywords to a signature, so a call that uses one is checked only for those.
    """

    @overload
    def __call__(self, *args: Arguments.args, **named: Arguments.kwargs) -> Layer: ...
    @overload
    def __call__(
        self, *args: Any, stride: Size, every: int = 1, on: Layer | None = None, **named: Any
    ) -> Layer: ...
    @overload
    def __call__(self, *args: Any, every: int, on: Layer | None = None, **named: Any) -> Layer: ...
    @overload
    def __call__(self, *args: Any, on: Layer | None, **named: Any) -> Layer: ...


def cell_type(function: Callable[Concatenate[Cell, Arguments], Tensor]) -> CellType[Arguments]:
    """Make a function that describes one cell into a function that makes a layer of such cells.

    Args:
        function: Takes a `Cell` and any further arguments, and returns the cell's features. They are
            narrowed to 16 bits, unless it ends with its own `narrow`.

    Returns:
        A function of those further arguments that returns a `Layer`, or raises `GraphError` with the line
        at fault. It also takes `stride` and `every`, to keep every n-th cell and frame, and `on`, a layer
        whose positions the cells take. Without `on` they take those of the first layer that they read,
        wherever all their fields fit.

    Example:
        >>> @accel.cortex.cell_type
        ... def contrast(cell, source):
        ...     field = cell.nearest(source, 3)
        ...     return field.max() - field.min()
        >>> contrast(accel.cortex.input("image", 16), stride=2).shape
        (1, 7, 7)
    """

    @functools.wraps(function)
    def make(*args: Any, stride: Size = 1, every: int = 1, on: Layer | None = None, **named: Any) -> Layer:
        cell = Cell(on)
        try:
            result = function(cell, *args, **named)
        except Exception as error:
            cause = str(error) if isinstance(error, GraphError) else f"{type(error).__name__}: {error}"
            raise GraphError(f"{_line(function, error)}: {cause}") from error
        if not isinstance(result, Tensor):
            hint = "; join features with accel.stack" if isinstance(result, tuple | list) else ""
            raise GraphError(f"{_line(function)}: a cell returns a tensor, not {type(result).__name__}{hint}")
        check_supported(result, cell._bindings)
        try:
            return cell._layer(function.__name__, result, stride, every, trim=on is None)
        except GraphError as error:
            raise GraphError(f"{_line(function)}: {error}") from None

    # `help` should show the arguments of a call, and not the cell.
    placing = inspect.signature(make, follow_wrapped=False).parameters.values()
    parameters = {each.name: each for each in list(inspect.signature(function).parameters.values())[1:]}
    parameters |= {each.name: each for each in placing if each.kind is each.KEYWORD_ONLY}
    in_order = sorted(parameters.values(), key=lambda each: each.kind)
    make.__signature__ = inspect.Signature(in_order, return_annotation="Layer")  # type: ignore[attr-defined]
    return cast(CellType[Arguments], make)


def _line(function: Callable[..., Any], error: Exception | None = None) -> str:
    """The user's line nearest a mistake: in their cell type or, for a built-in one, where they call it."""
    code = function.__code__
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_stack()]
    places.append((code.co_filename, code.co_firstlineno))
    raised = traceback.extract_tb(error.__traceback__) if error else []
    places += [(frame.filename, frame.lineno) for frame in raised if frame.filename == code.co_filename]
    package = Path(__file__).parent
    file, line = next(place for place in reversed(places) if package not in Path(place[0]).parents)
    return f"{Path(file).name}:{line}: in the cell type '{function.__name__}'"
