"""The paper's networks against float64 SciPy, written from the paper and sharing no code with ours."""

import numpy as np
import pytest
from scipy import ndimage, signal

import accel
from accel import cortex, sparse
from accel.compiler.image import compile_program
from accel.engine.config import load_engine
from accel.host.files.video import open_clip
from accel.host.targets import load_target
from accel.timing import predict

slide = np.lib.stride_tricks.sliding_window_view


def decibels(found, expected):
    assert found.shape == expected.shape
    return 10 * np.log10((expected**2).sum() / ((found - expected) ** 2).sum())


def streamed(network, frames, device):
    """Only the long sums of the temporal network need calibration."""
    calibration = frames[: network.warm_up] if "conv" in network.layers else None
    with cortex.Cortex(network, calibration, device) as model:
        results = list(model.stream(frames))
    return {name: np.array([each[name] for each in results if name in each]) for name in network.layers}


def box(x, *size):
    return signal.correlate(x, np.ones(size), "valid")


def float_gabor(image):
    small = box(image, 2, 2)[::2, ::2] / 4
    y, x = np.mgrid[-5:6, -5:6]
    responses = []
    for angle in np.arange(4) * np.pi / 4:
        turned = (x + 1j * y) * np.exp(-1j * angle)
        w = np.exp(-(turned.real**2 + 0.09 * turned.imag**2) / (2 * 4.5128**2))
        w *= np.cos(2 * np.pi * turned.real / 5.641) * (abs(turned) <= 5.5)
        w -= w.mean()
        responses.append(abs(signal.correlate(small, w / np.linalg.norm(w), "valid")))
    return np.array(responses) / np.sqrt(box(small**2, 11, 11))


def float_temporal(video, bank):
    """Of [time, colour, y, x]."""
    total, squares = box(video, 3, 3, 7, 7), box(video**2, 3, 3, 7, 7)
    length = np.sqrt(np.maximum(squares - total**2 / 441, 0.15**2))
    norm = (video[1:-1, :, 3:-3, 3:-3] - total / 441) / length
    conv = abs(np.concatenate([signal.correlate(norm, w, "valid") for w in bank.swapaxes(1, 2)], axis=1))
    pooled = slide(conv, (2, 10, 10), (0, 2, 3))[::2, :, ::5, ::5].max((4, 5, 6))
    return {"norm": norm, "conv": conv, "max": pooled}


def float_interest(video):
    smooth = ndimage.gaussian_filter(video, (0, 1.5, 1.5), radius=(0, 3, 3))[:, 3:-3, 3:-3]
    t = np.arange(-4, 5)
    wave = np.exp(-(t**2) / 16 + 2j * np.pi * t / 4)
    pair = [w - w.mean() for w in (wave.real, wave.imag)]
    return sum((slide(smooth, 9, 0) @ w / abs(w).sum()) ** 2 for w in pair)


def float_attention(video, predictor):
    response = float_interest(video)
    ring = np.ones((1, 3, 3))
    ring[0, 1, 1] = 0
    is_peak = (response > ndimage.maximum_filter(response, footprint=ring)) & (response >= 2e-4)
    tiles = slide((response * is_peak)[:, 1:-1, 1:-1], (4, 5), (1, 2))[:, ::4, ::5]
    winners = np.full((len(tiles), 2, *tiles.shape[1:3]), -1)
    codes = np.zeros((len(tiles), len(predictor.gain), *tiles.shape[1:3]))
    for t, y, x in np.argwhere(tiles.max((3, 4))):
        winners[t, :, y, x] = row, column = np.unravel_index(tiles[t, y, x].argmax(), (4, 5))
        patch = video[t + 2 :, 4 * y + row :, 5 * x + column :][:5, :9, :9]
        codes[t, :, y, x] = predictor.gain * np.tanh(predictor.weights @ patch.ravel() + predictor.bias)
    return winners, codes


def random_predictor(atoms):
    random = np.random.default_rng(0)
    weights = random.normal(size=(atoms, 405)) / 5
    return sparse.Predictor(weights, random.normal(size=atoms) / 4, random.uniform(0.5, 1, atoms)).centred()


def gabor_noise(clip, device):
    found = streamed(cortex.gabor_network(clip.shape[1:]), clip, device)["gabor"]
    return decibels(found, np.array([float_gabor(image / 256) for image in clip]))


def temporal_noise(clip, bank, device):
    found = streamed(cortex.temporal_network(clip.shape[2:], bank), clip, device)
    return {name: decibels(found[name], x) for name, x in float_temporal(clip / 256, bank).items()}


def attention_noise(clip, predictor, device):
    """The codes' decibels, with any winner in another place counted as error; the winners; the strays."""
    found = streamed(cortex.attention_network(clip.shape[1:], predictor, 9, 5), clip, device)
    winners, codes = float_attention(clip / 256, predictor)
    strays = (found["winners"] != winners).any(1).sum()
    return decibels(found["codes"], codes), (winners[:, 0] >= 0).sum(), strays


def test_gabor(device):
    assert gabor_noise(cortex.drifting_textures(1, (28, 34)), device) > 60


def test_temporal(device):
    clip = np.stack([cortex.drifting_textures(10, (26, 27), seed) for seed in range(3)], axis=1)
    bank = np.random.default_rng(0).normal(size=(2, 3, 5, 11, 11)) / 40
    assert min(temporal_noise(clip, bank, device).values()) > 40


def test_attention(device):
    noise, winners, strays = attention_noise(
        cortex.drifting_textures(11, (25, 30)), random_predictor(6), device
    )
    assert noise > 60 and winners > 10 and not strays


def test_dense_codes_equal_the_gated_ones_at_the_winners():
    clip, predictor, device = (
        cortex.drifting_textures(9, (25, 30)),
        random_predictor(6),
        accel.open_device("numpy"),
    )
    gated = streamed(cortex.attention_network((25, 30), predictor, 9, 5), clip, device)
    dense = streamed(cortex.dense_network((25, 30), predictor, 9, 5), clip, device)["codes"][2]
    (rows, columns), (codes,) = gated["winners"][0].astype(int), gated["codes"]
    y, x = np.nonzero(rows >= 0)
    assert len(y) > 3
    np.testing.assert_array_equal(codes[:, y, x], dense[:, 4 * y + rows[y, x], 5 * x + columns[y, x]])


def test_the_papers_layers_have_the_papers_sizes():
    assert cortex.gabor_network()["gabor"].shape == (4, 118, 118)
    sizes = [layer.shape for layer in cortex.temporal_network().layers.values()]
    assert sizes == [(3, 250, 250), (4, 240, 240), (4, 47, 47)]


def test_black_gives_zero_and_not_a_division_by_it():
    found = streamed(cortex.gabor_network(24), np.zeros((1, 24, 24)), accel.open_device("numpy"))
    assert not found["gabor"].any()


def test_each_drifting_filter_prefers_its_own_direction():
    t, y, x = np.ogrid[:8, :32, :32]
    for direction, across in enumerate([x + 0 * y, y + 0 * x, -x + 0 * y, -y + 0 * x]):
        clip = 0.5 + 0.4 * np.sin(2 * np.pi * (across - t) / 8)
        pooled = streamed(cortex.temporal_network(32), clip, accel.open_device("numpy"))["max"]
        assert pooled.mean((0, 2, 3)).argmax() == direction


def test_blobs_are_extrema_at_their_own_place_and_scale():
    y, x = np.ogrid[:96, :96]
    blobs = {1: (30, 60, 0.4), 2: (60, 36, -0.4)}
    image = 0.5 + sum(
        height * np.exp(-((y - row) ** 2 + (x - column) ** 2) / (2 * 1.6**2 * 2**level))
        for level, (row, column, height) in blobs.items()
    )
    layers = cortex.scale_space_extrema(cortex.pyramid(cortex.input("image", 96), 4), threshold=0.1)
    found = streamed(cortex.Network(a=layers[0], b=layers[1]), [image], accel.open_device("numpy"))
    for layer, values, (row, column, height) in zip(layers, found.values(), blobs.values()):
        ((down, across),) = np.argwhere(values[0, 0])
        assert abs(layer.y.positions[down] * 96 - 0.5 - row) <= 1
        assert abs(layer.x.positions[across] * 96 - 0.5 - column) <= 1
        assert values[0, 0, down, across] == pytest.approx(-height / 2, rel=0.15)


def results(target, device):
    with device.load(target.program) as session:
        session(**target.inputs)
        assert session.saturations == 0
        ports = target.program.named("output") | target.program.named("state")
        return {name: session.download(name) for name in ports}


@pytest.mark.parametrize("backend", ["cpu", "rtl"])
@pytest.mark.parametrize(
    "name",
    [
        "gabor:size=26",
        "sparse-code:size=12,atoms=20,batch=6,iterations=3",
        *(
            pytest.param(name, marks=pytest.mark.full)
            for name in (
                "gabor:size=64",
                "temporal:size=64",
                "attention:size=64",
                "dense-code:size=16",
                "extrema:size=64",
                "sparse-code:size=64",
                "dictionary-step:size=16,atoms=24,batch=32",
                "predictor-step:size=16,atoms=24,batch=32",
            )
        ),
    ],
)
def test_workloads_are_identical_on_every_backend(devices, backend, name):
    target = load_target(name)
    expected = results(target, devices("numpy"))
    assert max(len(np.unique(values)) for values in expected.values()) > 4
    np.testing.assert_equal(results(target, devices(backend)), expected)


@pytest.mark.full
@pytest.mark.parametrize("clip", ["person01_boxing_d1", "person07_walking_d1", "person15_handwaving_d1"])
def test_real_video(data, devices, clip):
    video, device = open_clip(data / "kth" / f"{clip}_uncomp.avi"), devices("cpu")
    gabor = gabor_noise(video.read("grey", (256, 256), 20, 24), device)
    colour = video.read("rgb", (256, 256), 20, 30).transpose(0, 3, 1, 2)
    temporal = temporal_noise(colour, np.stack([cortex.drifting_gabors()] * 3, axis=1), device)
    attention, winners, strays = attention_noise(
        video.read("grey", None, 0, 100), random_predictor(64), device
    )
    print(
        f"\n{clip}: gabor {gabor:.1f} dB;", *(f"{name} {value:.1f} dB;" for name, value in temporal.items())
    )
    print(f"attention {attention:.1f} dB, with {strays} of {winners} winners elsewhere")
    assert min(gabor, *temporal.values(), attention) > 40


@pytest.mark.full
@pytest.mark.parametrize("backend", ["cpu", "rtl"])
def test_a_crop_of_real_video_is_identical_on_every_backend(data, devices, backend):
    clip = open_clip(data / "kth" / "person15_handwaving_d1_uncomp.avi").read("grey", None, 20, 32)
    clip = clip[:, 10:50, 60:100]
    predictor = random_predictor(32)
    for network in (
        cortex.gabor_network(40),
        cortex.temporal_network(40),
        cortex.attention_network(40, predictor, 9, 5),
    ):
        expected = streamed(network, clip, devices("numpy"))
        assert all(values.std() > 0 for values in expected.values())
        np.testing.assert_equal(streamed(network, clip, devices(backend, "de2i150")), expected)


def test_gating_one_position_in_twenty_takes_under_15_percent_of_the_cycles():
    gated, dense = (load_target(f"{name}:size=48").program for name in ("attention", "dense-code"))
    assert 20 * np.prod(gated.ports["codes"].shape) == np.prod(dense.ports["codes"].shape)
    gated, dense = (predict(compile_program(x, load_engine("de2i150"))).cycles for x in (gated, dense))
    assert gated < 0.15 * dense
