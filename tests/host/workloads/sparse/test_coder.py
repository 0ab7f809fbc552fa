"""Against scikit-learn, whose `alpha` is our penalty."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import MiniBatchDictionaryLearning, sparse_encode

import accel
from accel import InputError, cortex, sparse

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
NUMPY = accel.open_device("numpy")


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def objective(patches, atoms, penalty, codes=None):
    if codes is None:
        codes = sparse_encode(patches, atoms, algorithm="lasso_cd", alpha=penalty)
    return ((patches - codes @ atoms) ** 2).sum() / 2 + penalty * abs(codes).sum()


def excess(patches, atoms, penalty, codes):
    return objective(patches, atoms, penalty, codes) / objective(patches, atoms, penalty) - 1


def textures(count, seed=0):
    image = cortex.drifting_textures(1, (100, 100), seed)[0] / 256
    rows = np.lib.stride_tricks.sliding_window_view(image, (5, 5)).reshape(-1, 25)
    rows = np.random.default_rng(seed).permutation(rows)[:count]
    return rows - rows.mean(axis=1, keepdims=True)


@given(st.integers(1, 24), st.integers(1, 40), st.sampled_from([0.02, 0.1, 0.5]), st.integers(-20, 20))
def test_codes_reach_the_lasso_objective_at_any_scale(inputs, atoms, penalty, power):
    random, scale = np.random.default_rng(inputs + atoms), 3.0**power
    dictionary, patches = unit(random.normal(size=(atoms, inputs))), unit(random.normal(size=(9, inputs)))
    codes = sparse.encode(patches * scale, dictionary, penalty * scale, NUMPY) / scale
    assert excess(patches, dictionary, penalty, codes) < 0.01


def test_atoms_may_have_any_length_and_patches_any_strength(device):
    random = np.random.default_rng(0)
    dictionary = random.normal(size=(10, 8)) * np.array([0, 0.1, 0.3, 1, 1, 1, 1, 2, 3, 5])[:, None]
    patches = random.normal(size=(4, 8)) * np.array([0, 0.3, 1, 4])[:, None]
    codes = sparse.encode(patches, dictionary, 1.0, device)
    np.testing.assert_array_equal(codes, sparse.encode(patches, dictionary, 1.0, NUMPY))
    assert not codes[0].any() and not codes[:, 0].any()
    assert all(excess(patches[[n]], dictionary, 1.0, codes[[n]]) < 0.01 for n in (1, 2, 3))


def test_atoms_that_are_nearly_alike_still_converge():
    """The paper's shortest step, 0.01, overshoots here."""
    random = np.random.default_rng(0)
    dictionary, patches = unit(random.random((400, 16)) + 0.2), unit(random.random((4, 16)) + 0.2)
    assert excess(patches, dictionary, 0.1, sparse.encode(patches, dictionary, 0.1, NUMPY)) < 0.01


def test_codes_are_sparse_over_several_batches_and_calls():
    patches, dictionary = (
        textures(1100),
        unit(np.random.default_rng(0).normal(size=(16, 25))),
    )
    expected = sparse_encode(patches, dictionary, algorithm="lasso_cd", alpha=0.1)
    with sparse.Coder(dictionary, 0.1, NUMPY) as coder:
        assert excess(patches[1000:], dictionary, 0.1, coder(patches)[1000:]) < 0.01
        assert excess(patches[:3], dictionary, 0.1, coder(patches[:3])) < 0.01
        assert coder(patches[:0]).shape == (0, 16)
        assert np.count_nonzero(coder(patches)) < 1.05 * np.count_nonzero(expected)


def test_stopping_early_is_not_silent():
    with sparse.Coder(unit(textures(60)), 0.01, NUMPY, iterations=8) as coder:
        with pytest.warns(UserWarning, match="still improving"):
            coder(textures(4, 1))


@pytest.fixture(scope="module")
def learned():
    return sparse.learn_dictionary(textures(2000), 20, 0.1, NUMPY, steps=40, batch=128)


def test_a_dictionary_is_as_good_as_scikit_learns_on_unseen_patches(learned):
    peer = MiniBatchDictionaryLearning(20, alpha=0.1, fit_algorithm="cd", max_iter=3, random_state=0)
    unseen = textures(300, 1)
    assert objective(unseen, learned, 0.1) < 1.02 * objective(
        unseen, peer.fit(textures(2000)).components_, 0.1
    )
    np.testing.assert_allclose(np.linalg.norm(learned, axis=1), 1, atol=1e-3)


@pytest.mark.parametrize("beta", [0, 1])
def test_a_predictor_with_a_tanh_comes_near_the_best_linear_map(learned, beta):
    patches, unseen = textures(2000), textures(300, 1)
    predictor, atoms = sparse.learn_predictor(
        patches, learned, 0.1, NUMPY, beta=beta, shrinkage=False, steps=100, batch=128
    )
    assert np.array_equal(atoms, learned) == (beta == 0)
    predicted, codes = sparse.predict(unseen, predictor, NUMPY), sparse.encode(unseen, atoms, 0.1, NUMPY)
    formula = predictor.gain * np.tanh(unseen @ predictor.weights.T + predictor.bias)
    np.testing.assert_allclose(predicted, formula, atol=2e-3)
    linear = unseen @ np.linalg.lstsq(patches, sparse.encode(patches, atoms, 0.1, NUMPY), rcond=1e-6)[0]
    assert np.linalg.norm(predicted - codes) < 1.15 * np.linalg.norm(linear - codes)


@pytest.mark.parametrize(("beta", "scale"), [(0, 1), (1, 1), (0, 300)])
def test_shrinkage_gives_sparse_codes_that_beat_any_linear_map(learned, beta, scale):
    patches, unseen, penalty = textures(2000) * scale, textures(300, 1) * scale, 0.1 * scale
    predictor, atoms = sparse.learn_predictor(
        patches, learned, penalty, NUMPY, beta=beta, steps=100, batch=128
    )
    predicted, codes = sparse.predict(unseen, predictor, NUMPY), sparse.encode(unseen, atoms, penalty, NUMPY)
    potential = unseen @ predictor.weights.T + predictor.bias
    formula = predictor.gain * np.sign(potential) * np.maximum(np.abs(potential) - predictor.threshold, 0)
    np.testing.assert_allclose(predicted, formula, atol=2e-3 * scale)
    linear = unseen @ np.linalg.lstsq(patches, sparse.encode(patches, atoms, penalty, NUMPY), rcond=1e-6)[0]
    assert np.linalg.norm(predicted - codes) < 0.9 * np.linalg.norm(linear - codes)
    assert np.mean(predicted == 0) > 0.7 * np.mean(codes == 0)


@pytest.mark.filterwarnings("ignore:sparse codes were still improving")
@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (
            lambda: sparse.encode(np.ones((2, 3)), np.eye(4), 0.1, NUMPY),
            "3 inputs each, but the atoms have 4",
        ),
        (lambda: sparse.encode(np.ones(4), np.eye(4), 0.1, NUMPY), "rows of real numbers"),
        (lambda: sparse.encode([[np.nan]], [[1]], 0.1, NUMPY), "not finite"),
        (lambda: sparse.encode([[1]], [[1]], 0, NUMPY), "positive"),
        (lambda: sparse.Coder([[1, 0.1], [-1, 0.1]], 1e-3, NUMPY, iterations=400)([[0, 1]]), "four times"),
        (lambda: sparse.learn_dictionary(np.eye(4), 5, 0.1, NUMPY), "cannot learn 5 atoms"),
        (lambda: sparse.learn_dictionary(np.eye(4), 2, 2, NUMPY), "every code would be zero"),
        (lambda: sparse.learn_dictionary(np.eye(4), 2, 1e-6, NUMPY), "too small"),
        (lambda: sparse.learn_predictor(np.eye(4), 2 * np.eye(4), 0.1, NUMPY), "unit length"),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
