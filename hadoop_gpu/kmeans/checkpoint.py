"""A run's progress as bytes: a NumPy `.npz` archive, whose entry `state` is JSON. Nothing is pickled."""

import io
import json
from typing import Any

import numpy as np

from hadoop_gpu.errors import Error
from hadoop_gpu.kmeans.fitting import Progress
from hadoop_gpu.kmeans.lloyd import Model
from hadoop_gpu.kmeans.reading import Reader
from hadoop_gpu.kmeans.summary import Summary
from hadoop_gpu.kmeans.versions import require_format
from hadoop_gpu.runners.base import Counts

_FORMAT = 1
_ARRAYS = ("centers", "sizes", "weights", "table")
_FIELDS = ("restarts", "history", "iterations", "empty_clusters_moved", "converged", "finished")


def encode(reader: Reader, progress: Progress) -> bytes:
    state = {
        "format": _FORMAT,
        "passes": reader.passes,
        "records": reader.last.records,
        "skipped": reader.last.skipped,
        "device": reader.last.device,
        "timings": reader.timings,
        "labelled": progress.labelled,
        "models": [{name: getattr(model, name) for name in _FIELDS} for model in progress.models],
    }
    arrays = {"scales": reader.scales, "sample": progress.sample}
    arrays |= progress.summary._asdict() if progress.summary else {}
    for number, model in enumerate(progress.models):
        arrays |= {f"{name}.{number}": getattr(model, name) for name in _ARRAYS}
    np.savez(data := io.BytesIO(), state=np.frombuffer(json.dumps(state).encode(), np.uint8), **arrays)  # type: ignore[arg-type]
    return data.getvalue()


def _model(fields: dict[str, Any], arrays: Any, number: int) -> Model:
    """Format 1 allows the weights to be left out, if they are the sizes."""
    own = {name: arrays[f"{name}.{number}"] for name in _ARRAYS if name != "weights"}
    return Model(**fields, **own, weights=arrays.get(f"weights.{number}", own["sizes"] * 1.0))


def decode(name: str, data: bytes, reader: Reader) -> Progress:
    """Also sets the reader's scales and counts."""
    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            state = json.loads(arrays["state"].tobytes())
            require_format(name, state, _FORMAT)
            models = [_model(fields, arrays, number) for number, fields in enumerate(state["models"])]
            summary = Summary(arrays["points"], arrays["weights"]) if "points" in arrays else None
            reader.scales, reader.passes = arrays["scales"], state["passes"]
            reader.last = Counts(state["records"], state["skipped"], {}, state["device"])
            reader.timings = [(step, seconds) for step, seconds in state["timings"]]
            return Progress(summary, models, arrays["sample"], state["labelled"])
    except Error:
        raise
    except Exception as error:  # The archive's and NumPy's readers have many ways to fail.
        raise Error(f"{name} is damaged ({error}); remove the output folder and start again") from None
