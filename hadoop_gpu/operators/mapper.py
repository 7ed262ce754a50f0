"""What the kinds of mapper have in common."""

import math
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from hadoop_gpu.columns.batch import Batch
from hadoop_gpu.columns.types import Type
from hadoop_gpu.devices.base import Device, Kernel
from hadoop_gpu.errors import Error
from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.datatypes import MEMBER, Fields, folded
from hadoop_gpu.kernels.language import NumbersOnly, fail
from hadoop_gpu.kernels.references import GLOBAL_TABLE
from hadoop_gpu.operators.groups import Groups
from hadoop_gpu.operators.held import HeldTable
from hadoop_gpu.operators.job_code import JobCode

# Starts the name of a fact that gives a field's type.
FIELD_FACT = "field "
_Shared = TypeVar("_Shared")


class Wiring(NamedTuple):
    """What a step that has no function does."""

    # For each field: the column that it is taken from, a constant, or None for nulls.
    sources: tuple[str | int | None, ...]
    # For a join: the fields that come from its right side, and whether a left row that matches nothing is kept.
    of_right: tuple[str, ...] = ()
    keeps_unmatched: bool = False


class MapStep(NamedTuple):
    # "compiled", "interpreted", "batch", "summary", or "none" for records that are pairs already. The steps that have
    # no function are "projection", "broadcast" and "join".
    kind: str
    record: Type
    key: Type
    value: Type | None
    # The floats that the job's aggregate has no result for: "nan", or also "infinite" ones.
    refuses: str = ""
    counters: tuple[str, ...] = ()
    is_checked: bool = True
    # For lines that the job takes as `str`: their encoding, and the name of what handles its errors.
    decoding: tuple[str, str] | None = None
    # For a job on a table: the columns that it reads, and the names of the rest.
    columns: Fields | None = None
    other_columns: tuple[str, ...] = ()
    # For a job that emits named fields: those, and the ones that are summed and so must be finite.
    fields: Fields | None = None
    finite: tuple[str, ...] = ()
    # Whether the fields' types come from the values emitted so far, and not from the compiler.
    learns_fields: bool = False
    # It tells this step's facts about fields from those of others.
    number: int = 0
    # For a reducer or a join: the columns of its key. A reducer's are its first.
    key_columns: tuple[str, ...] | None = None
    wiring: Wiring | None = None
    # The parameter that takes the name of a record's file.
    file_parameter: str = ""

    @property
    def takes_groups(self) -> bool:
        return self.key_columns is not None and self.kind != "broadcast"

    def field_fact(self, name: str) -> str:
        return f"{FIELD_FACT}{self.number} {name}"


class Sink(Protocol):
    def add(self, batch: Batch) -> None: ...


class Failures(NamedTuple):
    """The records on which the job raised, in order, and what the first of them raised."""

    records: np.ndarray
    reason: Callable[[], str]

    @staticmethod
    def joined(parts: list["Failures"]) -> "Failures | None":
        if not parts:
            return None
        first = min(parts, key=lambda each: each.records[0])
        return Failures(np.sort(np.concatenate([each.records for each in parts])), first.reason)


class MapContext:
    """What the mappers of one run share."""

    def __init__(self, step: MapStep, code: JobCode, parameters: dict[str, Any]) -> None:
        self.step, self.code, self.parameters = step, code, parameters
        self._shared: dict[tuple[Callable[..., Any], Device | None], Any] = {}
        self._lock = threading.RLock()

    def shared(self, make: Callable[["MapContext", Any], _Shared], device: Device | None) -> _Shared:
        """Calls `make` once for each device."""
        with self._lock:
            if (make, device) not in self._shared:
                self._shared[make, device] = make(self, device)
            return self._shared[make, device]  # type: ignore[no-any-return,unused-ignore]

    def arguments(self, file_name: str) -> list[Any]:
        """Returns the parameters as Python takes them."""
        given = self.shared(_as_python, None)
        return list(
            (given | {self.step.file_parameter: file_name} if self.step.file_parameter else given).values()
        )

    def count(self, counters: Counter[str], name: str, amount: int) -> None:
        if name not in self.step.counters:
            raise Error(f"{self.code.name} does not declare the counter {name!r}")
        counters[name] += amount

    def check_width(self, width: int | None) -> None:
        """Takes how many numbers an emitted value has, or None if there is no value."""
        declared = self.step.value
        if (
            (width is None) != (declared is None)
            or width == 0
            or (width and declared and declared.length is None and width > 1)
        ):
            emitted = "a value" if declared is None else f"a value of {width or 0} numbers"
            raise Error(f"{self.code.name} emitted {emitted}, which is not what it declares")


def _as_python(context: MapContext, device: None) -> dict[str, Any]:
    found = {name: each for name, each in context.parameters.items() if not name.startswith(GLOBAL_TABLE)}
    for name in (name for name, each in found.items() if isinstance(each, HeldTable)):
        from hadoop_gpu.operators.python_tables import PythonLookup

        found[name] = PythonLookup(found[name])
    return found


class Mapper(ABC):
    """One worker's mapper, which hands what the job emits to a sink. It may hold `budget` bytes of that at once."""

    # What it holds from one batch to the next.
    state_bytes = 0
    # That of the batch in hand.
    file_name = ""

    def __init__(self, context: MapContext, device: Device, sink: Sink, budget: int) -> None:
        self._context = context
        self._step = context.step
        self._device = device
        self._sink = sink
        self._budget = budget
        self.counters: Counter[str] = Counter()
        # The records that compiled code left to the interpreter, by `faults.cause_name`.
        self.interpreted: Counter[str] = Counter()

    @classmethod
    def kernels(cls, context: MapContext, device_kind: str) -> list[Kernel]:
        return []

    @abstractmethod
    def map(self, batch: Batch) -> Failures | None:
        """Nothing that a failed record emitted or counted is kept."""

    def finish(self) -> None:  # noqa: B027
        pass


class PassThrough(Mapper):
    def map(self, batch: Batch) -> None:
        self._sink.add(batch)


def name_nulls(reason: str, record: Batch, step: MapStep) -> str:
    """Adds the columns that are null in a table's row, or those of them that the job's line names."""
    if not step.columns or "None" not in reason:
        return reason
    import linecache
    import re

    rows = record.rows_of(0, 1) if isinstance(record, Groups) else record
    nulls = [
        each
        for each in step.columns
        if (valid := rows[each.name].valid) is not None and not valid.to_host().all()
    ]
    place = re.match(r"(.*):(\d+) raised", reason)
    line = folded(linecache.getline(place[1], int(place[2]))) if place else ""
    named = [
        each
        for each in nulls
        if re.search(rf"(?<!\w){re.escape(folded(each.name.split(MEMBER)[-1]))}(?!\w)", line)
    ]
    labels = " or ".join(each.label for each in named or nulls)
    return f"{reason}, as the column {labels} is null here; test it with `is None`" if nulls else reason


def value_check(step: MapStep) -> Callable[[Any, int, int], None]:
    """Returns device code that raises for a stored value which the job's aggregate refuses."""
    return {"": _allow_any, "infinite": _require_finite, "nan": _refuse_nan}[step.refuses]


def shape_check(value: Type) -> Any:
    """Returns device code that refuses text for one number. In a list, text stands for its bytes."""
    return NumbersOnly(is_single=True) if value.length is None else _allow_any_shape


def _allow_any(values: Any, start: int, count: int) -> None:
    pass


def _allow_any_shape(value: Any) -> None:
    pass


def _require_finite(values: Any, start: int, count: int) -> None:
    for at in range(start, start + count):
        if not abs(values[at]) < math.inf:
            fail(faults.INFINITE_TERM)


def _refuse_nan(values: Any, start: int, count: int) -> None:
    for at in range(start, start + count):
        if values[at] != values[at]:
            fail(faults.NAN_VALUE)
