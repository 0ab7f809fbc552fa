"""The picture of a run's losses."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from accel.files import replacing
from accel.host.files.drawings import TAG


def save_losses(losses: np.ndarray, epochs: int, path: Path) -> None:
    """Draw each step's loss, and its mean over each epoch, as a PNG."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.plot(np.arange(1, len(losses) + 1) * epochs / len(losses), losses, linewidth=0.6, label="each step")
    axes.plot(np.arange(epochs) + 0.5, losses.reshape(epochs, -1).mean(1), "o-", label="mean of an epoch")
    axes.set(xlabel="epoch", ylabel="loss on the training batch", ylim=(0, None))
    axes.legend(frameon=False)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=110, metadata=TAG)
