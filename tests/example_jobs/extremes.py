"""Jobs on lines of `KEY NUMBER`, for numbers at the ends of their range."""

import numpy as np

import hadoop_gpu as hg


def only_value(key, values):
    [value] = values
    yield key, value


def smaller(a, b):
    return b if b < a else a


def job_for(key, value, **declared):
    """A batch mapper, as it needs no compiling. A vector is the number and its negative."""
    number = int if value in (int, list[int]) else float

    @hg.batch_mapper(input=hg.Lines(), key=key, value=value, **declared)
    def numbers(batch, out):
        text, starts, ends = map(np.asarray, batch)
        lines = [text[start:end].tobytes().split() for start, end in zip(starts, ends, strict=True)]
        values = np.array([number(line[1]) for line in lines])
        out.emit([key(line[0]) for line in lines], values if value is number else (values, -values))

    return numbers


byte_sums = job_for(bytes, int, combine="sum")
vector_sums = job_for(bytes, list[int], combine="sum")
int_sums = job_for(int, int, combine="sum")
reduced_sums = job_for(int, int, combine="sum", reduce=only_value)
ordered_sums = job_for(int, int, combine="sum", order="total")
byte_float_sums = job_for(bytes, float, combine="sum")
int_float_sums = job_for(int, list[float], combine="sum")
byte_least = job_for(bytes, list[float], combine="min")
int_least = job_for(int, list[float], combine="min")
byte_greatest = job_for(bytes, float, combine="max")
int_greatest = job_for(int, float, combine="max")
reduced_least = job_for(int, float, combine="min", reduce=only_value)
own_least = job_for(bytes, float, combine=smaller)
uncombined = job_for(bytes, float)
