"""Sparse coding: codes, dictionaries and predictors. See docs/sparse.md."""

from accel.algorithms.sparse.predictor import Predictor
from accel.host.workloads.sparse.coder import Coder, encode, predict
from accel.host.workloads.sparse.training import learn_dictionary, learn_predictor

__all__ = ["Coder", "Predictor", "encode", "learn_dictionary", "learn_predictor", "predict"]
