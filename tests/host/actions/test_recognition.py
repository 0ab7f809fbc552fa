from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

import accel
from accel.algorithms.encoding.words import POINT
from accel.algorithms.isa.network import DESCRIPTOR
from accel.host.actions.cache import VolumeCache
from accel.host.actions.codebook import Encoder, Encoding, fit_codebook
from accel.host.actions.describing import Describer
from accel.host.actions.evaluation import interval
from accel.host.actions.features import Features
from accel.host.actions.settings import Settings
from accel.host.actions.svm import fit_chi_square
from accel.host.workloads.isa.pictures import captioned_sheets
from accel.host.workloads.isa.recipes import load_recipe
from accel.host.workloads.isa.rows import map_rows

pytestmark = pytest.mark.filterwarnings("ignore:.*so it is read as depth")

QUICK = """
patches = 1200
focus = [8, 8, 8]
components = 10
[[layers]]
window = [3, 4, 4]
units = 16
steps = 40
batch = 128
[[layers]]
spacing = [1, 1, 1]
units = 12
steps = 40
batch = 128
"""


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipe") / "quick.toml"
    path.write_text(QUICK)
    return path


def disc(random, direction, frames, size):
    """Where a disc is as it crosses the frame to the right, down, to the left or up."""
    t, y, x = np.indices((frames, size, size + 8))
    along = size * (0.25 + 0.5 * t / frames)
    inside = np.hypot(x - along, y - size * random.uniform(0.35, 0.65)) < size * random.uniform(0.1, 0.16)
    return np.rot90(inside[:, :, :size], -direction, axes=(1, 2))


def scene(random, colour, direction, frames=None):
    """A disc whose hue shows only in colour, and another whose path shows only in depth."""
    frames, size = frames or random.integers(10, 24), random.integers(24, 40)
    hue = [(200, 60, 60), (60, 130, 60)][colour]
    rgb = np.where(disc(random, random.integers(4), frames, size)[..., None], hue, 30)
    depth = np.where(disc(random, direction, frames, 24), random.integers(1000, 1500), 2500)
    return (rgb + random.integers(0, 8, rgb.shape)).astype(np.uint8), depth.astype(np.uint16)


def scenes(seed, count):
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 4
    return [scene(random, label % 2, label // 2) for label in labels], labels


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Depth clips of a disc that goes right or down, by three subjects."""
    folder, random = tmp_path_factory.mktemp("dataset"), np.random.default_rng(0)
    for direction, label in enumerate(["right", "down $^$"]):
        (folder / label).mkdir()
        for number in range(9):
            np.save(folder / label / f"s{number % 3 + 1:02}_take{number}", scene(random, 0, direction)[1])
    return folder


@pytest.fixture(scope="module")
def fitted(dataset, quick):
    clips = accel.find_clips(dataset)
    return accel.ActionClassifier(quick, backend="numpy").fit(clips, [clip.name[:4] for clip in clips])


@pytest.mark.parametrize("default", [False, pytest.param(True, marks=pytest.mark.full)])
def test_fusion_beats_each_modality_alone(quick, default):
    (train, labels), (test, truth) = scenes(0, 48), scenes(1, 40)
    classifier = accel.ActionClassifier() if default else accel.ActionClassifier(quick, backend="numpy")
    colour, depth = (
        clone(classifier)
        .fit([pair[index] for pair in train], labels)
        .score([pair[index] for pair in test], truth)
        for index in (0, 1)
    )
    fused = classifier.fit(train, labels).score(test, truth)
    print(f"colour {colour:.1%}, depth {depth:.1%}, fused {fused:.1%}")
    assert fused > max(colour, depth) + 0.25
    with pytest.raises(accel.InputError, match="no depth channel"):
        classifier.predict([test[0][0]])


def test_the_transformer_fits_in_a_pipeline(quick):
    (train, labels), (test, truth) = scenes(0, 16), scenes(1, 8)
    pipeline = make_pipeline(accel.IsaFeatures(quick, backend="numpy"), LinearSVC())
    pipeline.fit([depth for _, depth in train], labels // 2)
    assert pipeline.score([depth for _, depth in test], truth // 2) == 1


def test_every_backend_gives_the_same_vector(device, devices, fitted, dataset):
    features, clips = fitted.model_.features, accel.find_clips(dataset)[:1]
    ours, reference = (features.vectors(each, clips, VolumeCache()) for each in (device, devices("numpy")))
    assert np.array_equal(ours, reference)
    assert np.linalg.norm(ours) == pytest.approx(1)


def test_the_cache_has_a_cap_that_changes_no_result(devices, fitted, dataset):
    features, clips = fitted.model_.features, accel.find_clips(dataset)[:6]
    whole, capped = VolumeCache(), VolumeCache(8000)
    for cache in (whole, capped):
        cache.preload(clips, features.streams)
    held = [isinstance(capped.read(clip, *features.streams()[0]), list) for clip in clips]
    assert any(held) and not all(held)
    assert np.array_equal(*(features.vectors(devices("numpy"), clips, cache) for cache in (whole, capped)))


@pytest.mark.parametrize("residuals", [False, True])
def test_encoding_sums_by_the_nearest_word(devices, residuals):
    device, random = devices("numpy"), np.random.default_rng(0)
    rows = DESCRIPTOR.quantize(random.normal(size=(1300, 9)) @ random.normal(size=(9, 9)))
    encoding = Encoding(words=7, books=2, residuals=residuals, samples=len(rows))
    codebook = fit_codebook(device, rows, encoding, random)
    points = map_rows(device, codebook.points, rows, DESCRIPTOR).astype(int)
    assert np.allclose(np.cov(POINT.real(points)[:, :6].T), np.eye(6), atol=0.02)
    with Encoder(device, codebook, encoding) as encode:
        for sums, centres in zip(encode(rows), codebook.centres):
            words = ((points[:, None] - centres) ** 2).sum(2).argmin(1)
            terms = points - centres[words] if residuals else np.ones(len(points))
            assert np.array_equal(sums, [terms[words == word].sum(0) for word in range(7)])


def test_the_stored_svm_is_scikit_learns():
    random = np.random.default_rng(0)
    x, classes = random.dirichlet(np.ones(6), 40), np.arange(30) % 3
    distances = ((x[:, None] - x[:30]) ** 2 / (x[:, None] + x[:30])).sum(2)
    kernel = np.exp(-distances / (2 * distances[:30].mean()))
    peer = SVC(C=100, kernel="precomputed", class_weight="balanced").fit(kernel[:30], classes == 2)
    ours = fit_chi_square(x[:30], classes).scores(x[30:])
    assert np.allclose(ours[:, 2], peer.decision_function(kernel[30:]), atol=0.02)


def test_any_clip_gets_a_label_and_a_long_one_gets_a_timeline(tmp_path, command, fitted):
    random = np.random.default_rng(5)
    fitted.save(tmp_path / "model.accel")
    ways = random.integers(0, 2, 16)
    parts = [scene(random, 0, way)[1] for way in ways]
    truth = [["righ", "down"][way] for way in ways]
    parts[8:8], truth[8:8] = [np.repeat(parts[7][-1:], 50, axis=0)], ["none"]
    np.save(tmp_path / "long.npy", np.concatenate(parts))
    np.save(tmp_path / "noise.npy", random.integers(1000, 2500, (60, 24, 24)).astype(np.uint16))
    np.save(tmp_path / "one frame.npy", scene(random, 0, 0)[1][:1])
    np.save(tmp_path / "void.npy", np.zeros((3, 5, 5), np.uint16))
    result = command(f"actions predict {tmp_path}/model.accel {tmp_path} --timeline --backend numpy")
    assert [0 <= each["score"] <= 1 for each in result["predictions"]] == [True] * 4
    long, *idle = (each["timeline"] for each in result["predictions"])
    found = np.repeat([span["label"] for span in long], [span["stop"] - span["start"] for span in long])
    assert np.mean(found == np.repeat(truth, [len(part) for part in parts])) > 0.9
    assert [[(span["label"], span["stop"]) for span in spans] for spans in idle] == [
        [("none", frames)] for frames in (60, 1, 3)
    ]


def paced(random, fast):
    """A disc that goes slowly or twice as fast. Cropped to its path and scaled, the two look alike."""
    t, y, x = np.indices((12, 32, 48))
    step, size = (2.4, 5) if fast else (1.2, 2.5)
    inside = np.hypot(x - random.uniform(6, 12) - step * t, y - random.uniform(8, 24)) < size
    return np.where(inside, 220, random.integers(0, 100, (32, 48))).astype(np.uint8)


def test_the_scene_is_used_where_speed_and_size_matter(tmp_path, quick):
    random, labels = np.random.default_rng(0), np.arange(32) % 2
    clips = [paced(random, fast) for fast in labels]
    classifier = accel.ActionClassifier(quick, backend="numpy").fit(clips[:20], labels[:20])
    assert classifier.model_.features.scene_share > 0 and classifier.score(clips[20:], labels[20:]) == 1
    classifier.save(tmp_path / "model.accel")
    loaded = accel.ActionClassifier.load(tmp_path / "model.accel", backend="numpy")
    assert np.array_equal(loaded.decision_function(clips[20:]), classifier.decision_function(clips[20:]))


def test_a_scene_s_filters_are_blind_to_whatever_stands_still(devices, quick):
    random = np.random.default_rng(0)
    recipe = load_recipe(quick, "actions").seen_as("scene")
    model = accel.train([paced(random, True) for _ in range(4)], recipe=recipe, backend="numpy")
    with Describer(devices("numpy"), model, "image") as describer:
        still = describer.dense(np.repeat(random.integers(0, 256, (1, 12, 12, 1), np.uint8), 40, axis=0))
    assert len(still["norm"]) == 18 and np.ptp(still["descriptors"], axis=(0, 1, 2)).max() == 0


def test_a_stack_from_train_is_used_as_it_is_beside_the_baseline(tmp_path, command, dataset, quick):
    stack = accel.train(
        dataset, tmp_path / "stack.accel", recipe=load_recipe(quick, "actions"), backend="numpy"
    )
    options = f"{dataset} --stack {tmp_path}/stack.accel --backend numpy"
    assert command(f"actions fit {options} -o {tmp_path}/m.accel")["views"] == [["actor", 1]]
    assert accel.IsaModel.load(tmp_path / "m.accel").digest == stack.digest
    result = command(f"actions eval {options} --test-subjects 2 --seeds 2 --baseline -o {tmp_path}/c.png")
    assert (result["test_clips"], len(result["accuracies"]), np.sum(result["confusion"])) == (6, 2, 12)
    assert result["gain"] == pytest.approx(result["accuracy"] - result["baseline"]["accuracy"])
    assert "also an input" in command(f"actions fit {options} -o {tmp_path}/stack.accel", 2)["error"]
    assert (
        "takes no views" in command(f"actions fit {options} --views scene -o {tmp_path}/n.accel", 2)["error"]
    )


def test_a_rule_of_one_s_own_is_scored(dataset, quick):
    def frozen(w, x, rate, layer):
        return accel.Step({w: w}, (x @ w.T).mean())

    clips, settings = accel.find_clips(dataset)[::3], Settings.named(quick, views="actor")
    own = accel.IsaFeatures(quick, backend="numpy", views="actor", rule=frozen).fit(clips).features_
    random = Features.fit(accel.open_device("numpy"), clips, VolumeCache(), settings.with_random_filters())
    assert own.views[0].descriptors.digest == random.views[0].descriptors.digest


def test_the_interval_is_the_binomial_one():
    low, high = interval(np.array([np.arange(400) < 300], float))
    assert [low, high] == pytest.approx(stats.binomtest(300, 400).proportion_ci(), abs=0.006)


def test_a_recipe_without_a_focus_describes_whole_frames(quick):
    (train, labels), (test, truth) = scenes(0, 12), scenes(1, 8)
    dense = replace(load_recipe(quick, "actions"), focus=None)
    classifier = accel.ActionClassifier(dense, "published", backend="numpy")
    classifier.fit([depth for _, depth in train], labels // 2)
    assert classifier.score([depth for _, depth in test], truth // 2) == 1


def test_joint_filters_see_how_colour_and_depth_go_together(tmp_path, quick):
    def pair(random, is_red_near):
        """Two discs, one red and one green, one near and one far. Neither recording alone says which."""
        t, y, x = np.indices((12, 24, 24))
        first, second = (np.hypot(x - 5 - t, y - row) < 4 for row in random.permutation([6, 17]))
        rgb = np.where(first[..., None], (200, 60, 60), np.where(second[..., None], (60, 200, 60), 30))
        near, far = (first, second) if is_red_near else (second, first)
        depth = np.where(near, 1000, np.where(far, 1150, 2500))
        return (rgb + random.integers(0, 8, rgb.shape)).astype(np.uint8), depth.astype(np.uint16)

    random, labels = np.random.default_rng(0), np.arange(24) % 2
    clips, joint = (
        [pair(random, label) for label in labels],
        replace(load_recipe(quick, "actions"), joint=True),
    )
    classifier = accel.ActionClassifier(joint, backend="numpy", views="actor").fit(clips[:12], labels[:12])
    classifier.save(tmp_path / "joint.accel")
    assert classifier.score(clips[12:], labels[12:]) == 1
    assert [span.label for span in classifier.timeline(clips[13])] == ["1"]
    assert [caption for caption, _ in captioned_sheets(accel.IsaModel.load(tmp_path / "joint.accel"))] == [
        f"joint, {part} part: 16 of 16 filters of layer 1, each 3 frames of 4 x 4"
        for part in ("colour", "depth")
    ]
    with pytest.raises(accel.InputError, match="no depth channel"):
        classifier.predict([clips[0][0]])


@pytest.mark.parametrize("options", ["", "--classifier published"])
def test_eval_tests_the_named_subjects(tmp_path, command, dataset, quick, options):
    arguments = f"actions eval {dataset} --recipe {quick} --backend numpy -o {tmp_path}/matrix.png {options}"
    result = command(f"{arguments} --test-subjects 02")
    assert (result["train_clips"], result["test_clips"], result["confusion"]) == (12, 6, [[3, 0], [0, 3]])
    assert (tmp_path / "matrix.png").stat().st_size > 1000
    assert "the subjects are 1, 2, 3" in command(f"{arguments} --test-subjects 4", 2)["error"]
    assert "none is left" in command(f"{arguments} --test-subjects 1,2,3", 2)["error"]


def test_clips_without_subjects_are_each_tested_once(tmp_path, command, dataset, quick):
    for number, clip in enumerate(sorted(dataset.glob("*/*take[0-2].npy"))):
        (tmp_path / clip.parent.name).mkdir(exist_ok=True)
        (tmp_path / clip.parent.name / f"P101000{number}.npy").symlink_to(clip)
    result = command(f"actions eval {tmp_path} --recipe {quick} --backend numpy -o {tmp_path}/c.png")
    assert (result["split"], result["train_clips"], result["confusion"]) == ("clips", 4, [[3, 0], [0, 3]])


def test_a_data_set_s_own_split_is_used(tmp_path, monkeypatch, command, dataset, quick):
    monkeypatch.chdir(tmp_path)
    for clip in dataset.glob("*/*.npy"):
        split = {"s01": "Train", "s02": "Train", "s03": "val" if "take2" in clip.name else "Test"}[
            clip.name[:3]
        ]
        (folder := tmp_path / "set" / split / clip.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / clip.name).symlink_to(clip)
    (tmp_path / "confusion.png").write_text("the user's own")
    options = f"set --recipe {quick} --backend numpy"
    result = command(f"actions eval {options}")
    assert (result["split"], result["train_clips"], result["confusion"]) == ("given", 12, [[2, 0], [0, 2]])
    assert result["picture"] == "confusion-2.png"
    assert (tmp_path / "confusion.png").read_text() == "the user's own"
    result = command(f"actions fit {options} -o m.accel")
    assert (result["clips"], result["labels"]) == (12, ["down $^$", "right"])


def test_an_unreadable_clip_is_named_or_left_out(tmp_path, command, dataset, quick):
    rows = [f'"{clip.path}",{clip.name[:4]}' for clip in accel.find_clips(dataset)]
    (tmp_path / "broken.avi").write_bytes(b"RIFF" + bytes(200))
    (tmp_path / "clips.csv").write_text("\n".join(["path,label", *rows, "broken.avi,down", "gone.avi,down"]))
    arguments = f"actions fit {tmp_path}/clips.csv --recipe {quick} --backend numpy -o {tmp_path}/model.accel"
    assert "broken.avi" in command(arguments, 2)["error"]
    assert not (tmp_path / "model.accel").exists()
    result = command(f"{arguments} --skip-bad")
    assert (result["clips"], len(result["skipped"]), result["labels"]) == (18, 2, ["down", "righ"])


@pytest.mark.full
def test_sparse_codes_can_stand_in_for_isa(tmp_path, dataset):
    clips = accel.find_clips(dataset)
    labels = [clip.name[:4] for clip in clips]
    accel.ActionClassifier(features="attention").fit(clips[::2], labels[::2]).save(tmp_path / "model.accel")
    assert accel.ActionClassifier.load(tmp_path / "model.accel").score(clips[1::2], labels[1::2]) >= 0.75


@pytest.mark.full
@pytest.mark.parametrize(
    ("arguments", "clips", "least"),
    [("msr_action3d --test-subjects 2,4,6,8,10", 273, 0.93), ("ps7", 27, 1), ("fights/clips.csv", 300, 0.72)],
)
def test_accuracy_on_real_clips(tmp_path, command, data, arguments, clips, least):
    result = command(f"actions eval {data}/{arguments} -o {tmp_path}/matrix.png")
    assert result["test_clips"] == clips
    assert result["accuracy"] >= least


@pytest.mark.full
def test_a_real_clip_is_described_and_labelled_alike_everywhere(data, devices):
    clips = accel.find_clips(sorted((data / "msr_action3d").glob("a0[1-4]_s0[135]*")))
    model = accel.ActionClassifier().fit(clips, [clip.name[:3] for clip in clips]).model_
    unseen, cache = accel.find_clips(data / "msr_action3d" / "a02_s02_e01_sdepth.mat"), VolumeCache()
    (volume,) = cache.read(unseen[0], *model.features.streams()[0])
    descriptors, predictions = [], []
    for device in (devices("numpy"), devices("cpu"), devices("rtl", "de2i150")):
        with Describer(device, model.features.views[0].descriptors, "depth") as describer:
            descriptors.append(describer.dense(volume.levels)["descriptors"].tobytes())
        predictions += model.predict(device, unseen, cache)
    assert len(set(descriptors)) == 1
    assert predictions[0] == predictions[1] == predictions[2]
    assert predictions[0].label == "a02"
