"""Find the objects in a photograph with YOLOX on the simulated engine, and draw their boxes.

python examples/detect_objects.py yolox_nano.onnx PHOTOGRAPH [PICTURE] [BACKEND]

The model is any of Megvii's ONNX releases of YOLOX. They leave the boxes undecoded, so the engine runs every
layer, and the few lines after it run on the host. Simulating YOLOX-Nano takes a core about ten minutes; the
backend `cpu` gives the same bits far sooner.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import accel

STRIDES = (8, 16, 32)
LEAST_SCORE, MOST_OVERLAP = 0.3, 0.45
COCO_CLASSES = """
person bicycle car motorcycle airplane bus train truck boat traffic_light fire_hydrant stop_sign
parking_meter bench bird cat dog horse sheep cow elephant bear zebra giraffe backpack umbrella handbag tie
suitcase frisbee skis snowboard sports_ball kite baseball_bat baseball_glove skateboard surfboard
tennis_racket bottle wine_glass cup fork knife spoon bowl banana apple sandwich orange broccoli carrot
hot_dog pizza donut cake chair couch potted_plant bed dining_table toilet tv laptop mouse remote keyboard
cell_phone microwave oven toaster sink refrigerator book clock vase scissors teddy_bear hair_drier
toothbrush
"""


def decoded(rows: np.ndarray, side: int) -> np.ndarray:
    """Each cell's box as (left, top, right, bottom). The rows go through each stride's grid in turn."""
    cells = np.array([(x, y, step) for step in STRIDES for y, x in np.ndindex(side // step, side // step)])
    centres, halves = (rows[:, :2] + cells[:, :2]) * cells[:, 2:], np.exp(rows[:, 2:4]) * cells[:, 2:] / 2
    return np.hstack([centres - halves, centres + halves])


def best_of_overlapping(boxes: np.ndarray, scores: np.ndarray) -> Iterator[int]:
    """Non-maximum suppression."""
    areas, left = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1), scores >= LEAST_SCORE
    while left.any():
        yield (best := int(np.argmax(scores * left)))
        sides = np.minimum(boxes[:, 2:], boxes[best, 2:]) - np.maximum(boxes[:, :2], boxes[best, :2])
        shared = np.prod(sides.clip(0), axis=1)
        left &= shared < MOST_OVERLAP * (areas + areas[best] - shared)


def main(model: str, photograph: str, picture: str | Path = "boxes.png", backend: str = "rtl") -> None:
    accel.refuse_overwriting(picture, [model, photograph])
    settings = accel.PictureSettings(pixels=255, order="bgr", fit="pad")
    target = accel.import_onnx(model, photograph, pictures=settings)
    with accel.open_device(backend) as device:
        ((rows,),) = accel.run_target(target, device).outputs.values()

    canvas = Image.fromarray(accel.read_image(photograph, "rgb"))
    (side,) = (pixels.shape[-1] for pixels in target.inputs.values())
    boxes = decoded(rows, side) * max(canvas.size) / side
    scores = rows[:, 4:5] * rows[:, 5:]
    draw = ImageDraw.Draw(canvas)
    for cell in best_of_overlapping(boxes, scores.max(axis=1)):
        label = f"{COCO_CLASSES.split()[scores[cell].argmax()]} {scores[cell].max():.0%}"
        print(label, "at", *boxes[cell].round().astype(int))
        draw.rectangle(boxes[cell].tolist(), outline="yellow", width=2)
        draw.text(boxes[cell, :2].clip(0) + 4, label, "yellow", stroke_width=2, stroke_fill="black")
    canvas.save(picture)


if __name__ == "__main__":
    main(*sys.argv[1:])
