"""Stages: nodes with their lanes, their links and their circuits."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from accel.dataflow.circuits import arithmetic
from accel.dataflow.circuits.cells import circuit_resources
from accel.dataflow.circuits.circuit import Circuit
from accel.dataflow.circuits.datapath import Datapath, factors_of
from accel.dataflow.circuits.lanes import Folding
from accel.dataflow.circuits.technology import Resources, Technology
from accel.dataflow.network import nodes
from accel.dataflow.network.nodes import Access, Calculation, Node, Stream
from accel.dataflow.planning.links import Link, Places, links_for

STORE_CYCLES = 2
"""An indexed memory reads an element before it writes it."""
COUNTING_LUTS = 40
"""Roughly what a port or a memory takes to count its beats."""


@dataclass(eq=False)
class Stage:
    """One node at work. A reduction whose terms all come in one beat has the node that follows it too."""

    name: str
    nodes: list[Node]
    foldings: list[Folding]
    links: list[Link] = field(default_factory=list)
    places: Places = field(default_factory=dict)
    circuit: Circuit | None = None
    multipliers: int = 0

    @property
    def node(self) -> Node:
        """The one whose streams the stage gives."""
        return self.nodes[-1]

    @property
    def kind(self) -> str:
        first = self.nodes[0]
        if isinstance(first, Calculation):
            return "product" if factors_of(first) else "reduction" if first.fold else "map"
        return first.action if isinstance(first, nodes.Indexed) else type(first).__name__.lower()

    @property
    def lanes(self) -> int:
        """Elements in each beat that it gives."""
        return math.prod(
            each for axis, each in enumerate(self.foldings[-1].lanes) if axis not in self.node.terms
        )

    @property
    def operations(self) -> int:
        """Elements, or terms, in each beat that it takes."""
        return math.prod(self.foldings[0].lanes)

    @property
    def beats(self) -> int:
        """The cycles for which it is busy in a run."""
        if isinstance(self.node, nodes.Indexed):
            return indexed_beats(self.node)
        return self.foldings[0].beats

    @property
    def latency(self) -> int:
        if self.circuit:
            return self.circuit.latency
        return int(isinstance(self.node, nodes.Indexed | nodes.State))

    def giving_beats(self) -> np.ndarray:
        """The beats at which it gives something: a reduction only at its last terms."""
        given = np.arange(math.prod(self.node.shape) // self.lanes)
        if isinstance(self.node, nodes.Indexed):
            return self.beats - len(given) + given
        steps, terms = self.foldings[-1].steps, self.node.terms
        count, inner = math.prod(steps[terms.start : terms.stop]), math.prod(steps[terms.stop :])
        return given + (given // inner + 1) * (count - 1) * inner

    def connect(self, widths: dict[Stream, int], technology: Technology) -> None:
        """Make its links, to streams that come in these widths."""
        if isinstance(self.node, nodes.Indexed):
            content, *others = (access.stream for access in self.node.accesses)
            hold = 1 if self.node.action == "gather" else STORE_CYCLES
            self.links = [Link(content, widths[content], 1)]
            self.links += [Link(stream, widths[stream], 1, hold, content.size) for stream in others]
            return
        for node, folding in zip(self.nodes, self.foldings, strict=True):
            accesses = [access for access in node.accesses if access.stream.node not in self.nodes]
            links, places = links_for(accesses, folding, widths, technology)
            self.places |= {access: np.add(place, [len(self.links), 0]) for access, place in places.items()}
            self.links += links

    def build(self, technology: Technology, multipliers: int) -> None:
        """Make its circuit, with at most so many multiplier blocks."""
        self.circuit = circuit = Circuit(self.foldings[0].loops, technology, multipliers)
        arriving: dict[Access, np.ndarray] = {}
        for access, places in self.places.items():
            pairs = places.reshape(-1, 2).tolist()
            wires = [circuit.input(link, lane, *self.links[link].bounds) for link, lane in pairs]
            arriving[access] = np.array(wires, object).reshape(places.shape[:-1])
        flags = []
        for node, folding in zip(self.nodes, self.foldings, strict=True):
            assert isinstance(node, Calculation)
            for access in node.accesses:
                if access not in arriving:
                    arriving[access] = np.array(circuit.results[0], object).reshape(folding.lanes)
            datapath = Datapath(circuit, node, folding, arriving)
            circuit.results = datapath.results()
            flags += datapath.saturations
        if any(flag.high for flag in flags):
            circuit.saturated = arithmetic.total(circuit, map(arithmetic.Term, flags))
        self.multipliers = circuit_resources(circuit)["dsps"]

    def own_resources(self, technology: Technology) -> Resources:
        """Without those of its links."""
        if self.circuit:
            return circuit_resources(self.circuit)
        counting = Counter(luts=COUNTING_LUTS, ffs=COUNTING_LUTS // 2)
        if isinstance(self.node, nodes.State):
            (stream,) = self.node.streams
            access = Counter(luts=stream.bits * (self.lanes + 2))
            return technology.ram(stream.bits * self.lanes, max(self.beats, 2)) + access + counting
        if isinstance(self.node, nodes.Indexed):
            bits, size = self.node.streams[0].bits, self.links[0].stream.size
            return technology.ram(bits, max(size, 2)) + Counter(luts=2 * bits) + counting
        return Counter() if isinstance(self.node, nodes.Update) else Counter(luts=10, ffs=10)

    def resources(self, technology: Technology) -> Resources:
        return sum((link.resources(technology) for link in self.links), self.own_resources(technology))


def indexed_beats(node: nodes.Indexed) -> int:
    size, uses = (access.stream.size for access in node.accesses[:2])
    return size + uses if node.action == "gather" else 2 * size + STORE_CYCLES * uses
