"""Times every workload beside its best peer, and prints Markdown.

The peers are PyTorch, onnxruntime, LiteRT, OpenCV and scikit-learn, and real data comes from ACCEL_DATA. A
benchmark that lacks one of them is listed as incomplete. So is one that fails, and the exit status is then 1.
A ratio is the peer's time over ours.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
import pkgutil
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from benchmarks import speed
from benchmarks.tables import Result, measure, summarise
from benchmarks.timing import compile_sources, empty_caches

NAMES = [module.name for module in pkgutil.iter_modules(speed.__path__)]


def name_a_compiler() -> None:
    """`torch.compile` looks for `g++`, which a conda environment has under a longer name."""
    own = list(Path(sys.prefix, "bin").glob("*-g++"))
    if own and not shutil.which("g++"):
        os.environ.setdefault("CXX", str(own[0]))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all of: {', '.join(NAMES)}")
    parser.add_argument("--backend")
    parser.add_argument("--cold", action="store_true", help="start each benchmark with no compiled kernels")
    parser.add_argument(
        "--record", type=Path, help="a JSON file that gathers the rows of several runs for one summary"
    )
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in NAMES]:
        parser.error(f"there is no benchmark '{unknown[0]}'; choose from {', '.join(NAMES)}")
    compile_sources()
    name_a_compiler()
    results = json.loads(options.record.read_text()) if options.record and options.record.exists() else {}
    for name in options.names or NAMES:
        # In a process of its own, a benchmark meets none of the others' threads.
        fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with tempfile.TemporaryDirectory() as scratch, fresh:
            if options.cold:
                os.environ.update(empty_caches(Path(scratch)))
            try:
                results[name] = fresh.submit(measure, name, options.backend, Path(scratch)).result()
            except BrokenProcessPool:
                results[name] = Result(rows=[], missing="its process died", failed=True)
        if options.record:
            options.record.write_text(json.dumps(results, indent=1))
    summarise(results)
    sys.exit(any(result.get("failed") for result in results.values()))


if __name__ == "__main__":
    main()
