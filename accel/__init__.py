"""Write a network or a learning rule once; run it bit for bit on NumPy, OpenCL and an FPGA engine.

Names are imported on first use, so that the command line starts at once.
"""

from __future__ import annotations

import importlib
from typing import Any

from accel.version import __version__

_EXPORTS = {
    "accel.errors": "AccelError DeviceError GraphError InputError UnavailableError",
    "accel.ir.format": "Format",
    "accel.ir.primitives": "Primitive",
    "accel.engine.config": "load_engine",
    "accel.ir.program": "Program",
    "accel.graph.tensor": "Tensor constant",
    "accel.graph.graph": "Graph input repeat state",
    "accel.graph.shapes": "concatenate pad put scatter_add stack windows",
    "accel.graph.reductions": "cumsum einsum matmul",
    "accel.graph.functions": (
        "apply atan atan2 clip divide equal exp exponent floor ldexp log maximum minimum reciprocal "
        "reciprocal_parts relu rsqrt rsqrt_parts sigmoid sign sqrt table tanh where"
    ),
    "accel.graph.ring": "history",
    "accel.files": "refuse_overwriting",
    "accel.hdl.boards.board": "Board",
    "accel.hdl.synthesis": "synthesise",
    "accel.hdl.verilog": "design_hash",
    "accel.host.devices": "Device Session open_device",
    "accel.host.devices.group.device": "DeviceGroup",
    "accel.algorithms.isa.recipe": "LayerRecipe Recipe",
    "accel.algorithms.isa.step": "Step orthonormalise",
    "accel.host.files.video": "find_clips open_clip read_image",
    "accel.host.workloads.isa.driver": "train",
    "accel.host.workloads.isa.pictures": "save_filters",
    "accel.host.workloads.isa.sample_clip": "camera_clips",
    "accel.host.workloads.isa.model": "IsaModel",
    "accel.host.actions.estimators": "ActionClassifier IsaFeatures",
    "accel.reports.report": "performance_report",
    "accel.reports.search.explore": "explore",
    "accel.host.accuracy": "error_report",
    "accel.host.targets": "Target load_target",
    "accel.host.targets.running": "run_target",
    "accel.host.targets.sources.networks": "import_onnx",
    "accel.host.targets.sources.programs": "load_program save_program",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
_TOPICS = ("cortex", "flow", "imaging", "layers", "sparse")

__all__ = ["__version__", *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _TOPICS:
        return importlib.import_module(f"accel.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'accel' has no attribute '{name}'")
    return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, *_TOPICS]
