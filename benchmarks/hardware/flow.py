"""Cycles for each pixel in each stage of the flow model, by the timing model."""

from __future__ import annotations

import argparse
from collections.abc import Iterator

import accel
from accel.algorithms.flow.model import FlowModel
from accel.compiler.image import compile_program
from accel.engine.config import load_engine
from accel.host.workloads.flow.estimator import stream_graph
from accel.timing import predict
from benchmarks.flow_stages import STAGES, Case
from benchmarks.timing import print_table


def whole(size: int, method: str) -> Case:
    return f"whole model, {method}", stream_graph(FlowModel(method), (size, size)), {}


def cycles(engine: str, sizes: list[int]) -> Iterator[tuple[object, ...]]:
    for make, setting in [*STAGES, (whole, "quotient"), (whole, "least-squares")]:
        counts = []
        for size in sizes:
            name, graph, _ = make(size, setting)
            try:
                total = predict(compile_program(graph.compile(), load_engine(engine))).cycles
                counts.append(f"{total / size**2:,.1f}")
            except accel.InputError:
                counts.append("does not fit")
        yield name, *counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", default="de2i150")
    parser.add_argument(
        "--sizes", type=int, nargs="+", default=[64], help="Pixels along a side of the frames."
    )
    options = parser.parse_args()
    header = ["stage", *(f"{size} x {size}" for size in options.sizes)]
    print_table(header, cycles(options.engine, options.sizes))


if __name__ == "__main__":
    main()
