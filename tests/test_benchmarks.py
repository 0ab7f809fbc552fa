"""The benchmarks are too slow to run here, so this holds what most often stops them."""

import ast
import subprocess
import sys

from tests.support.manual import ROOT


def test_what_benchmarks_import_from_accel_exists():
    failures = []
    for path in (ROOT / "benchmarks").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "accel":
                try:
                    exec(ast.unparse(node), {})
                except ImportError as error:
                    # PyTorch comes only with the extras `torch` and `bench`.
                    if error.name != "torch":
                        failures.append(f"{path.name}: {error}")
    assert failures == []


def test_a_benchmark_that_fails_does_not_stop_the_next():
    line = [sys.executable, "-m", "benchmarks", "--backend", "nothing", "training", "training"]
    result = subprocess.run(line, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.count("Traceback") >= 2
    assert "Incomplete: training (it failed with InputError)" in result.stdout
