import numpy as np
import pytest

import accel
from accel import InputError, cortex, store

NUMPY = accel.open_device("numpy")


def pooled(frames=1, every=1, bits=15):
    image = cortex.input("image", (4, 5), features=3, bits=bits)
    return cortex.Network(image=image, out=cortex.max_pool(image, 1, frames, every=every))


@pytest.mark.parametrize("bits", [8, 12, 15])
def test_an_image_means_the_same_in_any_layout_and_type(bits):
    planes = np.random.default_rng(0).integers(0, 256, (3, 4, 5), np.uint8)
    with cortex.Cortex(pooled(bits=bits), None, NUMPY) as model:
        for image in planes, planes.transpose(1, 2, 0), planes / 256, planes.astype(np.uint16) << 8:
            model.set("image", image)
            model.run()
            np.testing.assert_array_equal(model.get("out"), planes / 256)
            np.testing.assert_array_equal(model.get("image"), planes / 256)


def test_a_second_stream_sees_nothing_of_the_first():
    with cortex.Cortex(pooled(3, 2), None, NUMPY) as model:
        list(model.stream(np.ones((4, 4, 5))))
        results = list(model.stream(np.zeros((6, 4, 5)), "out"))
    assert [bool(layers) for layers in results] == [False, False, True, False, True, False]
    assert not results[2]["out"].any()


def test_inputs_of_two_resolutions_are_set_by_name():
    fine, coarse = cortex.input("fine", 4), cortex.input("coarse", 2)
    product = cortex.cell_type(lambda cell: cell.nearest(fine) * cell.nearest(coarse))
    with cortex.Cortex(cortex.Network(out=product()), None, NUMPY) as model:
        (layers,) = model.stream([{"fine": np.full((4, 4), 0.5), "coarse": np.eye(2) / 2}])
        np.testing.assert_array_equal(layers["out"][0], np.kron(np.eye(2), np.full((2, 2), 0.25)))
        with pytest.raises(InputError, match="each input by name"):
            list(model.stream([np.zeros((4, 4))]))


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (lambda model: model.run(), "set image before"),
        (lambda model: model.get("out"), "has one after 3"),
        (lambda model: model.get("other"), "no layer 'other'"),
        (lambda model: model.set("other", 0), "no input 'other'"),
        (lambda model: model.set("image", np.zeros((5, 4))), "has shape"),
        (lambda model: model.set("image", np.full((4, 5), 255.0)), "holds 0 to 1"),
        (lambda model: model.set("image", np.full((4, 5), np.nan)), "holds 0 to 1"),
        (lambda model: cortex.Cortex(model.network, np.zeros((2, 4, 5))), "needs 3 frames"),
    ],
)
def test_misuse_is_refused(act, cause):
    with cortex.Cortex(pooled(3), None, NUMPY) as model, pytest.raises(InputError, match=cause):
        act(model)


def test_values_far_beyond_the_calibration_are_an_error():
    network = cortex.Network(out=cortex.convolve(cortex.input("image", 4), np.full((1, 3, 3), 0.3)))
    with cortex.Cortex(network, [np.full((4, 4), 0.01)], NUMPY) as model:
        list(model.stream([np.full((4, 4), 0.04)]))
        with pytest.raises(InputError, match="saturated by frame 0"):
            list(model.stream([np.ones((4, 4))]))


@pytest.mark.parametrize("frames", [5, 13])
def test_a_stored_model_describes_a_flash_where_it_happens(tmp_path, frames):
    clip = cortex.drifting_textures(24, (32, 32))
    model = cortex.AttentionModel.learn([clip], NUMPY, atoms=8, shape=(frames, 9, 9), steps=2)
    store.save(tmp_path / "model.accel", model.stored())
    model = cortex.AttentionModel.restored(store.load(tmp_path / "model.accel"))

    flash = np.zeros((24, 32, 40), np.uint8)
    flash[11, 12:15, 20:23] = 255
    codes, places = model.describe(flash, NUMPY)
    times, rows, columns = (places * flash.shape).astype(int).T
    assert 11 in times and set(rows) == {13} and set(columns) == {21}
    patch, predictor = flash[11 - frames // 2 :, 9:, 17:][:frames, :9, :9].ravel() / 256, model.predictor
    expected = predictor.gain * np.tanh(predictor.weights @ (patch - patch.mean()) + predictor.bias)
    np.testing.assert_allclose(codes[times == 11][0], expected, atol=1e-3)
    assert model.describe(flash[:3], NUMPY)[0].shape == (0, 8)


def test_still_video_teaches_nothing():
    with pytest.raises(InputError, match="nothing moves"):
        cortex.AttentionModel.learn([np.zeros((12, 20, 20), np.uint8)], NUMPY)
