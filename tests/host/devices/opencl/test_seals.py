"""PoCL's cache on disk, in processes of their own: a damaged kernel can take the whole process down."""

import json
import os
import subprocess
import sys

import pytest

ARGUMENTS = ["run", "matmul:m=16,n=16,k=16", "--json", "--backend"]


def started(backend, cache):
    settings = {"POCL_CACHE_DIR": str(cache / "pocl"), "ACCEL_CACHE": str(cache / "accel")}
    command = [sys.executable, "-m", "accel", *ARGUMENTS, backend]
    return subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.PIPE)


def digest(process):
    return json.loads(process.communicate()[0])["digest"]


@pytest.mark.full
def test_a_shared_or_damaged_cache_changes_no_result(devices, tmp_path):
    devices("opencl")
    assert len(found := set(map(digest, [started(x, tmp_path) for x in ("numpy", "opencl", "opencl")]))) == 1
    if not list(tmp_path.rglob("*.so")):
        pytest.skip("the OpenCL driver is not PoCL")
    for pattern in ("*.so", "*.bc", "*"):
        for path in tmp_path.rglob(pattern):
            if path.is_file():
                os.truncate(path, path.stat().st_size // 2)
        assert digest(started("opencl", tmp_path)) in found
