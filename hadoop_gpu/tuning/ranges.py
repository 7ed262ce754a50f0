"""The range around a prediction that the real time should fall in nine times in ten."""

import math

from hadoop_gpu.tuning.fitting import RECLAIMED_SHARE
from hadoop_gpu.tuning.model import NEW_MEMORY, Model
from hadoop_gpu.tuning.problem import Knobs

# Relative errors: the formulas' own, and what each factor of e between the sample and the input adds.
_LEAST_ERROR, _ERROR_BY_REACH = 0.1, 0.03
# Nine tenths of a normal distribution lie within so many standard deviations.
_DEVIATIONS = 1.645


def seconds_range(model: Model, knobs: Knobs) -> tuple[float, float]:
    """At the low end the job finds more memory just freed than the calibration's runs did, and at the high end none."""
    rates, phases = model.rates, model.phases(knobs)
    reach = abs(math.log(model.problem.total_bytes / rates.output.size))
    factor = math.exp(_DEVIATIONS * math.hypot(_LEAST_ERROR, _ERROR_BY_REACH * reach, rates.scatter))
    seconds, memory = float(sum(phases.values())), float(phases[NEW_MEMORY])
    return (seconds - memory) ** 2 / seconds / factor, (seconds - memory + memory / RECLAIMED_SHARE) * factor
