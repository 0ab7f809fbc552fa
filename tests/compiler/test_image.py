import os
import subprocess
import sys

SCRIPT = """
import hashlib, accel
from accel.compiler.image import compile_program
from accel.timing import predict

for name in ("conv:size=16", "matmul:m=24,n=40,k=300", "erode"):
    image = compile_program(accel.load_target(name).program, accel.load_engine("de2i150"))
    print(hashlib.sha256(repr(image.contents).encode()).hexdigest(), predict(image).cycles)
"""


def test_python_without_asserts_compiles_the_same_commands():
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    plain, optimised = (
        subprocess.check_output([sys.executable, *flags, "-c", SCRIPT], env=environment, timeout=300)
        for flags in ([], ["-O"])
    )
    assert plain == optimised and len(plain.splitlines()) == 3
