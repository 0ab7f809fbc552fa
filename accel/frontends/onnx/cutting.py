"""Cutting an ONNX model at named tensors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import onnx

from accel.frontends.network import check_outputs


def cut(graph: onnx.GraphProto, outputs: Sequence[str], name: str) -> None:
    """Make these tensors the graph's outputs, and drop the inputs on which they do not depend."""
    makers = {output: node for node in graph.node for output in node.output if output}
    check_outputs(name, outputs, [*makers, *(given.name for given in graph.input)])
    needed, waiting = set(), list(outputs)
    while waiting:
        tensor = waiting.pop()
        if tensor not in needed and tensor in makers:
            waiting += _read_by(makers[tensor])
        needed.add(tensor)
    for given in [given for given in graph.input if given.name not in needed]:
        graph.input.remove(given)
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=output) for output in outputs)


def _read_by(node: onnx.NodeProto) -> Iterator[str]:
    """A node's branches may read tensors that are not among its inputs."""
    yield from node.input
    for attribute in node.attribute:
        yield from (output.name for output in attribute.g.output)
        for inner in attribute.g.node:
            yield from _read_by(inner)
