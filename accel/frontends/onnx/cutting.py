"""Cutting an ONNX model at named tensors."""

from __future__ import annotations

from collections.abc import Sequence

import onnx

from accel.frontends.network import check_outputs
from accel.frontends.onnx.order import reads


def cut(graph: onnx.GraphProto, outputs: Sequence[str], name: str) -> None:
    """Make these tensors the graph's outputs, and drop the inputs on which they do not depend."""
    makers = {output: node for node in graph.node for output in node.output if output}
    check_outputs(name, outputs, [*makers, *(given.name for given in graph.input)])
    needed, waiting = set(), list(outputs)
    while waiting:
        tensor = waiting.pop()
        if tensor not in needed and tensor in makers:
            waiting += reads(makers[tensor])
        needed.add(tensor)
    for given in [given for given in graph.input if given.name not in needed]:
        graph.input.remove(given)
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=output) for output in outputs)
