"""Which of a graph's nodes are needed, in an order in which they can run. A file may list them in any."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import onnx


def reads(node: onnx.NodeProto) -> Iterator[str]:
    """A node's branches may read tensors that are not among its inputs."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        branch = attribute.g
        own = {name for inner in branch.node for name in inner.output}
        own.update(each.name for each in (*branch.input, *branch.initializer))
        used = [*(name for inner in branch.node for name in reads(inner)), *(x.name for x in branch.output)]
        yield from (name for name in used if name not in own)


def needed(nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> list[onnx.NodeProto]:
    """The nodes on which the outputs depend, each after those that it reads, and otherwise as listed.

    In a cycle, one node comes before a tensor that it reads, which the model's checks then report.
    """
    maker = {name: place for place, node in enumerate(nodes) for name in node.output if name}
    sources = [[maker[name] for name in reads(node) if name in maker] for node in nodes]

    def sources_first(roots: Sequence[int]) -> list[int]:
        found: list[int] = []
        seen, waiting = set[int](), [(root, False) for root in reversed(roots)]
        while waiting:
            place, is_ready = waiting.pop()
            if is_ready:
                found.append(place)
            elif place not in seen:
                seen.add(place)
                waiting += [(place, True), *((source, False) for source in reversed(sources[place]))]
        return found

    wanted = sources_first([maker[name] for name in outputs if name in maker])
    return [nodes[place] for place in sources_first(sorted(wanted))]
