"""Cortical networks: layers of cells over space and time. See docs/cortex.md."""

from accel.algorithms.cortex.attention import dense_codes, gated_codes, interest, winners
from accel.algorithms.cortex.cell import Cell, cell_type
from accel.algorithms.cortex.cells import convolve, max_pool, mean_pool, normalise, normalised_dot
from accel.algorithms.cortex.filters import drifting_gabors, gabors
from accel.algorithms.cortex.models import attention_network, dense_network, gabor_network, temporal_network
from accel.algorithms.cortex.network import Layer, Network, input
from accel.algorithms.cortex.scales import laplacian, pyramid, scale, scale_space_extrema, smooth
from accel.host.actions.interest_codes import AttentionModel
from accel.host.workloads.cortex.runner import Cortex, target
from accel.host.workloads.cortex.sample import drifting_textures
from accel.host.workloads.cortex.search import Trial, search

__all__ = [
    "AttentionModel",
    "Cell",
    "Cortex",
    "Layer",
    "Network",
    "Trial",
    "attention_network",
    "cell_type",
    "convolve",
    "dense_codes",
    "dense_network",
    "drifting_gabors",
    "drifting_textures",
    "gabor_network",
    "gabors",
    "gated_codes",
    "input",
    "interest",
    "laplacian",
    "max_pool",
    "mean_pool",
    "normalise",
    "normalised_dot",
    "pyramid",
    "scale",
    "scale_space_extrema",
    "search",
    "smooth",
    "target",
    "temporal_network",
    "winners",
]
