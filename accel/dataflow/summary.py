"""A plan in words and plain data."""

from __future__ import annotations

from typing import Any

from accel.dataflow.planning.links import Link
from accel.dataflow.planning.plan import Plan
from accel.dataflow.planning.stages import Stage


def _buffer_words(link: Link) -> str:
    if link.window:
        return f"window of {link.window.capacity:,}"
    return f"queue of {link.queue * link.queue_lanes:,}" if link.queue else ""


def describe_stage(plan: Plan, stage: Stage) -> dict[str, Any]:
    """Its resources include those of the buffers before it."""
    sources = {each.node: each.name for each in plan.stages}
    inputs = [
        {"stage": sources[link.stream.node], "lanes": link.lanes, "buffer": _buffer_words(link)}
        for link in stage.links
    ]
    return {
        "name": stage.name,
        "kind": stage.kind,
        "kernel": stage.node.name,
        "lanes": stage.operations,
        "cycles": stage.beats,
        "latency_cycles": stage.latency,
        "resources": dict(stage.resources(plan.technology)),
        "inputs": inputs,
    }


def largest_part(plan: Plan, resource: str) -> str:
    """The stage or buffer that takes most of a resource."""
    parts = []
    for stage in plan.stages:
        name = f"{stage.name} ('{stage.node.name[:60]}')"
        parts.append((stage.own_resources(plan.technology)[resource], f"the stage {name}"))
        for link in stage.links:
            words = f"the {_buffer_words(link) or 'link of'} elements before {name}"
            parts.append((link.resources(plan.technology)[resource], words))
    count, part = max(parts)
    return f"{part} takes {count:,}"
