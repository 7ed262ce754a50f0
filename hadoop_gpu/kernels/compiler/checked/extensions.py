"""Imports the modules that add to `rewrites`."""

from hadoop_gpu.kernels.compiler.checked import iteration, json_values, patterns, templates  # noqa: F401
