"""Pictures of what a model learned."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from accel.files import replacing
from accel.host.workloads.isa.model import IsaModel, TrainedLayer

_SHOWN = 64
_WIDTH = 1500


def filter_sheet(layer: TrainedLayer) -> np.ndarray:
    """Some first-layer filters as RGB, each a strip of its frames from left to right."""
    shown = layer.filters[:_SHOWN]
    filters = shown.reshape(len(shown), *layer.recipe.window, -1)
    peaks = np.abs(filters).max((1, 2, 3, 4), keepdims=True)
    pixels = np.rint(127.5 + 127.5 * filters / np.maximum(peaks, 1e-12)).astype(np.uint8)
    framed = np.pad(pixels, [(0, 0), (0, 0), (0, 0), (0, 1), (0, 0)], constant_values=255)
    strips = np.concatenate(list(framed.swapaxes(0, 1)), axis=2)
    strips = np.pad(strips, [(0, -len(strips) % 4), (2, 2), (3, 3), (0, 0)], constant_values=255)
    sheet = np.vstack([np.hstack(list(row)) for row in strips.reshape(-1, 4, *strips.shape[1:])])
    return np.broadcast_to(sheet, (*sheet.shape[:2], 3))


def save_filters(model: IsaModel, path: str | Path) -> None:
    """Layer 1's filters, one modality under the other."""
    from PIL import Image

    sheet = np.vstack([filter_sheet(model.stack(modality)[0]) for modality in model.modalities])
    zoom = max(_WIDTH // sheet.shape[1], 1)
    with replacing(path) as scratch:
        Image.fromarray(sheet.repeat(zoom, 0).repeat(zoom, 1)).save(scratch)


def save_curves(model: IsaModel, path: str | Path) -> None:
    """Each layer's objective over its steps."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.5 * len(model.layers), 3.4), layout="constrained")
    for axes, layer in zip(figure.subplots(1, len(model.layers), squeeze=False)[0], model.layers):
        axes.plot(layer.objectives, linewidth=0.7, label="minibatch")
        ends = [layer.objective_start, layer.objective]
        axes.plot([0, len(layer.curve)], ends, "o", label="patches not trained on")
        axes.set(title=f"{layer.modality} layer {layer.number}", xlabel="step", ylabel="objective")
        axes.legend(frameon=False)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=110)
