"""Whatever a file or a name holds, its reader gives a result or a message."""

import inspect
import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import pytest
import scipy.io
import typer
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import accel
from accel import store
from accel.algorithms import signs
from accel.compiler.image import compile_program
from accel.engine.disassemble import disassemble
from accel.frontends.network import Input
from accel.frontends.onnx import read_model
from accel.hdl.boards.catalogue import load_board
from accel.host import registry
from accel.host.actions.cache import VolumeCache
from accel.host.actions.datasets import read_dataset
from accel.host.actions.export.folder import export_features
from accel.host.actions.model import ActionModel
from accel.host.cli import make_app
from accel.host.devices.engine.serial import framed, unframed
from accel.host.files.flo import read_flo
from accel.host.files.pictures import PICTURES, read_picture, write_picture
from accel.host.targets.samples import named_samples
from accel.host.workloads.cortex.search import search
from accel.host.workloads.isa.recipes import load_recipe
from accel.host.workloads.signs.weights import read_weights
from accel.ir.program import kernels
from tests.support import fuzzing
from tests.support.clips import disc, ramps, save_matlab_73, write_video
from tests.support.fuzzing import damaged_bytes, damaged_model, damaged_text, fuzz, rounds
from tests.support.models import Builder, classifier
from tests.support.programs import busy_program

TESTS = Path(__file__).parents[2]
STORED = Path(__file__).with_name("stored")
FIRST = TESTS / "host" / "actions" / "stored"
PROGRAMS = [TESTS / "ir" / "format1.accel", STORED / "network.accel"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def numpy(devices):
    return devices("numpy")


@rounds(300, 20_000)
def test_the_container(count):
    """What is not refused is the file as it was."""
    source, path = PROGRAMS[1], Path("p.accel")
    whole = store.load(source)

    def trial(random):
        if random.random() < 0.5:
            path.write_bytes(damaged_bytes(source.read_bytes(), random))
        else:
            with safe_open(source, "numpy") as file:
                header = json.loads(file.metadata()["accel"])
            header[random.choice(sorted(header))] = random.choice(fuzzing.VALUES)
            save_file(load_file(source), path, {"accel": json.dumps(header)})
        found = store.load(path)
        assert (found.description, store.digest(found.arrays)) == (
            whole.description,
            store.digest(whole.arrays),
        )

    fuzz(trial, count)


def is_short(program):
    """A loop of another length makes a program that is as good, but that a test cannot wait for."""
    return sum(times for _, times in kernels(program.steps)) < 5000


@pytest.mark.parametrize("source", PROGRAMS, ids=lambda path: path.stem)
@rounds(150, 8000)
def test_programs(numpy, source, count):
    """NumPy refuses a view that leaves its array."""

    def trial(random):
        target = accel.load_target(damaged_model(source, "p.accel", random))
        if is_short(target.program):
            accel.run_target(target, numpy)
            compile_program(target.program, accel.load_engine("tiny"))

    fuzz(trial, count)


@pytest.mark.full
def test_programs_that_pass_agree_on_every_backend(devices):
    def trial(random):
        target = accel.load_target(damaged_model(PROGRAMS[0], "p.accel", random))
        if is_short(target.program):
            assert len({accel.run_target(target, devices(x)).digest for x in ("numpy", "opencl", "rtl")}) == 1

    fuzz(trial, 600)


@rounds(60, 3000)
def test_stacks(numpy, count):
    np.save("disc.npy", disc(11))

    def trial(random):
        path = damaged_model(FIRST / "isa.accel", Path("m.accel"), random)
        export_features(numpy, accel.IsaModel.load(path), accel.find_clips("disc.npy"), Path("out"))
        accel.load_target(path)

    fuzz(trial, count)


@pytest.mark.parametrize(
    "source",
    [FIRST / "actions.accel", STORED / "published.accel", STORED / "attention.accel"],
    ids=lambda x: x.stem,
)
@rounds(25, 1200)
def test_recognisers(numpy, source, count):
    clip = accel.open_clip(disc(11), np.where(disc(11), 1500, 0).astype(np.uint16))

    def trial(random):
        model = ActionModel.load(damaged_model(source, "m.accel", random))
        (prediction,) = model.predict(numpy, [clip], VolumeCache())
        assert prediction.label in model.labels

    fuzz(trial, count)


@rounds(30, 1200)
def test_checkpoints(numpy, count):
    def trial(random):
        damaged_model(STORED / "unfinished.accel.checkpoint", "m.accel.checkpoint", random)
        accel.train([disc(9), disc(14)], "m.accel", recipe=STORED / "recipe.toml", backend=numpy, resume=True)

    fuzz(trial, count)


@rounds(60, 2000)
def test_journals_of_searches(count):
    def trial(random):
        journal = damaged_model(STORED / "search.accel", "j.accel", random)
        search(lambda size, rate: size * rate, {"size": [1, 2, 3], "rate": [0.5, 0.25]}, 4, journal=journal)

    fuzz(trial, count)


def reshaping():
    """A model with the operators whose operands and attributes are sizes."""
    b = Builder()
    x = b.Pad(b.input([1, 2, 4, 4]), [0, 0, 1, 1, 0, 0, 1, 1], mode="reflect")
    x = b.Resize(x, "", np.array([1.0, 1.0, 2.0, 2.0]), mode="linear")
    x = b.ConvTranspose(
        b.AveragePool(x, kernel_shape=[3, 3], strides=[2, 2]), np.ones((2, 2, 2, 2)), strides=[2, 2]
    )
    x = b.DequantizeLinear(b.QuantizeLinear(x, 0.1, np.int8(3)), 0.1, np.int8(3))
    x = b.Add(b.Slice(x, [1], [9], [3], [2]), b.Cast(b.Range(*np.array([0, 4, 1])), to=1))
    x = b.Reshape(b.Tile(b.Transpose(x, perm=[0, 2, 3, 1]), [1, 1, 2, 1]), b.Concat([1], [-1], [4], axis=0))
    x = b.Mul(b.Expand(x, [2, 1, 4]), b.ConstantOfShape(b.Shape(x)))
    return b, b.Softmax(b.ReduceMean(b.Gather(x, [0, 2], axis=1), [0]), axis=-1)


@pytest.mark.parametrize("build", [classifier, reshaping])
@rounds(50, 3000)
def test_onnx_models(numpy, build, count):
    builder, output = build()

    def trial(random):
        model = builder.model(output)
        if random.random() < 0.2:
            Path("m.onnx").write_bytes(damaged_bytes(model.SerializeToString(), random))
        else:
            fuzzing.damage_network(model, random)
            Path("m.onnx").write_bytes(model.SerializeToString())
        target = accel.load_target("m.onnx")
        accel.run_target(target.on(target.inputs), numpy)

    fuzz(trial, count)


@rounds(100, 3000)
def test_onnx_weights_beside_the_model(count):
    builder, output = classifier()
    builder.save("whole.onnx", output, save_as_external_data=True, location="w.bin", size_threshold=0)

    def trial(random):
        model = onnx.load("whole.onnx", load_external_data=False)
        entry = random.choice(random.choice(model.graph.initializer).external_data)
        setattr(entry, random.choice(["key", "value", "value"]), random.choice([*fuzzing.WORDS, "4", "/"]))
        Path("m.onnx").write_bytes(model.SerializeToString())
        read_model("m.onnx")

    fuzz(trial, count)


CLIPS = {
    "c.npy": np.save,
    "c.npz": np.savez,
    "packed.npz": np.savez_compressed,
    "c.mat": lambda path, frames: scipy.io.savemat(path, {"note": "text", "clip": frames.T}),
    "packed.mat": lambda path, frames: scipy.io.savemat(path, {"clip": frames.T}, do_compression=True),
    "new.mat": lambda path, frames: save_matlab_73(path, frames.T),
}


@pytest.mark.parametrize("name", CLIPS)
@rounds(60, 4000)
def test_array_files(name, count):
    CLIPS[name](path := Path(name), disc(11)[:4, 8:14, 4:12])
    whole = path.read_bytes()

    def trial(random):
        path.unlink()
        path.write_bytes(damaged_bytes(whole, random))
        clip = accel.open_clip(path)
        assert (
            random.choice(
                [lambda: clip.header, clip.read, lambda: named_samples(path, {"clip": Input(None)})]
            )()
            is not None
        )

    fuzz(trial, count)


@pytest.mark.parametrize("name", ["c.mov", "c.mkv", "c.avi", "c.png", "c.jpg", "c.tif", "deep.png"])
@rounds(25, 1500)
def test_video_and_pictures(name, count):
    path, frames = Path(name), ramps(6, 16, 16)
    if name == "deep.png":
        write_picture(path, frames[0] * np.uint16(257))
        # Every chunk has a checksum, so only damage after the end is harmless.
        path.write_bytes(path.read_bytes() + bytes(256))
    elif path.suffix in PICTURES:
        Image.fromarray(frames[0]).save(path)
    else:
        write_video(path, frames, "libx264", "yuv420p", rotation=90, audio=name == "c.mov")
    whole = path.read_bytes()

    def trial(random):
        path.write_bytes(damaged_bytes(whole, random))
        if path.suffix in PICTURES:
            assert read_picture(path).size
        else:
            clip = accel.open_clip(path)
            assert clip.header and clip.frame_count >= 0 and clip.read("rgb", (8, 8)).shape[1:] == (8, 8, 3)

    fuzz(trial, count)


@rounds(200, 5000)
def test_flo_files(count):
    def trial(random):
        Path("f.flo").write_bytes(damaged_bytes((STORED / "flow.flo").read_bytes(), random))
        assert read_flo("f.flo").nbytes == Path("f.flo").stat().st_size - 12

    fuzz(trial, count)


@rounds(20, 1000)
def test_the_weights_of_the_sign_detector(count):
    files = {}
    for number, (shape, biases) in enumerate(signs.WEIGHT_SHAPES, 1):
        for stem, size in (("weight", shape), ("bias", biases)):
            files[f"{stem}{number:02}.bin"] = (
                np.random.default_rng(0).normal(0, 0.2, size).astype("<f4").tobytes()
            )

    def trial(random):
        chosen = random.choice(sorted(files))
        for name, content in files.items():
            Path(name).write_bytes(damaged_bytes(content, random) if name == chosen else content)
        signs.network(read_weights(Path()), 40, 40).compile()

    fuzz(trial, count)


def costed(**machine):
    return accel.performance_report(accel.load_target("matmul:m=8,n=8,k=8").program, **machine)


TEXTS = {
    "dataset.csv": read_dataset,
    "recipe.toml": load_recipe,
    "engine.toml": lambda path: costed(engine=accel.load_engine(path)),
    "board.toml": lambda path: costed(engine="tiny", board=load_board(path)),
}


@pytest.mark.parametrize("name", TEXTS)
@rounds(100, 4000)
def test_text_files(name, count):
    def trial(random):
        whole = (STORED / name).read_text()
        damaged = damaged_text(whole, random).encode()
        Path(name).write_bytes(damaged if random.random() < 0.8 else damaged_bytes(damaged, random))
        TEXTS[name](Path(name))

    fuzz(trial, count)


@rounds(80, 5000)
def test_names_of_targets(count):
    small = {"size": 48, "m": 8, "n": 8, "k": 8, "inputs": 8, "units": 8, "batch": 8, "atoms": 8}

    # These are valid, and their work takes about as long as a trial may.
    tried = {
        "dense-code:size=48,atoms=65536",
        "dense-code:size=48,atoms=8,frames=255",
        "conv:size=48,cin=65536",
    }

    def trial(random):
        workload = random.choice(registry.names(registry.TARGETS))
        make = registry.find(registry.TARGETS, workload).load()
        keys = list(inspect.signature(make).parameters)[1:]
        settings = {key: small[key] for key in keys if key in small}
        settings[random.choice(keys)] = random.choice(
            fuzzing.WORDS[:21] if random.random() < 0.8 else fuzzing.WORDS
        )
        name = f"{workload}:" + ",".join(f"{key}={value}" for key, value in settings.items())
        name = name if random.random() < 0.8 else damaged_text(name, random)
        if name not in tried:
            tried.add(name)
            with fuzzing.noting(name):
                accel.load_target(name)

    fuzz(trial, count)


OPTIONS = {
    "image blend a.png a.png -o o.npy": "alpha",
    "image mean a.png -o o.npy": "size",
    "image gaussian a.png -o o.npy": "size sigma",
    "image erode a.png --shape ellipse -o o.npy": "size",
    "image diffuse a.png -o o.npy": "strength",
    "image corners a.png": "count quality spacing size harris",
    "image hog a.png -o o.npy": "cell block orientations",
    "image detect a.png --template b.png": "bias threshold step cell",
    "image stereo a.png a.png --disparities 8 -o o.npy": "disparities block",
    "flow a.png a.png -o o.png": "frame full-speed window levels",
    "flow c.npy --method quotient --frame 4 -o o.flo": "window order directions taps",
}


@rounds(20, 1500)
def test_options_of_pictures_and_flow(count):
    Image.fromarray(ramps(1, 32, 40)[0]).save("a.png")
    Image.fromarray(ramps(1, 16, 16)[0]).save("b.png")
    np.save("c.npy", disc(11))
    app = typer.main.get_command(make_app())
    choices = [f"{command} --{option}" for command, options in OPTIONS.items() for option in options.split()]

    def trial(random):
        arguments = f"{random.choice(choices)} {random.choice([*fuzzing.INTEGERS, *fuzzing.REALS])}"
        with fuzzing.noting(arguments), suppress(typer.BadParameter):
            app.main([*arguments.split(), "--backend", "numpy"], standalone_mode=False)

    fuzz(trial, count)


@rounds(100, 5000)
def test_the_disassembler(count):
    engine = accel.load_engine("tiny")
    code = np.asarray(compile_program(busy_program()[0], engine).code, "<u4").tobytes()

    def trial(random):
        damaged = damaged_bytes(code, random)
        words = np.frombuffer(damaged[: len(damaged) // 4 * 4], "<u4")
        assert len(list(disassemble(engine, words))) <= len(words)

    fuzz(trial, count)


@rounds(500, 50_000)
def test_serial_frames(count):
    def trial(random):
        content = bytes(
            random.choices(framed(b"")[:1] + bytes(range(0xD8, 0xE0)) + b"\0", k=random.randrange(4, 40))
        )
        frame = framed(content)[1:-1]
        found = unframed(damaged_bytes(frame, random) if random.random() < 0.9 else frame)
        if found is None:
            raise accel.InputError
        assert found == content

    fuzz(trial, count)
