"""A network from a file as a function of tensors, which can be cut, joined to others and trained."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from accel.errors import InputError
from accel.frontends.formats import read_network
from accel.graph import ops
from accel.graph.batched import batched
from accel.graph.computation import Computation
from accel.graph.rewriting import substituted
from accel.graph.tensor import Tensor, ordered
from accel.learning.layers import layers_of
from accel.learning.scope import Scope
from accel.quantisation.patterns import recognised
from accel.quantisation.structure import values_of


class Imported:
    """An ONNX or TFLite network with one input. Call it on a batch, with a `Scope` to train it.

    Args:
        path: The model's file.
        start: The name of a tensor that stands in for its input.
        end: The name of a tensor that stands in for its output. What follows need not be supported.
        name: Goes before its parameters' names, to tell them from another network's.

    Raises:
        InputError: If the file cannot be imported, has several inputs, or has no such tensor.
    """

    def __init__(
        self, path: str | Path, *, start: str | None = None, end: str | None = None, name: str = ""
    ) -> None:
        self.model = read_network(path, None if end is None else [end])
        """As the front end read it."""
        if len(self.model.inputs) != 1:
            raise InputError(f"{path}: has {len(self.model.inputs)} inputs, and only one can be given here")
        ((self.input_name, self.declared),) = self.model.inputs.items()
        self._start, self._end, self._prefix = start, end, f"{name}." if name else ""
        if start is not None:
            self._end = self.output_name(self._shape_for(1, None))
            self.model = read_network(path, [start, self._end])

    def output_name(self, shape: tuple[int, ...]) -> str:
        """Find what the file calls the output.

        Args:
            shape: That of the file's input.

        Returns:
            Its name.

        Raises:
            InputError: If there are several, and no `end` chooses one.
        """
        names = [self._end] if self._end else list(self.model.translate({self.input_name: shape}).outputs)
        if len(names) != 1:
            raise InputError(f"{self.model.name}: has the outputs {', '.join(names)}; name one as the end")
        return names[0]

    def __call__(self, x: Tensor, scope: Scope | None = None, *, last: int | None = None) -> Tensor:
        """Apply the network.

        Args:
            x: A batch of any length.
            scope: Gains the weights, scales and biases as parameters. Without one they are frozen.
            last: Leave all but so many of the last layers frozen.

        Returns:
            Its output.

        Raises:
            InputError: If the batch does not fit the network, or a quantised layer is to be trained.
        """
        return self._applied(x, scope, last, headless=False)

    def features(self, x: Tensor, scope: Scope | None = None, *, last: int | None = None) -> Tensor:
        """Apply the network without its last layer, so that another can take its place.

        Args:
            x: A batch of any length.
            scope: Gains the weights, scales and biases as parameters. Without one they are frozen.
            last: Leave all but so many of the remaining layers frozen.

        Returns:
            What that layer reads.

        Raises:
            InputError: If the batch does not fit the network, or a quantised layer is to be trained.
        """
        return self._applied(x, scope, last, headless=True)

    def _shape_for(self, count: int, example: tuple[int, ...] | None) -> tuple[int, ...]:
        """The file's own input for so many examples: one of them, if its batch is fixed at that."""
        declared = self.declared.shape or ((None, *example) if example else None)
        if declared is None or (example is None and None in declared[1:]):
            raise InputError(
                f"{self.model.name}: leaves its input's shape open, so it cannot start elsewhere"
            )
        if declared[0] not in (None, 1, count):
            raise InputError(f"{self.model.name}: takes batches of {declared[0]}, not {count}")
        fixed = tuple(n for n in declared[1:] if n)
        return declared[0] or count, *(example if example and None in declared[1:] else fixed)

    def _applied(self, x: Tensor, scope: Scope | None, last: int | None, *, headless: bool) -> Tensor:
        shape = self._shape_for(len(x), None if self._start else x.shape[1:])
        graph = self.model.translate({self.input_name: shape}).graph
        if graph is None or self.input_name not in graph.inputs:
            raise InputError(f"{self.model.name}: its output does not depend on its input")
        entry = graph.outputs[self._start] if self._start else graph.inputs[self.input_name]
        if [n for n in entry.shape[1:] if n > 1] != [n for n in x.shape[1:] if n > 1]:
            raise InputError(
                f"{self.model.name}: takes examples of shape {entry.shape[1:]}, not {x.shape[1:]}"
            )
        # A stand-in hides all that comes before the entry.
        own = Tensor(ops.Input("", None, 16), [], entry.shape)
        (result,) = substituted([graph.outputs[self._end or self.output_name(shape)]], {entry: own})
        if any(isinstance(each.op, ops.Input) and each is not own for each in ordered([result])):
            raise InputError(f"{self.model.name}: has a way round '{self._start}'; start where all ways meet")
        (result,) = recognised(Computation({"result": result})).roots
        if headless:
            result = self._before_last_layer(result)
        if scope:
            result = self._trainable(result, scope, last)
        if shape[0] == len(x):
            return substituted([result], {own: x.reshape(own.shape)})[0]
        each = batched(result, own, x.reshape(len(x), *own.shape))
        return each.reshape(len(x), *result.shape[1:]) if result.shape[:1] == (1,) else each

    def _before_last_layer(self, result: Tensor) -> Tensor:
        if not (layers := layers_of(result)):
            raise InputError(f"{self.model.name}: has no layer with weights")
        return layers[-1].operand

    def _trainable(self, result: Tensor, scope: Scope, last: int | None) -> Tensor:
        layers = layers_of(result)
        if last is not None and not 0 <= last <= len(layers):
            raise InputError(f"{self.model.name}: has {len(layers)} layers to train, not {last}")
        chosen = layers if last is None else layers[len(layers) - last :]
        if chosen and any(isinstance(each.op, ops.Quantise) for each in ordered([result])):
            raise InputError(
                f"{self.model.name}: is quantised; train its float original, or only a new last layer"
            )
        parameters = {
            tensor: scope.parameter(self._prefix + name, np.asarray(values_of(tensor)))
            for layer in chosen
            for name, tensor in layer.constants.items()
        }
        return substituted([result], parameters)[0]
