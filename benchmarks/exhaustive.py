"""Every valid setting of a model, as the baseline for the tuner's search."""

import math
from typing import Any

import numpy as np

from hadoop_gpu.tuning.model import Model
from hadoop_gpu.tuning.problem import NUMBERS, Knobs
from hadoop_gpu.tuning.search import choices, valid_seconds


def least_seconds(model: Model, defaults: Knobs) -> tuple[float, int]:
    """Also returns how many settings there are."""
    least, count = math.inf, 0
    for choice, ladders in choices(model, defaults):
        axes: Any = np.ix_(*(np.array(ladders[name], float) for name in NUMBERS))
        seconds = valid_seconds(model, choice._replace(**dict(zip(NUMBERS, axes, strict=True))), defaults)
        least, count = min(least, float(seconds.min())), count + math.prod(map(len, ladders.values()))
    return least, count
