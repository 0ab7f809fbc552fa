"""Saying briefly what is wrong with many nodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import onnx

from accel.frontends.onnx.registry import kind

MOST_REASONS = 3
"""For one operator. Reasons that name shapes or tensors differ from node to node."""


def label(node: onnx.NodeProto) -> str:
    return str(node.name or next(filter(None, node.output), ""))


def grouped(problems: Iterable[tuple[onnx.NodeProto, str]]) -> list[str]:
    """A line for each operator and reason, which names the first node and counts the others."""
    by_operator: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for node, reason in problems:
        by_operator[kind(node)][reason].append(label(node))
    lines = []
    for operator, reasons in by_operator.items():
        for reason, (first, *others) in list(reasons.items())[:MOST_REASONS]:
            lines.append(f"{operator} '{first}'{f' and {len(others):,} more' if others else ''}: {reason}")
        if len(reasons) > MOST_REASONS:
            lines.append(f"{operator}: and {len(reasons) - MOST_REASONS:,} other reason(s)")
    return lines
