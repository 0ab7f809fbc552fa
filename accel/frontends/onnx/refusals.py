"""Saying briefly what is wrong with many nodes."""

from __future__ import annotations

from collections.abc import Iterable

import onnx

from accel.frontends.network import by_operator
from accel.frontends.onnx.registry import kind


def label(node: onnx.NodeProto) -> str:
    return str(node.name or next(filter(None, node.output), ""))


def grouped(problems: Iterable[tuple[onnx.NodeProto, str]]) -> list[str]:
    return by_operator((kind(node), label(node), reason) for node, reason in problems)
