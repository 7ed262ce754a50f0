"""The language that kernels are written in, its compiler and its cache."""
