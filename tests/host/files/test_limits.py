"""What a file cannot do: run code, read outside its folder, or ask for more than the stated limits."""

import os
import zipfile
from pathlib import Path

import h5py
import numpy as np
import onnx
import pytest
from onnx import helper

import accel
from accel import Format, InputError, store
from accel.frontends.onnx import read_model
from accel.host.files.arrays import contents
from accel.host.files.flo import read_flo
from accel.ir import expr as ir
from accel.ir.program import Kernel, Loop, Port, Program, Store
from accel.ir.validate import validate
from accel.ir.view import Buffer, View
from tests.support.clips import save_matlab_73
from tests.support.fuzzing import bounded
from tests.support.models import Builder

TEXT = '*/ #error injected\n"); `include <x> /* \\'


def test_no_text_of_a_program_reaches_generated_code(command, devices):
    stored = store.load("format1.accel")
    for part, key in (("buffers", "name"), ("ports", "name"), ("steps", "kernel")):
        for entry in stored.description[part]:
            entry |= {key: TEXT + entry[key]} if key in entry else {}
    store.save("named.accel", stored)
    devices("opencl")
    assert command("check named.accel --backends numpy,opencl")["identical"]
    for arguments in ("compile", "verilog"):
        for path in command(f"{arguments} named.accel --engine tiny -o {arguments}")["files"]:
            assert not any(part in Path(path).read_bytes() for part in (b"#error inj", b"`include <x"))


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    "arguments",
    [
        "train {} -o m.accel",
        "run format1.accel --input {}",
        "image mean {} -o out.png",
        "image detect in.npy --weights {}",
    ],
)
@pytest.mark.parametrize("save", [np.save, np.savez])
def test_nothing_is_unpickled(command, arguments, save):
    np.save("in.npy", np.zeros((40, 40), np.uint8))
    save("objects", np.full((4, 4, 4), Payload()))
    (path,) = Path().glob("objects.*")
    assert path.name in command(f"{arguments.format(path)} --backend numpy", 2)["error"]
    assert not Path("ran").exists()


def external(location):
    tensor = onnx.numpy_helper.from_array(np.zeros(2, np.float32), "w")
    onnx.external_data_helper.set_external_data(tensor, location)
    tensor.ClearField("raw_data")
    return tensor


def as_initializer(builder, tensor):
    builder.constants.append(tensor)
    return builder.model(builder.Add(builder.input([2]), "w"))


def as_attribute(builder, tensor):
    return builder.model(builder.Add(builder.input([2]), builder.Constant(value=tensor)))


def as_sparse_attribute(builder, tensor):
    sparse = helper.make_sparse_tensor(tensor, onnx.numpy_helper.from_array(np.arange(2)), [2])
    return builder.model(builder.Add(builder.input([2]), builder.Constant(sparse_value=sparse)))


@pytest.mark.parametrize("place", [as_initializer, as_attribute, as_sparse_attribute])
@pytest.mark.parametrize(
    "location", ["../other.bin", "{}/other.bin", "link.bin", "up/other.bin", "other.bin"]
)
def test_weights_come_only_from_the_model_s_folder(folder, place, location):
    Path("model").mkdir()
    np.ones(2, np.float32).tofile("other.bin")
    Path("model/link.bin").symlink_to("../other.bin")
    Path("model/up").symlink_to("..")
    Path("model/m.onnx").write_bytes(place(Builder(), external(location.format(folder))).SerializeToString())
    with pytest.raises(InputError, match="is not in its folder"):
        read_model("model/m.onnx")


def test_matlab_s_links_to_other_files_are_not_followed():
    np.zeros(1000, np.uint8).tofile("other.bin")
    save_matlab_73("other.mat", np.zeros((10, 10, 10), np.uint8))
    save_matlab_73("clip.mat", np.zeros(1))
    with h5py.File("clip.mat", "r+") as file:
        file["frames"] = h5py.ExternalLink("other.mat", "video")
        file.create_dataset("rgb", (10, 10, 10), "u1", external=[("other.bin", 0, 1000)])
    assert list(contents(Path("clip.mat"))) == ["video"]


@pytest.mark.parametrize(
    "huge",
    [
        lambda b: b.Range(*np.array([0, 1 << 40, 1])),
        lambda b: b.Tile(np.ones((1000, 1000)), [1000, 1000]),
        lambda b: b.Pad(np.ones(1), [0, 1 << 40]),
        lambda b: b.Add(b.ConstantOfShape([1 << 20, 1]), b.ConstantOfShape([1, 1 << 20])),
    ],
)
def test_a_huge_constant_is_refused_before_it_is_made(huge):
    builder = Builder()
    builder.save("m.onnx", builder.Add(builder.input([1]), huge(builder)))
    with bounded(), pytest.raises(InputError, match="over 268,435,456 elements"):
        accel.load_target("m.onnx")


@pytest.mark.parametrize(("last", "message"), [("Relu", "over 100,000 nodes"), ("f0", "is damaged")])
def test_functions_that_multiply_or_never_end_are_refused(last, message):
    builder = Builder()
    model = builder.model(builder.f0(builder.input([1])))
    for level, callee in enumerate([*(f"f{level}" for level in range(1, 40)), last]):
        calls = [helper.make_node(callee, [a], [b]) for a, b in ("xt", "ty")]
        model.functions.append(helper.make_function("", f"f{level}", ["x"], ["y"], calls, model.opset_import))
    onnx.save(model, "m.onnx")
    with bounded(), pytest.raises(InputError, match=message):
        read_model("m.onnx")


def filling(size, name="y", role="output"):
    buffer = Buffer(name, size, -128, 127, role)
    return buffer, Kernel(name, (size,), (Store(View.whole(buffer, (size,)), ir.const(0)),))


def test_programs_have_limits_on_ports_memory_and_work():
    def program(size, *steps):
        buffer, kernel = filling(size)
        return Program({"y": Port(buffer, (size,), Format(8))}, (kernel, *steps))

    large = [filling(1 << 30, role="temporary")[1] for _ in range(17)]
    validate(program(1 << 28, *large[:15]))
    for refused, message in (
        (program(1 + (1 << 28)), "over 268,435,456 elements"),
        (program(1, *large), "over 16 GiB"),
        (program(1, Loop(1 << 20, (large[0],))), "operations"),
    ):
        with pytest.raises(InputError, match=message):
            validate(refused)


def test_sums_that_meet_through_their_offsets_count_in_the_proof():
    """Element `i` adds 1 at `i + offsets[i]`, so up to four meet. Too small a range lets a gather escape."""

    def program(most):
        offsets, sums = Buffer("offsets", 4, 0, 3, "input"), Buffer("sums", 8, 0, most)
        steps = (
            Kernel("zero", (8,), (Store(View.whole(sums, (8,)), ir.const(0)),)),
            Kernel("add", (4,), (Store(View(sums, 0, (1,), View.whole(offsets, (4,))), ir.const(1), True),)),
        )
        return Program({"offsets": Port(offsets, (4,), Format(2, signed=False))}, steps)

    validate(program(4))
    with pytest.raises(InputError, match="overflows 'sums'"):
        validate(program(3))


def sparse_file(name, size, start=b""):
    """Its size takes no room on the disk."""
    with open(name, "wb") as file:
        file.write(start)
        file.truncate(size)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run big.onnx", "over 2 GiB"),
        ("run big.accel", "not an .accel file"),
        ("report matmul --engine big.toml", "over 64 KiB"),
        ("train clip.npz -o m.accel --recipe big.toml --backend numpy", "over 64 KiB"),
        ("actions fit big.csv -o m.accel", "over 64 MiB"),
        ("train clip.npz -o m.accel --backend numpy", "over 1,073,741,824 values"),
        ("run format1.accel --input clip.npz", "over 1,073,741,824 values"),
        ("image mean big.pgm -o out.png --backend numpy", "67,108,864 pixels"),
        ("run matmul:m=99999,n=99999", "268,435,456 elements"),
    ],
)
def test_what_is_past_a_limit_is_refused_unread(command, arguments, message):
    for suffix in ("onnx", "accel", "toml", "csv"):
        sparse_file(f"big.{suffix}", 5 << 29)
    sparse_file("big.pgm", 10**8 + 99, b"P5 10000 10000 255\n")
    with zipfile.ZipFile("clip.npz", "w") as archive, archive.open("x.npy", "w") as member:
        header = {"descr": "|u1", "fortran_order": False, "shape": (2000, 1000, 1000)}
        np.lib.format.write_array_header_1_0(member, header)
    with bounded():
        assert message in command(arguments, 2)["error"]


def test_a_long_file_is_not_read_as_flow():
    sparse_file("big.flo", 8 << 30, Path("flow.flo").read_bytes())
    with bounded(), pytest.raises(InputError, match=r"not a \.flo file"):
        read_flo("big.flo")
