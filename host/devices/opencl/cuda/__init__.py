"""NVIDIA's cards, from Ampere on: OpenCL compiles the kernels, and the same driver's CUDA side runs them.

OpenCL takes about 6 microseconds to launch a kernel. In a CUDA graph one follows another within 1.
"""
