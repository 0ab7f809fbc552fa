"""Files from the first release, which every later one must open and run to the same result."""

from pathlib import Path

import numpy as np

import accel
from accel.host.actions.export.folder import export_features
from tests.support.clips import disc

STORED = Path(__file__).parent / "stored"


def test_a_stored_stack_gives_the_same_descriptors(tmp_path, devices):
    np.save(tmp_path / "disc.npy", disc(11))
    model, clips = accel.IsaModel.load(STORED / "isa.accel"), accel.find_clips(tmp_path / "disc.npy")
    assert export_features(devices("numpy"), model, clips, tmp_path / "out").digest[:16] == "8a7eb6bd9753ff40"


def test_a_stored_recogniser_gives_the_same_labels():
    classifier = accel.ActionClassifier.load(STORED / "actions.accel", backend="numpy")
    assert classifier.predict([disc(11), disc(11)[::-1]]).tolist() == ["right", "left"]


def test_a_stored_recogniser_gives_a_timeline():
    classifier = accel.ActionClassifier.load(STORED / "actions.accel", backend="numpy")
    assert [(span.start, span.stop, span.label) for span in classifier.timeline(disc(11))] == [
        (0, 12, "right")
    ]
