"""The files that `accel dataflow` writes: the Verilog, a testbench with its vectors, a page and a diagram."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from accel.dataflow.ports import SATURATIONS, TOP, WORD_BYTES, Ports, StreamPort
from accel.hdl.dataflow.api import DataflowDesign
from accel.hdl.export.render import Files, render_folder
from accel.ir.interpreter import Interpreter
from accel.ir.program import Program

PATIENCE = 4
"""The testbench's stalls slow a run to no less than this share of its speed."""
CYCLES_A_CHECK = 10
SETTLING_CYCLES = 5000


class Vectors(NamedTuple):
    """Some runs in NumPy: each input and output with a row for each run, and the states after the last."""

    runs: int
    arrays: dict[str, np.ndarray]
    saturations: int

    @classmethod
    def of(cls, program: Program, samples: Sequence[Mapping[str, np.ndarray]]) -> Vectors:
        interpreter, rows = Interpreter(program), []
        for sample in samples:
            for name, integers in sample.items():
                interpreter.arrays[program.ports[name].buffer][:] = np.ravel(integers)
            interpreter.run()
            rows.append(
                {name: interpreter.arrays[port.buffer].copy() for name, port in program.ports.items()}
            )
        arrays = {name: np.stack([row[name] for row in rows]) for name in program.ports}
        arrays |= {name: rows[-1][name] for name in program.named("state")}
        return cls(len(samples), arrays, interpreter.saturated)


def design_files(design: DataflowDesign, vectors: Vectors) -> Files:
    ports, timing = design.ports, design.plan.timing
    streams, checks = [*ports.inputs, *ports.outputs], _register_checks(ports, vectors)
    cycles = PATIENCE * vectors.runs * (timing.latency + timing.interval) + CYCLES_A_CHECK * len(checks)
    files = render_folder(
        "dataflow",
        design=TOP,
        ports=ports,
        streams=streams,
        timing=timing,
        stages=design.stages,
        formats={
            name: "floating" if port.floating else port.format for name, port in design.program.ports.items()
        },
        runs=vectors.runs,
        checks=len(checks),
        cycle_limit=cycles + SETTLING_CYCLES,
    )
    files |= {f"{port.axi_name}.hex": _hex_beats(port, vectors) for port in streams}
    return {f"{TOP}.v": design.verilog(), **files, "registers.hex": "".join(checks)}


def _hex_beats(port: StreamPort, vectors: Vectors) -> str:
    rows = vectors.arrays[port.name] if port.stage else np.zeros((vectors.runs, 1))
    beats = np.concatenate([port.to_beats(row) for row in rows]).view(np.uint8)
    return beats[:, ::-1].tobytes().hex("\n", beats.shape[1]) + "\n"


def _register_checks(ports: Ports, vectors: Vectors) -> list[str]:
    words = {SATURATIONS: vectors.saturations % (1 << 32)}
    for state in ports.states:
        own = state.to_words(vectors.arrays[state.name]).tolist()
        words |= {state.address + WORD_BYTES * place: word for place, word in enumerate(own)}
    return [f"{address:08x}{word:08x}\n" for address, word in words.items()]
