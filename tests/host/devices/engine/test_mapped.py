import mmap
import subprocess
from pathlib import Path

import numpy as np
import pytest

import accel
from accel import DeviceError, InputError
from accel.engine.config import PRESETS
from accel.host.devices.engine import mapped
from accel.sim.board.window import SimulatedWindow

STEP = "isa-step:inputs=15,units=14,batch=21"

EVERY_TYPE = """
import numpy as np
import accel
from accel import Format, Graph

a = accel.input('a */ "b"\\n', (3, 5), Format(8, 2))
b = accel.input("a/b", (3, 5), Format(8, 0, signed=False))
c = accel.input("größe??/", (3, 5), Format(30, 4))
total = accel.state("total", np.full((3, 5), -3.0e9), Format(40, 4))
graph = Graph({"bytes": accel.maximum(b, 7), "wide": c + a}, updates={total: total + c})
"""

TWO_MODELS = """
import numpy as np
import accel

x, total = accel.input("x", (3,), accel.Format(8)), accel.state("total", np.zeros(3), accel.Format(16))
sum = accel.Graph({"y": -x}, updates={total: total + x})
twice = accel.Graph({"y": x + x})
"""


def backend(window):
    return f"mmap:{window.path},address={window.address:#x}"


def test_the_mapped_core_agrees_with_numpy(window, agrees):
    with accel.open_device(backend(window)) as device:
        assert device.config == PRESETS["tiny"]
        agrees(device, STEP, repeat=3)
        with pytest.raises(InputError, match="another program is using the engine"):
            accel.open_device(backend(window))
    with accel.open_device(
        f"mmap:{window.path}, Address=0x133000, offset={mmap.PAGESIZE + 0x10000}"
    ) as device:
        agrees(device, "conv:cin=2,cout=5,size=13,kernel=3,stride=2,bits=8")


def test_a_wrong_address_is_a_fault(window, agrees):
    with accel.open_device(f"mmap:{window.path},address=0x200000") as device:
        with pytest.raises(DeviceError, match="illegal command"):
            agrees(device, STEP)


def test_a_device_that_has_gone_is_an_error(window, agrees, monkeypatch):
    monkeypatch.setattr(mapped, "SILENCE_SECONDS", 0.1)
    with accel.open_device(backend(window)) as device, window.path.open("r+b") as file:
        window.close()
        with pytest.raises(DeviceError, match="the board has gone"):
            agrees(device, STEP)
        file.write(b"\xff" * 256)
        file.flush()
        with pytest.raises(DeviceError, match="all ones"):
            device.link.read_memory(0, 4)


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ("", InputError, "needs the physical address"),
        (",address=12", InputError, "multiple of 4096"),
        (",address=-4096", InputError, "whole number"),
        (",address=0xFFFFF000", InputError, "within 4 GiB"),
        (",address=0,offset=0", InputError, "overlaps the registers"),
        (",address=0,size=0x10000000", InputError, "cannot map"),
        (",address=0,address=0", InputError, "once at most"),
        (",address=0", DeviceError, "no engine answers"),
    ],
)
def test_a_bad_mapping_is_refused_and_left_untouched(tmp_path, settings, error, message):
    content = np.random.default_rng(0).bytes(1 << 18)
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(error, match=message):
        accel.open_device(f"mmap:{tmp_path}/file{settings}")
    assert (tmp_path / "file").read_bytes() == content


@pytest.fixture
def example(command, tool, tmp_path):
    """Compiles a target and its C example. Gives a function that runs the example on a window."""

    def build(arguments):
        command(f"compile {arguments} -o {tmp_path}/c")
        flags = "-std=c11 -O1 -Wall -Wextra -pedantic -Werror -o example accel_example.c accel_program.c"
        subprocess.run([tool("cc"), *flags.split()], cwd=tmp_path / "c", check=True)

        def run(window):
            words = ["./example", window.path, window.path, str(mmap.PAGESIZE), hex(window.address)]
            return subprocess.run(words, cwd=tmp_path / "c", capture_output=True, text=True)

        return run

    return build


def test_the_c_driver_agrees_with_numpy_and_notices_when_it_does_not(window, example, tmp_path):
    run = example(f"{STEP} --engine tiny")
    assert run(window).stdout.startswith("PASS")
    image = (tmp_path / "c" / "accel_program.bin").read_bytes()
    (tmp_path / "c" / "accel_program.bin").write_bytes(bytes(8) + image[8:])
    assert "stopped with a fault" in run(window).stderr
    (tmp_path / "c" / "accel_program.bin").write_bytes(image)
    vectors = bytearray((tmp_path / "c" / "accel_example.bin").read_bytes())
    vectors[-1] ^= 0x10
    (tmp_path / "c" / "accel_example.bin").write_bytes(vectors)
    assert "differs" in run(window).stderr


def test_the_c_driver_moves_every_type_under_any_name(window, example, tmp_path):
    (tmp_path / "types.py").write_text(EVERY_TYPE, encoding="utf-8")
    assert example(f"{tmp_path}/types.py:graph --engine tiny")(window).stdout.startswith("PASS")
    header = (tmp_path / "c" / "accel_program.h").read_text()
    assert all(f": {name}_t[3][5]" in header for name in ("int8", "uint8", "int32", "int64"))


@pytest.fixture
def two_models(command, tmp_path):
    (tmp_path / "models.py").write_text(TWO_MODELS)
    for name in ("sum", "twice"):
        command(f"compile {tmp_path}/models.py:{name} --prefix {name} --engine tiny -o {tmp_path}")
    return ["sum_program.c", "twice_program.c"]


def test_two_models_link_and_overlap_their_transfers_through_a_cache(window, two_models, tool, tmp_path):
    flags = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror", "-I.", "-o", "both"]
    program = Path(__file__).with_name("two_models.c")
    subprocess.run([tool("cc"), *flags, program, *two_models], cwd=tmp_path, check=True)
    words = ["./both", window.path, hex(window.address)]
    assert subprocess.run(words, cwd=tmp_path, capture_output=True, text=True).stdout == "finished\n"


def test_the_c_driver_s_barrier_orders_devices_too(two_models, tool, tmp_path):
    barriers = {"aarch64": "dsb sy", "armv7a": "dsb sy", "thumbv6m": "dsb sy", "riscv32": "fence iorw, iorw"}
    for processor, barrier in barriers.items():
        words = [tool("clang-19"), f"--target={processor}-none-eabi", "-ffreestanding", "-E", two_models[0]]
        assert barrier in subprocess.run(words, cwd=tmp_path, capture_output=True, text=True).stdout


def test_the_c_driver_refuses_another_engine(window, example):
    assert "compiled for another engine" in example(f"{STEP} --engine tiny --max-burst 8")(window).stderr


@pytest.mark.full
def test_both_drivers_run_the_full_isa_step_and_mnist(simulators, tmp_path, agrees, example, mnist):
    with SimulatedWindow(PRESETS["ulx3s"], tmp_path / "bar", address=0x123000) as window:
        with accel.open_device(backend(window)) as device:
            agrees(device, "isa-step:inputs=300,units=300,batch=512")
            agrees(device, mnist[0], input_file=mnist[1])
        for target in ("isa-step:inputs=300,units=300,batch=512", f"{mnist[0]} --input {mnist[1]}"):
            assert example(f"{target} --engine ulx3s")(window).stdout.startswith("PASS")
