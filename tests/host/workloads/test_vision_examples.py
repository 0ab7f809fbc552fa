import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.mark.parametrize("name", ["optical_flow", "image_chain"])
def test_an_example_draws_its_picture(tmp_path, name):
    runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"](None, tmp_path / "picture.png", "numpy")
    assert np.asarray(Image.open(tmp_path / "picture.png")).std() > 20
