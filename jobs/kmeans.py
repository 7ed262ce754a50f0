"""One Lloyd iteration of K-means: `hadoop-gpu run kmeans INPUT -o OUT --param centers=FILE`."""

from typing import Any

import numpy as np

import hadoop_gpu as hg


@hg.batch_mapper(input=hg.Rows(round_integers=True), key=int, value=list[float], combine="sum")
def kmeans(rows: Any, out: Any, centers: np.ndarray) -> None:
    """For each cluster: its size, its sum of squared distances, and the sum of its points."""
    labels, distances = hg.nearest(rows, centers)
    out.emit(labels, (1, distances, rows))
