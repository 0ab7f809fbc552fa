"""Whether more hardware is ever slower: each resource of an engine doubled in turn, by the timing model.

ACCEL_DATA=... python -m benchmarks.hardware.doubling [--engines de2i150,edge] [--seeds 0:22] [TARGET ...]
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator

import accel
from accel.compiler.image import compile_program
from accel.engine.config import EngineConfig, load_engine
from accel.ir.program import Program
from accel.reports.search.space import scaled
from accel.timing import predict
from benchmarks.hardware.workloads import random_workload
from benchmarks.timing import print_table

RESOURCES = (
    *("rows", "columns", "lanes", "port_bits", "a_words", "b_words", "x_words", "y_words", "z_words"),
    *("out_words", "sum_words", "queue_words", "local_bytes"),
)
ALLOWED = 0.01


def rows(engine: str, programs: dict[str, Program]) -> Iterator[list[object]]:
    def cycles(config: EngineConfig) -> dict[str, int]:
        return {name: predict(compile_program(each, config)).cycles for name, each in programs.items()}

    base = load_engine(engine)
    before = cycles(base)
    for resource in RESOURCES:
        if (config := scaled(base, (resource,), 2)) not in (None, base):
            changes = {name: count / before[name] - 1 for name, count in cycles(config).items()}
            worst = max(changes, key=changes.__getitem__)
            slower = sum(change > ALLOWED for change in changes.values())
            yield [engine, resource, f"{slower} of {len(changes)}", f"{changes[worst]:+.1%}", worst]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*")
    parser.add_argument("--engines", default="de2i150,edge")
    parser.add_argument("--seeds", default="0:22", help="the first and the end of the random workloads")
    options = parser.parse_args()
    programs = {name: accel.load_target(name).program for name in options.targets}
    for seed in range(*map(int, options.seeds.split(":"))):
        kind, target = random_workload(seed)
        programs[f"{kind}, seed {seed}"] = target.program
    found = (row for engine in options.engines.split(",") for row in rows(engine, programs))
    print_table(["engine", "doubled", f"slower by over {ALLOWED:.0%}", "worst change", "worst case"], found)


if __name__ == "__main__":
    main()
