"""Detecting signs in a clip's frames, and looking at the layers on the way."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from accel.algorithms.signs import Detection, Layer, annotate, detect, network
from accel.algorithms.signs.network import REAL_SHARE
from accel.files import replacing
from accel.host.crosscheck import first_difference, run_once
from accel.host.devices import Device
from accel.host.devices.budget import load_within_budget
from accel.host.devices.session import Closing
from accel.host.files.pictures import write_picture
from accel.host.files.video import Clip
from accel.host.files.video.writing import VIDEOS, video_writer
from accel.host.targets.target import Target
from accel.ir.format import OPERAND_BITS

DEFAULT_RATE = 25.0


class Detector(Closing):
    """The network on a device, for grey uint8 pictures of one (height, width)."""

    def __init__(
        self, layers: Sequence[Layer], size: tuple[int, int], device: Device, bits: int = OPERAND_BITS
    ) -> None:
        self.session = load_within_budget(device, network(layers, *size, bits=bits).compile())

    def __call__(self, image: np.ndarray) -> list[Detection]:
        with self.session.lock:
            self.session.upload("image", image)
            self.session.run()
            potentials = self.session.download("potentials")
        return detect(potentials, self.session.port("potentials").format.fraction)

    def profile_csv(self) -> str:
        """One more run on the last picture, a row for each layer. Cells that the backend lacks are empty."""
        profile = self.session.profile()
        causes = list(profile[0].stalls)
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(["layer", "macs", "seconds", "cycles", *(f"stalled_on_{cause}" for cause in causes)])
        for kernel in profile:
            macs = round(kernel.macs * REAL_SHARE.get(kernel.name, 1))
            writer.writerow([kernel.name, macs, kernel.seconds, kernel.cycles, *kernel.stalls.values()])
        return text.getvalue()

    def close(self) -> None:
        self.session.close()


def layer_difference(
    layers: Sequence[Layer], image: np.ndarray, devices: Mapping[str, Device], bits: int = OPERAND_BITS
) -> dict[str, Any] | None:
    """The first element of the first layer on which the devices disagree, if there is one."""
    height, width = image.shape
    target = Target(network(layers, height, width, bits=bits, every_layer=True).compile(), {"image": image})
    return first_difference({name: run_once(device, target)[0] for name, device in devices.items()})


@contextmanager
def annotating(path: Path, clip: Clip) -> Iterator[Callable[[list[Detection]], None]]:
    """Yields a function to call with each frame's detections. A picture shows the frame with the surest."""
    colour = clip.header.mode == "rgb" and path.suffix.lower() not in (".pgm", ".pbm")
    frames = clip.frames("rgb" if colour else "grey")
    with replacing(path) as scratch:
        if path.suffix.lower() in VIDEOS:
            size = (clip.header.height, clip.header.width)
            with video_writer(scratch, size, clip.header.rate or DEFAULT_RATE) as append:
                yield lambda detections: append(annotate(next(frames), detections))
            return
        best: tuple[int, np.ndarray] = (-1, np.zeros(0))

        def keep(detections: list[Detection]) -> None:
            nonlocal best
            frame, confidence = next(frames), max((each.confidence for each in detections), default=0)
            if confidence > best[0]:
                best = (confidence, annotate(frame, detections))

        yield keep
        write_picture(scratch, best[1])
