"""Cortical networks: layers of cells over space and time. See docs/cortex.md."""

from accel.algorithms.cortex.attention import dense_codes as dense_codes
from accel.algorithms.cortex.attention import gated_codes as gated_codes
from accel.algorithms.cortex.attention import interest as interest
from accel.algorithms.cortex.attention import winners as winners
from accel.algorithms.cortex.cell import Cell as Cell
from accel.algorithms.cortex.cell import cell_type as cell_type
from accel.algorithms.cortex.cells import convolve as convolve
from accel.algorithms.cortex.cells import max_pool as max_pool
from accel.algorithms.cortex.cells import mean_pool as mean_pool
from accel.algorithms.cortex.cells import normalise as normalise
from accel.algorithms.cortex.cells import normalised_dot as normalised_dot
from accel.algorithms.cortex.filters import drifting_gabors as drifting_gabors
from accel.algorithms.cortex.filters import gabors as gabors
from accel.algorithms.cortex.models import attention_network as attention_network
from accel.algorithms.cortex.models import dense_network as dense_network
from accel.algorithms.cortex.models import gabor_network as gabor_network
from accel.algorithms.cortex.models import temporal_network as temporal_network
from accel.algorithms.cortex.network import Layer as Layer
from accel.algorithms.cortex.network import Network as Network
from accel.algorithms.cortex.network import input as input
from accel.algorithms.cortex.scales import laplacian as laplacian
from accel.algorithms.cortex.scales import pyramid as pyramid
from accel.algorithms.cortex.scales import scale as scale
from accel.algorithms.cortex.scales import scale_space_extrema as scale_space_extrema
from accel.algorithms.cortex.scales import smooth as smooth
from accel.host.actions.interest_codes import AttentionModel as AttentionModel
from accel.host.workloads.cortex.runner import Cortex as Cortex
from accel.host.workloads.cortex.runner import target as target
from accel.host.workloads.cortex.sample import drifting_textures as drifting_textures
from accel.host.workloads.cortex.search import Trial as Trial
from accel.host.workloads.cortex.search import search as search

# `help` shows imported names only if they are listed.
__all__ = [name for name in dir() if not name.startswith("_")]
