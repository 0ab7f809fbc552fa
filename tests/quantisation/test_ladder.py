import numpy as np
import pytest

import accel
from tests.support.models import small_network


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return small_network(tmp_path_factory.mktemp("network"))


def snr_db(program, target, samples):
    with accel.open_device("numpy").load(program) as session:
        found = np.array([session(**sample)["y"] for sample in samples])
    exact = np.array([target.graph.evaluate(sample)["y"] for sample in samples])
    return 20 * np.log10(np.linalg.norm(exact) / np.linalg.norm(found - exact))


@pytest.mark.parametrize("bits", [8, 16])
def test_each_rung_is_about_as_accurate_on_new_samples_as_it_says(files, bits):
    target = accel.import_onnx(*files, bits=bits)
    forms, shape = accel.precisions(target.precision), target.inputs["x"].shape
    samples = [{"x": x} for x in np.random.default_rng(99).uniform(-1, 1, (8, *shape))]
    assert next(iter(forms.values())).program is target.program and len(forms) >= 3
    found = {label: snr_db(form.program, target, samples) for label, form in forms.items()}
    assert found == pytest.approx({label: form.snr_db for label, form in forms.items()}, abs=6)
    mixed = [score for label, score in found.items() if "at 16" in label]
    assert min(found.values()) + 3 < max(mixed) and max(found.values()) > 60


def test_there_is_no_choice_without_real_samples(files):
    assert accel.precisions(accel.import_onnx(files[0]).precision) == accel.precisions(None) == {}
