"""The K-means report: one HTML page that needs no script and fetches nothing."""

from hadoop_gpu.kmeans.report.page import render
from hadoop_gpu.kmeans.report.results import Fit, Run

__all__ = ["Fit", "Run", "render"]
