"""Kernels for processors: one worker for each core, which computes on vectors."""
