"""Sparse coding: codes, dictionaries and predictors. See docs/sparse.md."""

from accel.algorithms.sparse.predictor import Predictor as Predictor
from accel.host.workloads.sparse.coder import Coder as Coder
from accel.host.workloads.sparse.coder import encode as encode
from accel.host.workloads.sparse.coder import predict as predict
from accel.host.workloads.sparse.training import learn_dictionary as learn_dictionary
from accel.host.workloads.sparse.training import learn_predictor as learn_predictor

# `help` shows imported names only if they are listed.
__all__ = [name for name in dir() if not name.startswith("_")]
