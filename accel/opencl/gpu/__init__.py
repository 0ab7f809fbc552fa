"""Kernels for graphics processors: groups of threads, which compute on scalars."""
