"""Real networks at 16 and 8 bits against onnxruntime in float, on photographs: 16 calibrate, 200 test.

ACCEL_DATA=... python -m benchmarks.accuracy.precision [--seed N] [NAME ...]

A name is one of timm's classifiers, which needs PyTorch and timm to export it once, or `yolox_nano`.
"""

from __future__ import annotations

import argparse
import os
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
from PIL import Image

import accel
from benchmarks.timing import print_table

NAMES = (
    "mobilenetv2_100.ra_in1k",
    "mobilenetv3_small_100.lamb_in1k",
    "mobilenetv3_large_100.ra_in1k",
    "deit_tiny_patch16_224.fb_in1k",
    "efficientnet_b0.ra_in1k",
    "yolox_nano",
)
EXPORTS = Path("build/timm")
CALIBRATION, TESTS, SEED = 16, 200, 21
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
DETECTOR_SIDE, STRIDES = 416, (8, 16, 32)
LEAST_SCORE, SUPPRESSING_OVERLAP, MATCHING_OVERLAP = 0.3, 0.45, 0.5


def exported(name: str) -> Path:
    path = EXPORTS / f"{name}.onnx"
    if not path.exists():
        import timm
        import torch

        EXPORTS.mkdir(parents=True, exist_ok=True)
        model = timm.create_model(name, pretrained=True).eval()
        torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), path, dynamo=False, opset_version=17)
    return path


def prepared(path: Path, for_detector: bool) -> np.ndarray:
    picture = Image.open(path).convert("RGB")
    if for_detector:
        pixels = np.asarray(picture.resize((DETECTOR_SIDE, DETECTOR_SIDE)))[..., ::-1]
    else:
        pixels = (np.asarray(picture)[16:240, 16:240] / 255 - MEAN) / DEVIATION
    return pixels.transpose(2, 0, 1).astype(np.float32)


def drawn(folder: Path, count: int, seed: int = SEED, for_detector: bool = False) -> np.ndarray:
    """Prepared photographs. The first are the same whatever the count."""
    files = sorted(folder.glob("*.jpg"))
    chosen = np.random.default_rng(seed).permutation(len(files))[:count]
    return np.stack([prepared(files[each], for_detector) for each in chosen])


def boxes(head: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each detection's class and (left, top, width, height), after non-maximum suppression."""
    cells = [(x, y, s) for s in STRIDES for y in range(DETECTOR_SIDE // s) for x in range(DETECTOR_SIDE // s)]
    corners, strides = np.hsplit(np.array(cells), [2])
    sizes = np.exp(head[:, 2:4]) * strides
    rectangles = np.hstack([(head[:, :2] + corners) * strides - sizes / 2, sizes])
    classes, scores = head[:, 5:].argmax(1), head[:, 4] * head[:, 5:].max(1)
    kept = cv2.dnn.NMSBoxesBatched(
        rectangles, scores.tolist(), classes.tolist(), LEAST_SCORE, SUPPRESSING_OVERLAP
    )
    return [(int(classes[each]), rectangles[each]) for each in np.ravel(kept).astype(int)]


def overlap(a: np.ndarray, b: np.ndarray) -> float:
    common = np.maximum(np.minimum(a[:2] + a[2:], b[:2] + b[2:]) - np.maximum(a[:2], b[:2]), 0).prod()
    return float(common / (a[2:].prod() + b[2:].prod() - common))


def boxes_kept(found: np.ndarray, expected: np.ndarray) -> float:
    kept = [
        any(kind == other and overlap(box, near) >= MATCHING_OVERLAP for other, near in ours)
        for ours, theirs in zip(map(boxes, found), map(boxes, expected))
        for kind, box in theirs
    ]
    return float(np.mean(kept))


def rows(name: str, data: Path, seed: int) -> Iterator[list[str]]:
    is_detector = name == "yolox_nano"
    path = data / "onnx" / f"{name}.onnx" if is_detector else exported(name)
    samples, tests = np.split(drawn(data / "photos", CALIBRATION + TESTS, seed, is_detector), [CALIBRATION])
    runtime = onnxruntime.InferenceSession(path)
    expected = np.concatenate([runtime.run(None, {runtime.get_inputs()[0].name: x[None]})[0] for x in tests])
    for bits in (16, 8):
        start = time.perf_counter()
        target = accel.import_onnx(path, samples, bits=bits)
        seconds = time.perf_counter() - start
        with accel.open_device() as device:
            (found,) = accel.run_target(target.on(tests), device).outputs.values()
        same = boxes_kept(found, expected) if is_detector else np.mean(found.argmax(1) == expected.argmax(1))
        snr = 20 * np.log10(np.linalg.norm(expected) / np.linalg.norm(found - expected))
        share = target.precision.eight_bit_share if target.precision else 0
        yield [name, str(bits), f"{same:.1%}", f"{snr:.1f}", f"{share:.0%}", f"{seconds:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--seed", type=int, default=SEED, help="chooses the photographs")
    options = parser.parse_args()
    data = Path(os.environ["ACCEL_DATA"])
    header = ["network", "bits", "same class, or boxes kept", "dB", "multiply-adds at 8 x 8", "import, s"]
    print_table(header, (row for name in options.names for row in rows(name, data, options.seed)))


if __name__ == "__main__":
    main()
