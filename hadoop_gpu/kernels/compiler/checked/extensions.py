"""Imports the modules that add to `rewrites`."""

from hadoop_gpu.kernels.compiler.checked import iteration, templates  # noqa: F401
