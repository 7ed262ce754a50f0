"""The range around a prediction that the real time should fall in nine times in ten."""

import math

from hadoop_gpu.tuning.model import NEW_MEMORY, Model
from hadoop_gpu.tuning.problem import Knobs

# Relative errors: the formulas' own, and what each factor of e between the sample and the input adds.
_LEAST_ERROR, _ERROR_BY_REACH = 0.07, 0.03
# Nine tenths of a normal distribution lie within so many standard deviations.
_DEVIATIONS = 1.645


def seconds_range(model: Model, knobs: Knobs) -> tuple[float, float]:
    """At its low end, the job finds even more of its memory just freed than the calibration's runs did."""
    rates, phases = model.rates, model.phases(knobs)
    reach = abs(math.log(model.problem.total_bytes / rates.output.size))
    factor = math.exp(_DEVIATIONS * math.hypot(_LEAST_ERROR, _ERROR_BY_REACH * reach, rates.scatter))
    seconds = float(sum(phases.values()))
    return (seconds - float(phases[NEW_MEMORY])) ** 2 / seconds / factor, seconds * factor
