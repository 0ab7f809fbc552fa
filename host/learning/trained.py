"""A network with the parameters that it learned."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from accel.frontends.network import Input, Translation
from accel.graph.tensor import Tensor
from accel.graph.variables import input
from accel.host.devices import Device, device_for
from accel.host.learning.data import checked_array
from accel.host.targets.running import run_target
from accel.host.targets.sources.networks import import_network
from accel.host.targets.target import Target
from accel.ir.view import Shape
from accel.learning.scope import Network, Scope
from accel.quantisation.graph import Graph


@dataclass(frozen=True)
class Trained:
    """What `fit` returns. Call it on a tensor to use the network, frozen, in another graph.

    Args:
        network: The function that was trained.
        parameters: Its parameters and running statistics, by name.
        losses: The loss of each step.
        digest: SHA-256 of the learned integers, which is the same on every backend.
        samples: Some of the training inputs, to calibrate inference with.
    """

    network: Network
    parameters: dict[str, np.ndarray]
    losses: np.ndarray
    digest: str
    samples: np.ndarray

    def __call__(self, x: Tensor) -> Tensor:
        """Apply the network with its parameters as constants.

        Args:
            x: A batch.

        Returns:
            Its outputs.
        """
        return self.network(x, Scope(values=self.parameters))

    def target(self, bits: int = 16) -> Target:
        """Compile the network for inference, as `accel import` would.

        Args:
            bits: 16, or 8 for eight bits wherever the result survives it.

        Returns:
            A target with the input `x` and the output `y`, for `save_program` and `run_target`.

        Raises:
            PrecisionError: If no precision brings the program up to the floor.
        """
        return import_network(
            FunctionNetwork(self, Input((None, *self.samples.shape[1:]))), self.samples, bits=bits
        )

    def predict(self, x: ArrayLike, backend: str | Device | None = None) -> np.ndarray:
        """Compile the network at 16 bits, and run it.

        Args:
            x: Any number of examples, along the first axis.
            backend: A backend's name or an open device. Default: that of `open_device`.

        Returns:
            The outputs for each.

        Raises:
            InputError: If the examples have another shape than those of training, or a far other scale.
        """
        with device_for(backend) as device:
            return run_target(self.target().on(checked_array("x", x)), device).outputs["y"]


@dataclass(frozen=True)
class FunctionNetwork:
    """A function of one tensor, in the form in which front ends give a network."""

    function: Callable[[Tensor], Tensor]
    declared: Input
    ports: tuple[str, str] = ("x", "y")
    name: str = "the trained network"
    files: Sequence[Path] = ()

    @property
    def inputs(self) -> dict[str, Input]:
        return {self.ports[0]: self.declared}

    def translate(self, shapes: Mapping[str, Shape]) -> Translation:
        taken, given = self.ports
        y = self.function(input(taken, shapes[taken], self.declared.format))
        return Translation(Graph({given: y}), {given: y.shape})
