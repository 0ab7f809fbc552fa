import numpy as np
import pytest

import accel
from accel.algorithms.isa.recipe import LayerRecipe, Recipe
from accel.host.workloads.isa.sample_clip import camera_clips


@pytest.fixture(scope="session")
def recipe():
    layers = (
        LayerRecipe((2, 4, 4), (2, 2, 2), units=8, steps=6, batch=96),
        LayerRecipe((2, 2, 2), (1, 1, 1), units=6, subspace=2, steps=6, batch=96),
    )
    return Recipe(layers, patches=240, components=4)


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    folder, frames = tmp_path_factory.mktemp("clips"), camera_clips(frames=60, height=20, width=24)["china"]
    for number in range(6):
        np.save(folder / f"clip{number}.npy", frames[10 * number : 10 * number + 10])
    return folder


@pytest.fixture(scope="session")
def model(clips, recipe):
    return accel.train(clips, recipe=recipe, backend="numpy")
