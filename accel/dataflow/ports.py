"""A design as the outside sees it: its streams, and the addresses of its registers and states."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from accel.dataflow.network import nodes
from accel.dataflow.planning.plan import Plan
from accel.dataflow.planning.stages import Stage
from accel.dataflow.planning.windows import power_of_two
from accel.ir.placement import ceil_div, round_up
from accel.ir.view import Shape

TOP = "accel_dataflow"
WORD_BYTES = 4
STATUS, SATURATIONS = 0, 4
"""Bit 0 of the status is `running`, and bit 1 `busy`. The count of saturations wraps at 32 bits."""
FIRST_STATE = 8


@dataclass(frozen=True, eq=False)
class StreamPort:
    """An input or an output, of which a run is `array.reshape(split).transpose(order)`, `lanes` to a beat.

    A program without inputs gets one with no `stage`, of which each beat starts a run.
    """

    name: str
    identifier: str
    is_input: bool
    stage: Stage | None = None
    shape: Shape = ()
    split: Shape = ()
    order: Shape = ()
    lanes: int = 1
    beats: int = 1
    bits: int = 1
    is_signed: bool = False
    dtype: np.dtype = np.dtype(np.uint8)  # noqa: RUF009

    @property
    def axi_name(self) -> str:
        return f"{'s' if self.is_input else 'm'}_axis_{self.identifier.partition('_')[2]}"

    @property
    def data_bits(self) -> int:
        return 8 * self.dtype.itemsize * self.lanes

    def to_beats(self, integers: np.ndarray) -> np.ndarray:
        """A row for each beat of a run."""
        ordered = np.reshape(integers, self.split).transpose(self.order)
        return np.ascontiguousarray(ordered, self.dtype).reshape(self.beats, self.lanes)

    def from_beats(self, beats: np.ndarray) -> np.ndarray:
        ordered = np.reshape(beats, nodes.picked(self.split, self.order))
        return ordered.transpose(np.argsort(self.order)).reshape(self.shape)


@dataclass(frozen=True, eq=False)
class StateRange:
    """Where a state's `elements` lie, in row-major order. One of two words is set by writing its second."""

    name: str
    stage: Stage
    address: int
    elements: int
    element_bytes: int

    @property
    def address_bits(self) -> int:
        return (self.elements * self.element_bytes - 1).bit_length()

    def to_words(self, integers: np.ndarray) -> np.ndarray:
        return np.ravel(integers).astype(f"<i{self.element_bytes}").view("<u4")

    def from_words(self, words: np.ndarray) -> np.ndarray:
        return words.view(f"<{'i' if self.stage.node.streams[0].low < 0 else 'u'}{self.element_bytes}")


@dataclass(frozen=True)
class Ports:
    inputs: list[StreamPort]
    outputs: list[StreamPort]
    states: list[StateRange]
    address_bits: int

    @classmethod
    def of(cls, plan: Plan) -> Ports:
        streams: dict[str, StreamPort] = {}
        states, end = [], FIRST_STATE
        for stage in plan.stages:
            node = stage.node
            if isinstance(node, nodes.State):
                size, element_bytes = node.port.buffer.size, WORD_BYTES * ceil_div(node.streams[0].bits, 32)
                length = power_of_two(size * element_bytes)
                states.append(StateRange(node.name, stage, round_up(end, length), size, element_bytes))
                end = states[-1].address + length
            elif isinstance(node, nodes.PortNode):
                port = _stream_port(stage, node, streams)
                streams[port.identifier.lower()] = port
        inputs = [port for port in streams.values() if port.is_input] or [StreamPort("", "in_start", True)]
        outputs = [port for port in streams.values() if not port.is_input]
        return cls(inputs, outputs, states, (end - 1).bit_length())


def _stream_port(stage: Stage, node: nodes.PortNode, taken: dict[str, StreamPort]) -> StreamPort:
    is_input, port = isinstance(node, nodes.Input), node.port
    label = node.label.strip("_")
    identifier = f"{'in' if is_input else 'out'}_{label or 'data'}"
    while identifier.lower() in taken or identifier.endswith("_last"):
        identifier += f"_{len(taken)}"
    return StreamPort(
        node.name,
        identifier,
        is_input,
        stage,
        port.shape,
        node.split,
        node.order,
        stage.lanes,
        stage.beats,
        port.format.bits,
        port.format.signed,
        port.format.dtype,
    )
