"""scikit-learn's classifiers, kept as plain arrays. Each class is set against all the others."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from accel import store
from accel.errors import InputError

_RIDGE = 0.03
"""The penalty on the weights of the linear classifier, for vectors of unit length."""

_PUBLISHED_C = 100.0


@dataclass(frozen=True)
class Svm:
    """Scores are `weights @ x + bias`. With `support` vectors, `x` is the chi-square kernel against them."""

    weights: np.ndarray
    bias: np.ndarray
    support: np.ndarray
    gamma: np.ndarray

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        """(clip, class): near 1 for the class, and near -1 for the others."""
        if len(self.support):
            vectors = np.exp(-self.gamma * _chi_square(vectors, self.support))
        return vectors @ self.weights.T + self.bias

    def checked(self, classes: int, length: int) -> Svm:
        """Itself, if its arrays suit so many classes and vectors of that length."""
        store.checked(self.support, (None, length), float)
        store.checked(self.weights, (classes, len(self.support) or length), float)
        store.checked(self.bias, (classes,), float)
        if store.checked(self.gamma, (1,), float) < 0 or (self.support < 0).any():
            raise InputError("its chi-square kernel has negative values")
        return self


def _chi_square(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    from sklearn.metrics.pairwise import additive_chi2_kernel

    return -additive_chi2_kernel(np.array(left, np.float32), np.array(right, np.float32)).astype(np.float64)


def fit_linear(vectors: np.ndarray, classes: np.ndarray) -> Svm:
    """The least-squares SVM. With far more dimensions than clips it beats the hinge loss."""
    from sklearn.linear_model import RidgeClassifier

    fitted = RidgeClassifier(_RIDGE, class_weight="balanced").fit(vectors, classes)
    weights, bias = np.atleast_2d(fitted.coef_), np.atleast_1d(fitted.intercept_)
    if len(weights) == 1:
        weights, bias = np.vstack([-weights, weights]), np.hstack([-bias, bias])
    return Svm(weights, bias, np.zeros((0, vectors.shape[1]), np.float32), np.zeros(1))


def left_out_error(products: np.ndarray, classes: np.ndarray) -> float:
    """The linear classifier's squared error on a clip that is left out, for targets of 0 and 1.

    `products` are those of each pair of vectors.
    """
    targets = np.equal(classes[:, None], np.unique(classes)).astype(np.float64)
    inverse = np.linalg.inv(products + 1 + _RIDGE * np.eye(len(products)))
    return float(np.square(inverse @ targets / np.diag(inverse)[:, None]).sum(1).mean())


def fit_chi_square(histograms: np.ndarray, classes: np.ndarray) -> Svm:
    """The published classifier: the kernel `exp(-chi2 / (2 mean chi2))`, C = 100, balanced classes."""
    from sklearn.svm import SVC

    distances = _chi_square(histograms, histograms)
    gamma = np.array([1 / (2 * distances.mean() or 1)])
    kernel = np.exp(-gamma * distances)
    weights, bias = np.zeros((classes.max() + 1, len(classes))), np.zeros(classes.max() + 1)
    for index in range(len(bias)):
        fitted = SVC(C=_PUBLISHED_C, kernel="precomputed", class_weight="balanced").fit(
            kernel, classes == index
        )
        weights[index, fitted.support_], bias[index] = fitted.dual_coef_[0], fitted.intercept_[0]
    used = weights.any(0)
    return Svm(weights[:, used], bias, histograms[used].astype(np.float32), gamma)
