"""Gathers what the report shows."""

import numpy as np

from hadoop_gpu.kmeans import report
from hadoop_gpu.kmeans.lloyd import Model
from hadoop_gpu.kmeans.reading import Reader
from hadoop_gpu.operators.nearest import Centres

_MOST_POINTS, _MOST_WORK = 3000, 4 * 10**9


def points_to_show(clusters: int, columns: int) -> int:
    return max(min(_MOST_POINTS, _MOST_WORK // (clusters * columns), (1 << 20) // columns), 100)


def page(
    reader: Reader, models: list[Model], sample: np.ndarray, inputs: list[str], host: str, scaled: bool
) -> str:
    device = reader.executor_here().device
    rows = device.adopt(sample, np.float64)
    fits = [
        report.Fit(
            model.centers,
            model.sizes,
            model.inertia,
            model.history,
            model.restarts,
            model.converged,
            model.empty_clusters_moved,
            Centres(device, model.centers, reader.scales).nearest(rows)[0].to_host(),
            model.weights if reader.has_weights else None,
        )
        for model in models
    ]
    records, skipped, _, kind = reader.last[:4]
    return report.render(
        report.Run(
            inputs=inputs,
            columns=reader.columns,
            records=records,
            skipped=skipped,
            passes=reader.passes,
            device="mixed" if "+" in kind else kind,
            host=host,
            scales=reader.scales if scaled else None,
            sample=sample,
            fits=fits,
            timings=reader.timings,
            weight_column=reader.weight_column,
        )
    )
