"""Pictures of what a model learned."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from accel.files import replacing
from accel.host.workloads.isa.model import IsaModel, TrainedLayer

_SHOWN = 64
_ACROSS = 4
"""So many filters are drawn, with so many in each row."""

_WIDTH = 1500
"""Pixels. A sheet is enlarged by a whole factor to about this."""

_SOFTWARE = "accel train"
"""The PNG tag by which a later run knows these pictures from the user's own."""


def is_drawn_here(path: Path) -> bool:
    from PIL import Image

    try:
        with Image.open(path, formats=["PNG"]) as picture:
            return picture.info.get("Software") == _SOFTWARE
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


def filter_sheet(layer: TrainedLayer) -> np.ndarray:
    """Some first-layer filters as RGB, each a strip of its frames from left to right."""
    shown = layer.filters[:_SHOWN]
    filters = shown.reshape(len(shown), *layer.recipe.window, -1)
    peaks = np.abs(filters).max((1, 2, 3, 4), keepdims=True)
    pixels = np.rint(127.5 + 127.5 * filters / np.maximum(peaks, 1e-12)).astype(np.uint8)
    # A white line parts the frames of a filter, and a wider margin the filters.
    framed = np.pad(pixels, [(0, 0), (0, 0), (0, 0), (0, 1), (0, 0)], constant_values=255)
    strips = np.concatenate(list(framed.swapaxes(0, 1)), axis=2)
    strips = np.pad(strips, [(0, -len(strips) % _ACROSS), (2, 2), (3, 3), (0, 0)], constant_values=255)
    sheet = np.vstack([np.hstack(list(row)) for row in strips.reshape(-1, _ACROSS, *strips.shape[1:])])
    return np.broadcast_to(sheet, (*sheet.shape[:2], 3))


def save_filters(model: IsaModel, path: str | Path) -> None:
    """Draw up to 64 of layer 1's filters, each as a strip of its frames, one modality under the other.

    Args:
        model: A trained model.
        path: The picture to write, such as `filters.png`.

    Raises:
        InputError: The path is a folder, or a read-only file.
    """
    from PIL import Image, PngImagePlugin

    sheet = np.vstack([filter_sheet(model.stack(modality)[0]) for modality in model.modalities])
    zoom = max(_WIDTH // sheet.shape[1], 1)
    tags = PngImagePlugin.PngInfo()
    tags.add_text("Software", _SOFTWARE)
    with replacing(path) as scratch:
        Image.fromarray(sheet.repeat(zoom, 0).repeat(zoom, 1)).save(scratch, pnginfo=tags)


def save_curves(model: IsaModel, path: str | Path) -> None:
    """Draw each layer's objective over its steps, as a PNG."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.5 * len(model.layers), 3.4), layout="constrained")
    for axes, layer in zip(figure.subplots(1, len(model.layers), squeeze=False)[0], model.layers):
        axes.plot(layer.objectives, linewidth=0.7, label="minibatch")
        ends = [layer.objective_start, layer.objective]
        axes.plot([0, len(layer.curve)], ends, "o", label="patches not trained on")
        axes.set(title=f"{layer.modality} layer {layer.number}", xlabel="step", ylabel="objective")
        axes.legend(frameon=False)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=110, metadata={"Software": _SOFTWARE})
