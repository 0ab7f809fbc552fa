"""The engine's area without synthesis: multipliers and memories by count, logic by a fit to Yosys."""

from accel.reports.resources.logic import predict_blocks, predict_resources

__all__ = ["predict_blocks", "predict_resources"]
