"""One ISA training step on the DE2i-150's system, at the two clocks of He, Luo and Cao. All is predicted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import accel
from accel.hdl.boards.catalogue import load_board
from accel.reports.output.text import duration, number
from benchmarks.timing import print_table

STEP = "isa-step:inputs=300,units=300,batch=512"
PAPER_SECONDS = 0.395


def rows() -> Iterator[list[str]]:
    program = accel.load_target(STEP).program
    for clock in (25, 50):
        report = accel.performance_report(
            program, board=replace(load_board("de2i150"), clock_mhz=clock), advise=False
        )
        system = report["system"]
        yield [
            f"{clock} MHz",
            f"{system['cycles']:,}",
            *map(duration, system["stages"].values()),
            duration(system["seconds"]),
            f"{report['macs'] / system['stages']['engine'] / 1e9:.2f}",
            f"{PAPER_SECONDS / system['seconds']:.1f}",
            " / ".join(
                f"{number(system[key])}x" for key in ("speedup", "speedup_overlapped", "speedup_bound")
            ),
        ]


if __name__ == "__main__":
    print_table(
        [
            *("clock", "cycles", "host", "link", "engine", "a step", "engine's GMAC/s"),
            *(f"steps in {PAPER_SECONDS} s", "speed-up: in turn / overlapped / bound"),
        ],
        rows(),
    )
