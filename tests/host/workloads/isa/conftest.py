import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from accel.algorithms.isa.recipe import LayerRecipe, Recipe
from accel.host.workloads.isa.sample_clip import camera_clips


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[4]


@pytest.fixture(scope="session")
def floats(root):
    """The floating-point implementation that the benchmarks use too."""
    return SimpleNamespace(**runpy.run_path(str(root / "benchmarks" / "accuracy" / "float_isa.py")))


@pytest.fixture(scope="session")
def frames():
    return camera_clips(frames=50, height=40, width=48)["china"]


@pytest.fixture
def video(tmp_path, frames):
    np.save(tmp_path / "video.npy", frames)
    return tmp_path / "video.npy"


@pytest.fixture(scope="session")
def recipe():
    """Two layers, at a size that the smallest engine trains in a moment."""
    layers = (
        LayerRecipe((2, 4, 4), (2, 2, 2), units=8, steps=24, batch=32),
        LayerRecipe((2, 2, 2), (1, 1, 1), units=6, subspace=2, steps=24, batch=32),
    )
    return Recipe(layers, patches=180, components=4)
