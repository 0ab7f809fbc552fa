"""Image operators from files to files."""

from __future__ import annotations

import csv
import dataclasses
import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from accel.errors import InputError
from accel.files import refuse_overwriting, replacing
from accel.host.devices.base import Device
from accel.host.files.arrays import read_array, write_arrays
from accel.host.files.pictures import PICTURES, check_suffix, read_picture, write_picture
from accel.host.workloads.imaging.pipeline import OperatorPipeline

if TYPE_CHECKING:
    from accel.host.workloads.imaging.finding import Detection

Box = tuple[int, int, int, int]

DISPARITY_STEPS = 256
"""Levels of a 16-bit picture for each pixel of disparity, as in the KITTI benchmark."""


class ImageJob:
    """One operator's run. `digest` is then the SHA-256 of its result, which is the same on every backend."""

    def __init__(self, device: Device, output: Path | None, value_range: str | None = None) -> None:
        self.device = device
        self.output = output
        self.value_range = value_range
        self.digest = ""

    def transform(self, operator: str, paths: Sequence[Path], **options: Any) -> None:
        """Apply an operator whose result is a picture."""
        images = self._read(paths, ".npy", *PICTURES)
        depth = images[0].dtype
        result = self._apply(operator, paths, images, **options)
        # Encoding takes several copies of the picture, so nothing else of that size is kept through it.
        del images
        if self._writes_picture and result.dtype != depth:
            white = np.iinfo(depth).max
            result = _by_rows(lambda row: np.floor(abs(row) + 0.5).clip(0, white), result, depth)
        self._save(result)

    def describe(self, path: Path, **options: Any) -> None:
        self._save(self._apply("hog", [path], self._read([path], ".npy"), **options))

    def stereo(self, left: Path, right: Path, disparities: int, block: int) -> None:
        holders = (".npy", ".png", ".tif", ".tiff", ".pgm") if disparities <= DISPARITY_STEPS else (".npy",)
        images = self._read([left, right], *holders)
        result = self._apply("disparity", [left, right], images, disparities=disparities, block=block)
        if self._writes_picture:
            result = _by_rows(lambda row: (row * float(DISPARITY_STEPS)).clip(0, 65535), result, np.uint16)
        self._save(result)

    def corners(
        self, path: Path, count: int, quality: float, spacing: float, **options: Any
    ) -> list[dict[str, Any]]:
        from accel.host.workloads.imaging.finding import strongest_corners

        images = self._read([path], ".csv", *PICTURES, optional=True)
        found = strongest_corners(
            self._apply("corner_peaks", [path], images, **options), count, quality, spacing
        )
        rows = [(int(x), int(y), response) for x, y, response in found.tolist()]
        header = ("x", "y", "response")
        self._save_list(header, rows, images[0], [(x - 3, y - 3, 7, 7) for x, y, _ in rows])
        return [dict(zip(header, row)) for row in rows]

    def detect(
        self, path: Path, template: Path | None, weights: Path | None, threshold: float | None, **options: Any
    ) -> list[Detection]:
        from accel.host.workloads.imaging.finding import Detection, Detector, template_weights

        source = template or weights
        if source is None or (template and weights):
            raise InputError("detect needs one of --template and --weights")
        if not all(math.isfinite(value) for value in (threshold or 0, *options.values())):
            raise InputError("the threshold, the bias and the step must be finite")
        if self.output:
            refuse_overwriting(self.output, [source])
        (image,) = self._read([path], ".csv", *PICTURES, optional=True)
        if template:
            target = read_picture(template, self.value_range)
            with _naming(template):
                classifier = template_weights(target, self.device, options["cell"])
        else:
            classifier = _read_weights(source)
        with _naming(path, source), Detector(classifier, self.device, **options) as detector:
            found = detector.detect(image, (0.5 if template else 0.0) if threshold is None else threshold)
        rows = [dataclasses.astuple(detection) for detection in found]
        self.digest = _digest(np.array(rows))
        header = [field.name for field in dataclasses.fields(Detection)]
        self._save_list(header, rows, image, [row[:4] for row in rows])
        return found

    def _read(self, paths: Sequence[Path], *suffixes: str, optional: bool = False) -> list[np.ndarray]:
        """The inputs, once the output is known to be usable."""
        if self.output:
            check_suffix(self.output, *suffixes)
            refuse_overwriting(self.output, paths)
        elif not optional:
            raise InputError("name a file for the result with -o")
        return [read_picture(path, self.value_range) for path in paths]

    def _apply(
        self, operator: str, paths: Sequence[Path], images: Sequence[np.ndarray], **options: Any
    ) -> np.ndarray:
        with _naming(*paths), OperatorPipeline(operator, options, self.device) as pipeline:
            result = pipeline(*images)
        self.digest = _digest(result)
        return result

    @property
    def _writes_picture(self) -> bool:
        return self.output is not None and self.output.suffix.lower() != ".npy"

    def _save(self, values: np.ndarray) -> None:
        assert self.output
        if self._writes_picture:
            with replacing(self.output) as scratch:
                write_picture(scratch, values)
        else:
            stored = values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values
            write_arrays(self.output, {"": stored})

    def _save_list(
        self, header: Sequence[str], rows: Sequence[Sequence[Any]], image: np.ndarray, boxes: Sequence[Box]
    ) -> None:
        if self.output is None:
            return
        with replacing(self.output) as scratch:
            if scratch.suffix.lower() == ".csv":
                with scratch.open("w", newline="") as file:
                    csv.writer(file).writerows([header, *rows])
            else:
                write_picture(scratch, _marked(image, boxes))


@contextmanager
def _naming(*paths: Path) -> Iterator[None]:
    """Say which files an operator's complaint is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{' and '.join(map(str, paths))}: {error}") from None


def _digest(values: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(values)).hexdigest()


def _by_rows(convert: Callable[[np.ndarray], np.ndarray], values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Converting passes through float64, in which the largest picture would take 1.5 GiB at each step."""
    pixels = np.empty(values.shape, dtype)
    for y, row in enumerate(values):
        pixels[y] = convert(row)
    return pixels


def _read_weights(path: Path) -> np.ndarray:
    if path.suffix.lower() != ".npy":
        raise InputError(f"{path}: is not a .npy file of numbers")
    weights = read_array(path, "")
    if weights.dtype.kind not in "iuf" or weights.ndim != 5 or not np.isfinite(weights).all():
        raise InputError(
            f"{path}: weights are finite numbers shaped as `accel image hog` writes one window's descriptor, "
            f"not {weights.dtype} of shape {weights.shape}"
        )
    return np.array(weights)


def _marked(image: np.ndarray, boxes: Sequence[Box]) -> np.ndarray:
    """An 8-bit colour copy, with a red outline at each (x, y, width, height)."""
    from PIL import Image, ImageDraw

    gain = 1 if image.dtype == np.uint8 else 255 / max(int(image.max()), 1)
    picture = Image.fromarray(_by_rows(lambda row: row * gain, image, np.uint8)).convert("RGB")
    pen = ImageDraw.Draw(picture)
    for x, y, width, height in boxes:
        pen.rectangle((x, y, x + width - 1, y + height - 1), outline="red")
    return np.asarray(picture)
