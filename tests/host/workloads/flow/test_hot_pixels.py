import numpy as np
import pytest

from accel.flow import flow_at
from accel.host.workloads.flow.hot_pixels import without_hot_pixels
from accel.host.workloads.textures import moving_texture

TEXTURE = moving_texture(np.random.default_rng(0), (8, 64, 64))


@pytest.mark.parametrize(("offset", "stuck"), [(100, 65535), (60000, 0)])
@pytest.mark.parametrize("place", [np.s_[:, 20, 30], np.s_[3, 0, 0], np.s_[:, 9:11, 40:42]])
def test_a_stuck_pixel_leaves_the_flow_as_it_was(devices, offset, stuck, place):
    clean = TEXTURE.astype(np.uint16) + np.uint16(offset)
    faulty = clean.copy()
    faulty[place] = stuck
    expected, found = (flow_at(frames, 3, devices("numpy")).vectors for frames in (clean, faulty))
    assert np.linalg.norm(found - expected, axis=-1).mean() < 0.01


def test_a_small_bright_object_is_kept():
    frame = TEXTURE[0].astype(np.uint16)
    frame[10:13, 10:13] = 50000
    assert np.array_equal(without_hot_pixels(frame), frame)
