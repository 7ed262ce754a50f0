"""`math.gamma` and `math.lgamma`, as job code. Like Python's, they use Lanczos's approximation, not C's library."""

import math
from typing import Any

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.language import fail
from hadoop_gpu.kernels.references import job_code

_SHIFT = 5.524680040776729583740234375
# A ratio of two polynomials, each from its constant term up.
_ABOVE = (
    23531376880.410759688572007674451636754734846804940, 42919803642.649098768957899047001988850926355848959,
    35711959237.355668049440185451547166705960488635843, 17921034426.037209699919755754458931112671403265390,
    6039542586.3520280050642916443072979210699388420708, 1439720407.3117216736632230727949123939715485786772,
    248874557.86205415651146038641322942321632125127801, 31426415.585400194380614231628318205362874684987640,
    2876370.6289353724412254090516208496135991145378768, 186056.26539522349504029498971604569928220784236328,
    8071.6720023658162106380029022722506138218516325024, 210.82427775157934587250973392071336271166969580291,
    2.5066282746310002701649081771338373386264310793408,
)  # fmt: skip
_BELOW = (
    0.0, 39916800.0, 120543840.0, 150917976.0, 105258076.0, 45995730.0, 13339535.0, 2637558.0, 357423.0, 32670.0,
    1925.0, 66.0, 1.0,
)  # fmt: skip
_FACTORIALS = tuple(float(math.factorial(number)) for number in range(23))


@job_code
def _ratio(x: float) -> float:
    above = below = 0.0
    for term in range(13):
        if x < 5:
            above, below = above * x + _ABOVE[12 - term], below * x + _BELOW[12 - term]
        else:
            above, below = above / x + _ABOVE[term], below / x + _BELOW[term]
    return above / below


@job_code
def _sine_of_half_turns(x: float) -> float:
    """sin(pi * x), for a positive x, from the nearest multiple of a half."""
    rest = math.fmod(x, 2.0)
    quarter = math.floor(2 * rest + 0.5)
    angle = math.pi * (1.0 - rest if quarter == 2 else rest - quarter / 2)
    size = math.cos(angle) if quarter & 1 else math.sin(angle)
    return -size if quarter == 3 else size


@job_code
def gamma(number: Any) -> float:
    x = float(number)
    size = abs(x)
    if x != x or x == math.inf:
        return x
    if size >= 2.0**53 or x % 1 == 0:
        if x <= 0:
            fail(faults.DOMAIN)
        if x <= 23:
            return _FACTORIALS[int(x) - 1]
    if size < 1e-20:
        result = 1 / x
    elif size > 200:
        result = math.inf if x > 0 else 0.0 / -_sine_of_half_turns(size)
    else:
        base = size + _SHIFT
        error = ((base - size) - _SHIFT if size > _SHIFT else (base - _SHIFT) - size) * (_SHIFT + 0.5) / base
        # A large power is applied in two halves, as the whole would overflow.
        halves = 1 if size < 140 else 2
        power = math.pow(base, size - 0.5 if size < 140 else size / 2 - 0.25)
        if x < 0:
            result = -math.pi / _sine_of_half_turns(size) / size * math.exp(base) / _ratio(size)
            result -= error * result
        else:
            result = _ratio(size) / math.exp(base)
            result += error * result
        for _ in range(halves):
            result = result / power if x < 0 else result * power
    if math.isinf(result):
        fail(faults.FLOAT_OVERFLOW)
    return result


@job_code
def log_gamma(number: Any) -> float:
    x = float(number)
    size = abs(x)
    if not math.isfinite(x):
        return size
    if x <= 2 and x % 1 == 0:
        if x <= 0:
            fail(faults.DOMAIN)
        return 0.0
    if size < 1e-20:
        return -math.log(size)
    result = math.log(_ratio(size)) - (_SHIFT + 0.5)
    result += (size - 0.5) * (math.log(size + (_SHIFT + 0.5) - 0.5) - 1)
    if x < 0:
        result = math.log(math.pi) - math.log(abs(_sine_of_half_turns(size))) - math.log(size) - result
    if math.isinf(result):
        fail(faults.FLOAT_OVERFLOW)
    return result
