"""Through the commands, a file as it really arrives gives the result of the same content in a plain one."""

import shlex
from pathlib import Path

import cv2
import numpy as np
import pytest
import scipy.io
from PIL import Image

from accel.host.workloads.textures import moving_texture
from tests.support.clips import disc, save_matlab_73, write_video
from tests.support.models import classifier, runtime, snr

GREY = moving_texture(np.random.default_rng(0), (11, 33, 37))
COLOUR = np.repeat(GREY[..., None], 3, axis=3)
DEEP = GREY * np.uint16(257)
UNEVEN = [0, 1, 2, 4, 5, 6, 9, 10, 11, 12, 15]


def with_palette(path, frame):
    """The palette runs backwards, so its indices are not the brightness."""
    picture = Image.fromarray(255 - frame)
    picture.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    picture.save(path)


def with_alpha(path, frame):
    cv2.imwrite(path, np.dstack([frame, frame, frame, frame[::-1]]))


def with_16_bits(path, frame):
    cv2.imwrite(path, np.dstack([frame * np.uint16(257)] * 3))


def frames(write, clip=GREY):
    def save(folder):
        Path(folder).mkdir()
        for number, frame in enumerate(clip, 1):
            write(f"{folder}/frame{number}.PNG", frame)

    return save


CLIPS = {
    "turned, with sound.MOV": lambda x: write_video(
        x, np.rot90(COLOUR, axes=(1, 2)), "png", "rgb24", -90, audio=True
    ),
    "uneven rate.MP4": lambda x: write_video(x, COLOUR, "libx264rgb", "rgb24", stamps=UNEVEN, audio=True),
    "palette é": frames(with_palette),
    "alpha": frames(with_alpha),
    "16 bits": frames(with_16_bits),
    "version 7.3.MAT": lambda x: save_matlab_73(x, np.moveaxis(GREY, 0, -1)),
}
READERS = {
    "train": ("train {} -o m.accel --recipe recipe.toml --no-pictures", lambda x: x["digest"]),
    "features": ("features isa.accel {} -o out", lambda x: (x["digest"], x["frames"])),
    "predict": ("actions predict actions.accel {}", lambda x: x["predictions"][0]["score"]),
    "flow": ("flow {} --frame 8 --window 2 --levels 1 -o f.flo", lambda x: cv2.readOpticalFlow("f.flo")),
    "signs": ("signs {} --weights .", lambda x: x["detections"]),
}


@pytest.mark.parametrize("reader", READERS)
def test_clips(command, folder, reader):
    def result(name):
        arguments, pick = READERS[reader]
        return pick(command(arguments.format(shlex.quote(str(folder / name))) + " --backend numpy"))

    np.save("plain.npy", GREY)
    for name, write in CLIPS.items():
        write(name)
    expected = result("plain.npy")
    assert np.size(expected)
    if reader == "flow":
        # It takes 16 bits, in which FFmpeg's grey is a few steps from exact.
        expected = pytest.approx(expected, abs=0.02)
    assert [name for name in CLIPS if result(name) != expected] == []


def test_video_of_10_bits(command):
    """It cannot hold 8-bit levels exactly, so its results are only close."""

    def results(name):
        found = {key: command(f"{text.format(name)} --backend numpy") for key, (text, _) in READERS.items()}
        rows = np.load(found["features"]["files"][0])
        figures = [found["train"]["layers"][0]["objective"], found["predict"]["predictions"][0]["score"]]
        return rows["descriptor"], cv2.readOpticalFlow("f.flo"), np.array(figures)

    np.save("plain.npy", GREY[:, :32, :36])
    write_video("hdr.MOV", COLOUR[:, :32, :36], "libx265", "yuv420p10le", audio=True)
    assert min(map(snr, results("hdr.MOV"), results("plain.npy"))) > 20


def test_a_video_that_is_damaged_in_its_middle_can_be_left_out(command):
    content = write_video(Path("bad.mp4"), COLOUR, "libx264rgb", "rgb24").read_bytes()
    middle = len(content) // 2
    Path("bad.mp4").write_bytes(content[: middle - 2000] + bytes(4000) + content[middle + 2000 :])
    np.save("plain.npy", GREY)
    for reader in ("train", "features", "predict"):
        text, pick = READERS[reader]
        skipping, alone = (
            command(f"{text.format(x)} --skip-bad --backend numpy")
            for x in ("bad.mp4 plain.npy", "plain.npy")
        )
        assert pick(skipping) == pick(alone) and "bad.mp4" in skipping["skipped"][0]


def test_frames_of_16_bits_are_depth(command):
    np.save("plain.npy", DEEP // 16)
    frames(cv2.imwrite, DEEP // 16)("sensor")
    save_matlab_73("sensor.mat", np.moveaxis(DEEP // 16, 0, -1).astype(float), "double")
    arguments = "-o m.accel --recipe recipe.toml --no-pictures --backend numpy"
    results = [command(f"train {name} {arguments}") for name in ("plain.npy", "sensor", "sensor.mat")]
    assert len({(x["digest"], x["layers"][0]["modality"] == "depth") for x in results}) == 1
    assert results[0]["layers"][0]["modality"] == "depth"


@pytest.mark.parametrize("write", [with_palette, with_alpha, with_16_bits])
def test_pictures(command, write):
    write("la photo é.PNG", GREY[0])
    command("image dilate 'la photo é.PNG' -o 'dilatée.TIF' --backend numpy")
    expected = cv2.dilate(cv2.imread("la photo é.PNG", cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR), None)
    assert np.array_equal(cv2.imread("dilatée.TIF", cv2.IMREAD_UNCHANGED), expected)


def test_networks_and_their_arrays(command):
    builder, output = classifier()
    Path("réseau 1.ONNX").write_bytes(builder.model(output).SerializeToString())
    x = np.random.default_rng(0).normal(size=(6, 3, 9, 8)).astype(np.float32)
    with open("entrée.NPY", "wb") as file:
        np.save(file, np.asfortranarray(x, ">f8"))
    save_matlab_73("new.MAT", x, "single")
    scipy.io.savemat("old.mat", {"x": x, "note": "text"})
    for name in ("entrée.NPY", "new.MAT", "old.mat"):
        command(f"import 'réseau 1.ONNX' --calibrate {name} -o 'réseau 1.ACCEL'")
        command(f"run 'réseau 1.ACCEL' --input {name} -o sortie.NPY --backend numpy")
        assert snr(np.load("sortie.NPY"), runtime(builder.model(output), x)) > 55


def as_windows_saves(name):
    path = Path(f"copie de {name.upper()}")
    path.write_text(f"# réglages\n\n{Path(name).read_text()}\n", "utf-8-sig", newline="\r\n")
    return shlex.quote(str(path))


@pytest.mark.parametrize(
    ("arguments", "name", "key"),
    [
        ("train plain.npy -o m.accel --no-pictures --backend numpy --recipe", "recipe.toml", "digest"),
        ("report matmul:m=8,n=8,k=8 --jobs 1 --engine", "engine.toml", "engine"),
        ("report matmul:m=8,n=8,k=8 --no-advice --engine tiny --board", "board.toml", "system"),
        pytest.param(
            "explore matmul:m=8,n=8,k=8 --designs 3 --jobs 1 --engine tiny --board",
            "board.toml",
            "designs",
            marks=pytest.mark.full,
        ),
    ],
)
def test_settings_from_windows(command, arguments, name, key):
    np.save("plain.npy", GREY)
    assert command(f"{arguments} {as_windows_saves(name)}")[key] == command(f"{arguments} {name}")[key]


def test_a_data_set_from_a_spreadsheet(command):
    Path("focus.toml").write_text(
        Path("recipe.toml").read_text().replace("focus = false", "focus = [8, 8, 8]")
    )
    rows = ["Séance 1;;;", ";;;", "Subject;Path;Label;Notes"]
    for label, step in (("droite", 1), ("à gauche", -1)):
        Path("tri", label).mkdir(parents=True)
        for subject in (1, 2, 3):
            np.save(f"tri/{label}/s{subject}.npy", disc(7 + 2 * subject)[::step])
            rows.append(f'{subject},0;tri\\{label}\\s{subject}.npy;{label} ;"bien; net"')
    Path("Liste.CSV").write_text("\n".join([*rows, ";;;", ""]), "utf-8-sig", newline="\r\n")
    options = "--recipe focus.toml --backend numpy"
    fits = [command(f"actions fit {dataset} -o a.accel {options}") for dataset in ("tri", "Liste.CSV")]
    assert fits[0]["digest"] == fits[1]["digest"] and fits[1]["labels"] == ["droite", "à gauche"]
    assert command(f"actions eval Liste.CSV --test-subjects 2 {options}")["confusion"] == [[1, 0], [0, 1]]
