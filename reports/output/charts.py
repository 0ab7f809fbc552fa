"""Positions in charts, as percentages, so that a chart fits any width while its text keeps its size."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from accel.reports.output.text import layer_title

MOST_TICKS = 7
NUMBERED_SHARE = 1 / 12
"""The share of the timeline that a number needs on a narrow screen."""


@dataclass(frozen=True)
class Axis:
    """A logarithmic axis."""

    low: float
    high: float

    @classmethod
    def around(cls, values: Iterable[float], margin: float = 1.25) -> Axis:
        listed = list(values)
        return cls(min(listed) / margin, max(listed) * margin)

    def at(self, value: float) -> float:
        return round(100 * math.log(value / self.low) / math.log(self.high / self.low), 2)

    @property
    def ticks(self) -> list[float]:
        """Round values, as many as can be read."""
        decades = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
        for steps in ((1, 1.2, 1.5, 2, 3, 4, 5, 6, 8), (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
            values = [step * 10.0**decade for decade in decades for step in steps]
            if len(ticks := [value for value in values if self.low <= value <= self.high]) <= MOST_TICKS:
                break
        return ticks


class LinearAxis(Axis):
    def at(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)

    @property
    def ticks(self) -> list[float]:
        step = next(each for each in (1, 2, 5, 10, 20, 50, 100) if (self.high - self.low) / each < MOST_TICKS)
        return [step * count for count in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


def roofline(report: Mapping[str, Any]) -> dict[str, Any] | None:
    """Multiply-adds a cycle against multiply-adds a byte, for the layers that have any."""
    points = [
        {
            "number": number,
            "name": layer["label"],
            "x": layer["macs"] / max(sum(layer["traffic"].values()), 1),
            "y": layer["macs"] / max(layer["cycles"], 1),
        }
        for number, layer in enumerate(report["layers"], 1)
        if layer["macs"]
    ]
    if not points:
        return None
    peak, bandwidth = report["multipliers"], report["engine"]["port_bits"] / 8
    ridge = peak / bandwidth
    x = Axis.around([ridge / 2, ridge * 2, *(point["x"] for point in points)], 1.5)
    y = Axis.around([peak, x.low * bandwidth, *(point["y"] for point in points)])
    return {
        "x": x,
        "y": y,
        "points": points,
        "line": [(x.low, x.low * bandwidth), (ridge, peak), (x.high, peak)],
    }


def fronts(designs: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Cycles against each of the other figures that is known, with the best trade as a staircase."""
    sides = {
        "size: the mean share of the board's limits, in per cent": [100 * x["size"] for x in designs],
        "energy a run, in microjoules": [1e6 * x["energy"] for x in designs],
        "accuracy: signal to noise, in dB": [x["snr_db"] for x in designs],
    }
    cycles, charts = [design["cycles"] for design in designs], []
    for label, values in sides.items():
        is_accuracy = label.startswith("accuracy")
        if None in values or (min(values) <= 0 and not is_accuracy):
            continue
        line: list[tuple[float, float]] = []
        for x, y in sorted(zip(values, cycles), key=lambda at: (-at[0] if is_accuracy else at[0], at[1])):
            if not line or y < line[-1][1]:
                line += [(x, line[-1][1]), (x, y)] if line else [(x, y)]
        across = LinearAxis(min(values) - 2, max(values) + 2) if is_accuracy else Axis.around(values, 1.08)
        charts.append(
            {"label": label, "values": values, "x": across, "y": Axis.around(cycles, 1.15), "line": line}
        )
    return charts


def area(shares: Sequence[float]) -> str:
    """An SVG path under shares of 1, in a box that is `len(shares)` wide and 100 high."""
    return "M0 100" + "".join(f"V{100 - 100 * share:.0f}h1" for share in shares) + "V100Z"


def spans(layers: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """The timeline's strip of layers. Short neighbours share a span until it has room for a number."""
    total = sum(layer["cycles"] for layer in layers)
    found: list[dict[str, Any]] = []
    for number, layer in enumerate(layers, 1):
        share = layer["cycles"] / total
        if found and max(found[-1]["share"], share) < NUMBERED_SHARE:
            span = found[-1]
            span.update(share=span["share"] + share, title=f"layers {span['first']} to {number}")
        else:
            found.append({"first": number, "share": share, "title": f"{number}: {layer_title(layer)}"})
    return [span | {"is_wide": span["share"] >= NUMBERED_SHARE} for span in found]
