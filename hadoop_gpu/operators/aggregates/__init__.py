"""Aggregates: each is update, merge and finish over plain columns, for rows that have been given group numbers."""

from typing import NamedTuple

from hadoop_gpu.columns.types import FLOAT, INT128, TERMS, Type
from hadoop_gpu.devices.base import Device, Kernel
from hadoop_gpu.operators.aggregates import combiners, extremes, float_sums, integer_sums
from hadoop_gpu.operators.aggregates.base import Accumulator
from hadoop_gpu.operators.job_code import JobCode

# Stands for the job's own combiner, beside "sum", "min" and "max".
OWN = "own"
# A sum of floats whose result is its terms, which are not rounded into one.
EXACT_SUM = "exact-sum"


class Aggregate(NamedTuple):
    """Makes the column `name` of the values in `field`, which have that type."""

    name: str
    field: str
    how: str
    type: Type

    @property
    def state_type(self) -> Type:
        if self.how not in ("sum", EXACT_SUM):
            return self.type
        return self.type.with_item(TERMS if self.type.item == FLOAT else INT128)

    @property
    def result_type(self) -> Type:
        return self.type if self.type.item == FLOAT and self.how != EXACT_SUM else self.state_type

    def kernels(self, code: JobCode, device_kind: str) -> list[Kernel]:
        if self.how == OWN:
            return [self._own_kernel(code), *combiners.kernels(device_kind)]
        if self.how in ("min", "max"):
            return [*extremes.KERNELS]
        return [*(float_sums if self.type.item == FLOAT else integer_sums).KERNELS]

    def start(self, device: Device, code: JobCode, width: int) -> Accumulator:
        type = self.type.with_width(width)
        if self.how == OWN:
            return combiners.Combiner(device, type, self._own_kernel(code), code.name)
        if self.how in ("min", "max"):
            return extremes.Extremes(device, type, self.how)
        return (float_sums.FloatSums if type.item == FLOAT else integer_sums.IntegerSums)(device, type)

    def _own_kernel(self, code: JobCode) -> Kernel:
        return code.kernel(
            self.name, lambda: combiners.fold_kernel(code.functions.combiner(self.name), self.type)
        )
