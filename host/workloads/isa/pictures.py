"""Pictures of what a model learned."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from accel.files import replacing
from accel.host.files.drawings import TAG
from accel.host.workloads.isa.model import IsaModel

_SHOWN = 64
_ACROSS = 4
"""So many filters are drawn, with so many in each row."""

_WIDTH, _CAPTION = 1500, 44
"""Pixels. A sheet is enlarged by a whole factor to about this width, under a caption of this height."""


def filter_sheet(filters: np.ndarray) -> np.ndarray:
    """Filters (filter, time, y, x, channel) from -1 to 1 as RGB, each a strip of its frames."""
    pixels = np.rint(127.5 + 127.5 * filters).astype(np.uint8)
    # A white line parts the frames of a filter, and a wider margin the filters.
    framed = np.pad(pixels, [(0, 0), (0, 0), (0, 0), (0, 1), (0, 0)], constant_values=255)
    strips = np.concatenate(list(framed.swapaxes(0, 1)), axis=2)
    strips = np.pad(strips, [(0, -len(strips) % _ACROSS), (2, 2), (3, 3), (0, 0)], constant_values=255)
    sheet = np.vstack([np.hstack(list(row)) for row in strips.reshape(-1, _ACROSS, *strips.shape[1:])])
    return np.broadcast_to(sheet, (*sheet.shape[:2], 3))


def captioned_sheets(model: IsaModel) -> Iterator[tuple[str, np.ndarray]]:
    """Layer 1 of each modality. A joint filter's video and depth are drawn apart, at one scale."""
    video = "colour" if model.recipe.colour else "grey"
    for modality in model.modalities:
        layer = model.stack(modality)[0]
        frames, rows, columns = layer.recipe.window
        filters = layer.filters[:_SHOWN].reshape(
            -1, frames, rows, columns, model.recipe.of(modality).channels
        )
        filters = filters / np.maximum(np.abs(filters).max((1, 2, 3, 4), keepdims=True), 1e-12)
        parts = {
            "image": {video: filters},
            "depth": {"depth": filters},
            "joint": {f"joint, {video} part": filters[..., :-1], "joint, depth part": filters[..., -1:]},
        }
        count = f"{len(filters)} of {layer.recipe.units} filters"
        for name, part in parts[modality].items():
            yield (
                f"{name}: {count} of layer 1, each {frames} frames of {columns} x {rows}",
                filter_sheet(part),
            )


def save_filters(model: IsaModel, path: str | Path) -> None:
    """Draw up to 64 of layer 1's filters, each as a strip of its frames, with a caption for each modality.

    Args:
        model: A trained model.
        path: The picture to write, such as `filters.png`.

    Raises:
        InputError: The path is a folder, or a read-only file.
    """
    from PIL import Image, ImageDraw, PngImagePlugin

    parts = []
    for caption, sheet in captioned_sheets(model):
        zoom = max(_WIDTH // sheet.shape[1], 1)
        heading = Image.new("RGB", (zoom * sheet.shape[1], _CAPTION), "white")
        ImageDraw.Draw(heading).text((3 * zoom, 8), caption, "black", font_size=_CAPTION * 2 // 3)
        parts += [np.asarray(heading), sheet.repeat(zoom, 0).repeat(zoom, 1)]
    tags = PngImagePlugin.PngInfo()
    for key, text in TAG.items():
        tags.add_text(key, text)
    with replacing(path) as scratch:
        Image.fromarray(np.vstack(parts)).save(scratch, pnginfo=tags)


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
        figure.savefig(scratch, dpi=110, metadata=TAG)
