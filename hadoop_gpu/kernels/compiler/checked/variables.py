"""The variables of inlined calls: which hold a constant, and which may have no value yet."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from hadoop_gpu.kernels import faults, references
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Value
from hadoop_gpu.kernels.compiler.checked.kinds import I64
from hadoop_gpu.kernels.compiler.checked.known import Generator, Keywords, Method, Nested
from hadoop_gpu.kernels.compiler.checked.steps import Constant, Operand
from hadoop_gpu.kernels.compiler.checked.writer import Writer


class Variable(NamedTuple):
    name: str
    # That of its call, or of its comprehension.
    number: int
    is_assigned_once: bool

    @property
    def label(self) -> str:
        return f"{self.name}.{self.number}"


class Variables:
    def __init__(self, writer: Writer, parameters: Mapping[str, str]) -> None:
        self._writer, self._parameters = writer, parameters
        self._known: dict[Variable, Constant] = {}
        self._read: set[Variable] = set()

    def assign(self, variable: Variable, value: Operand) -> None:
        writer, value = self._writer, self.with_table(value)
        # A loop may have read it on an earlier line.
        if isinstance(value, Constant) and variable.is_assigned_once and variable not in self._read:
            self._known[variable] = value._replace(name=value.name or variable.name)
        else:
            writer.copy(value, variable.label)
            writer.pass_attribute(value, variable.label, variable.is_assigned_once)
        writer.copy(Constant(1), f"has {variable.label}")
        writer.assigned |= {variable.label}

    def unbind(self, variable: Variable) -> None:
        self._writer.copy(Constant(0), f"has {variable.label}")
        self._writer.assigned -= {variable.label}

    def read(self, variable: Variable) -> Operand:
        self._read.add(variable)
        if variable.label not in self._writer.assigned:
            # A later turn of a loop could pass the assignment by, and yet overwrite what the value has captured.
            if variable in self._known and _captures(self._known[variable].value, variable.number):
                raise self._writer.refuse(
                    f"`{variable.name}` must be given its value on every way to its use"
                )
            self._writer.step(_require_bound, f"has {variable.label}")
        return self._known.get(variable, variable.label)

    def of_global(self, name: str, value: Any) -> Operand:
        return self.with_table(Constant(value, name))

    def with_table(self, operand: Operand) -> Operand:
        """A global dict or set comes as a parameter of the job's function."""
        if not (isinstance(operand, Constant) and isinstance(operand.value, references.GlobalTable)):
            return operand
        if operand.value.parameter not in self._parameters:
            raise self._writer.refuse(
                f"`{operand.name}` can be used only in a mapper, a reducer and their helpers"
            )
        return self._parameters[operand.value.parameter]


def _require_bound(emitter: Emitter, has: Value) -> None:
    emitter.require(emitter.builder.icmp_signed("!=", has.llvm, I64(0)), faults.UNBOUND)


def _captures(value: Any, number: int) -> bool:
    """Whether it holds values from when it was made, other than the variables of the call with that number."""
    if isinstance(value, Nested):
        cells = [cell.cell_contents for cell in value.function.__closure__ or ()]
        is_from_helper = any(type(cell) is Variable and cell.number > number for cell in cells)
        return is_from_helper or not all(isinstance(each, Constant) for each in value.defaults.values())
    if isinstance(value, Keywords):
        return not all(isinstance(each, Constant) for each in value.items.values())
    return isinstance(value, Method | Generator) or (
        type(value) is tuple and any(_captures(item, number) for item in value)
    )
