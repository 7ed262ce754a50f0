"""Compiles, caches and launches kernels on a CUDA device or on CPU threads."""
