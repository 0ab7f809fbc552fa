"""Pictures of every make read as they were written, or as OpenCV or Pillow shows them."""

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from accel import InputError, open_clip, read_image
from tests.support.clips import ramps

COLOUR = np.random.default_rng(0).integers(0, 65535, (40, 56, 3), np.uint16)
GREY = COLOUR[..., 0]
BYTES = (COLOUR >> 8).astype(np.uint8)
PLANAR = {"photometric": "rgb", "planarconfig": "separate"}

TIFFS = {
    "tiled": (COLOUR, {"tile": (16, 16)}, COLOUR),
    "planar": (np.moveaxis(COLOUR, 2, 0), PLANAR, COLOUR),
    "planar tiles of bytes": (np.moveaxis(BYTES, 2, 0), PLANAR | {"tile": (16, 32)}, BYTES),
    "big and big-endian": (COLOUR, {"bigtiff": True, "byteorder": ">"}, COLOUR),
    **{x: (COLOUR, {"compression": x}, COLOUR) for x in ("lzw", "lzma", "zlib", "zstd", "packbits")},
    "predictor": (GREY, {"compression": "lzw", "predictor": True}, GREY),
    "alpha": (np.dstack([COLOUR, GREY]), {"extrasamples": ["unassalpha"]}, COLOUR),
    "grey and alpha": (COLOUR[..., :2], {"photometric": "minisblack", "extrasamples": [2]}, GREY),
    "least is white": (65535 - GREY, {"photometric": "miniswhite"}, GREY),
    "one bit": (GREY > 9999, {"photometric": "minisblack"}, 255 * (GREY > 9999)),
    "one bit of ink": (GREY > 9999, {"photometric": "miniswhite"}, 255 * (GREY <= 9999)),
    "four bits": (BYTES[..., 0] >> 4, {"bitspersample": 4}, (BYTES[..., 0] >> 4) * 17),
    "twelve bits": (GREY >> 4, {"bitspersample": 12}, np.rint((GREY >> 4) * (65535 / 4095))),
    **{
        kind: (stored, {}, stored)
        for kind, stored in {
            "signed": GREY.view(np.int16),
            "signed bytes": BYTES[..., 0].view(np.int8),
            "32 bits": GREY.astype(np.uint32) << 15,
            "half": (GREY / 65535).astype(np.float16),
            "double": GREY / 7 - 99,
        }.items()
    },
    "real colour": (COLOUR / 999, {"photometric": "rgb"}, COLOUR / 999),
}


@pytest.mark.parametrize("kind", TIFFS)
def test_a_tiff_reads_as_it_was_written(kind):
    stored, options, expected = TIFFS[kind]
    tifffile.imwrite("picture.tif", stored, **options)
    assert np.array_equal(read_image("picture.tif", "own"), expected)
    assert open_clip("picture.tif").read("own", (5, 7)).shape[:3] == (1, 5, 7)


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        *(("p.tif", mode, {}) for mode in ("P", "CMYK", "YCbCr", "LAB", "LA", "1")),
        *(("p.tif", mode, {"compression": "jpeg"}) for mode in ("RGB", "YCbCr", "L")),
        ("p.tif", "1", {"compression": "group4"}),
        *(("p.png", mode, {}) for mode in ("P", "1", "LA", "RGBA")),
        ("p.png", "P", {"transparency": 3}),
        ("p.png", "L", {"transparency": 3}),
        ("p.jpg", "CMYK", {}),
        ("p.png", "RGB", {"format": "JPEG"}),
        *(("p.bmp", mode, {}) for mode in ("P", "1")),
        ("p.pbm", "1", {}),
        ("p.webp", "RGBA", {"lossless": True}),
    ],
)
def test_every_colour_model_reads_as_pillow_shows_it(name, mode, options):
    picture = Image.fromarray(ramps(1)[0]).convert(mode)
    picture.save(name, **options)
    shown = picture if mode == "YCbCr" and not options else Image.open(name)
    assert np.abs(read_image(name, "rgb") - np.asarray(shown.convert("RGB"), int)).max() <= 1


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("code", range(1, 9))
def test_every_orientation(suffix, code):
    exif = Image.Exif()
    exif[0x0112] = code
    Image.fromarray(BYTES).save(f"p.{suffix}", exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(f"p.{suffix}")))
    assert expected.shape[0] == (56 if code > 4 else 40)
    assert np.array_equal(read_image(f"p.{suffix}", "rgb"), expected)


@pytest.mark.parametrize("marked", [0, 1])
@pytest.mark.parametrize("first", [False, True])
def test_a_thumbnail_is_not_a_frame(command, marked, first):
    pages = [(COLOUR, 0), (BYTES[::4, ::4], marked)]
    with tifffile.TiffWriter("p.tif") as file:
        for pixels, kind in pages[:: -1 if first else 1]:
            file.write(pixels, subfiletype=kind)
    command("image dilate p.tif --size 1 -o out.png --backend numpy")
    assert np.array_equal(cv2.imread("out.png", cv2.IMREAD_UNCHANGED)[..., ::-1], COLOUR)


STACK = np.stack([np.roll(GREY, step, 0) for step in range(6)])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"imagej": True},
        {"imagej": True, "truncate": True},
        {"ome": True},
        {"compression": "zlib"},
        {"volumetric": True, "tile": (2, 16, 16)},
    ],
)
def test_a_stack_is_read_whole_or_not_at_all(folder, options):
    tifffile.imwrite(path := folder / "stack.tif", STACK, **options)
    assert open_clip(path).header.frames == 6 and np.array_equal(open_clip(path).read("own"), STACK)
    whole = path.read_bytes()
    for kept in (0.3, 0.5, 0.9):
        path.write_bytes(whole[: int(kept * len(whole))])
        with pytest.raises(InputError, match="truncated"):
            open_clip(path).read("own")


def test_a_stack_cut_between_its_pages_is_refused(folder):
    for frame in STACK:
        tifffile.imwrite(path := folder / "stack.tif", frame, append=True)
    with tifffile.TiffFile(path) as file:
        end = file.pages[3].offset
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(InputError, match="truncated"):
        open_clip(path).read("own")


def test_channels_are_not_taken_for_frames():
    tifffile.imwrite("cells.tif", STACK.reshape(3, 2, 40, 56), imagej=True, metadata={"axes": "TCYX"})
    with pytest.raises(InputError, match=r"several axes \(TCYX\)"):
        open_clip("cells.tif").read()


@pytest.mark.parametrize("suffix", ["png", "jpg", "pgm", "bmp", "webp", "tif"])
def test_a_cut_picture_is_refused(folder, suffix):
    Image.fromarray(BYTES[..., 0]).save(path := folder / f"p.{suffix}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match="truncated"):
        read_image(path)


@pytest.mark.parametrize("suffix", ["png", "webp"])
def test_an_animation_is_a_clip(suffix):
    first, *rest = map(Image.fromarray, ramps(3))
    first.save(f"a.{suffix}", save_all=True, append_images=rest, lossless=True)
    assert np.array_equal(open_clip(f"a.{suffix}").read("rgb"), ramps(3))


def test_a_pgm_states_its_white_and_keeps_its_depth(folder):
    (folder / "p.pgm").write_bytes(b"P5 56 40 4095\n" + (GREY >> 4).astype(">u2").tobytes())
    assert np.array_equal(read_image("p.pgm", "depth"), cv2.imread("p.pgm", cv2.IMREAD_UNCHANGED))
    assert np.array_equal(read_image("p.pgm"), np.rint((GREY >> 4) * (255 / 4095)))


def numbered(folder, names):
    (folder / "frames").mkdir()
    for index, name in enumerate(names):
        Image.new("L", (8, 6), index).save(folder / "frames" / (name if "jpg" in name else f"{name}.png"))
    return open_clip(folder / "frames")


@pytest.mark.parametrize(
    "names",
    [
        [f"cam1.{n}" for n in range(1, 13)],
        [f"cam1.{n}" for n in range(1, 30, 4)],
        [f"1.{n}" for n in range(12)],
        [f"take 2 ({n})" for n in (1, 2, 10, 100)],
        ["0.5", "0.75", "1", "1.25", "1.5"],
        ["1.25", "1.5"],
        ["t0.05", "t0.1", "t0.15", "t0.3"],
        ["t0.25", "t0.5", "t0.75"],
        [f"t{n / 100:.2f}" for n in range(95, 210, 1)],
        ["1305031102.975304", "1305031103.011214", "1305031103.043211"],
        [str(1403636579763555584 + n) for n in range(3)],
        [f"2024-05-01_{clock}_{ms:03}" for clock in ("09-59-59", "10-00-00") for ms in (0, 500)],
        [f"20240501_{clock}_{ms:03}" for clock in ("095959", "100000") for ms in (0, 500)],
        [f"part{1 + n // 3}_{n}" for n in range(12)],
        [f"f{n}_{9 - n}" for n in range(5)],
    ],
    ids=lambda names: names[1],
)
def test_frames_come_in_the_order_that_they_were_taken(folder, names):
    assert numbered(folder, names).read()[:, 0, 0].tolist() == list(range(len(names)))


@pytest.mark.parametrize(
    "pattern", ["{n:04}_cam{c}", "cam{c}_{n}", "cam{c}.{n}", "cam{c}.{n:03}", "{n:06}_{c}", "{n}{c}_cam{c}"]
)
@pytest.mark.parametrize("count", [3, 12])
def test_two_cameras_are_not_one_clip(folder, pattern, count):
    names = [pattern.format(c=c, n=n) for c in (1, 2) for n in range(1, count + 1)]
    with pytest.raises(InputError, match="own folder"):
        numbered(folder, names).read()


@pytest.mark.parametrize(
    ("names", "message"),
    [(["a1", "a2", "a1.jpg", "a2.jpg"], "own folder"), (["a1.2", "a1.3", "a1.11"], "pad them")],
)
def test_an_order_in_doubt_is_not_guessed(folder, names, message):
    with pytest.raises(InputError, match=message):
        numbered(folder, names).read()
