"""The plan of a job: what is read, how it is mapped, grouped and reduced, and what is written. It travels as JSON."""

from typing import Any, NamedTuple

from hadoop_gpu.columns.types import INT, Type
from hadoop_gpu.operators.aggregates import OWN, Aggregate
from hadoop_gpu.operators.mapper import MapStep


class Read(NamedTuple):
    # "lines" or "rows". A reducer reads "blocks", or "pairs", which are the lines of a text shuffle.
    format: str
    rounds_integers: bool = False
    has_ids: bool = False


class Write(NamedTuple):
    # Whether a key may hold TABs.
    allows_tabs: bool = False
    # For a total order: the first key of each reducer after the first, in hexadecimal.
    cuts: tuple[str, ...] | None = None
    # Whether the output is for the submitter alone, and so goes as blocks in place of lines.
    is_read_back: bool = False


class Plan(NamedTuple):
    name: str
    read: Read
    map: MapStep
    aggregates: tuple[Aggregate, ...]
    # "key", "total" or "input".
    order: str
    has_reducer: bool
    write: Write
    # The name and the kind of each parameter.
    parameters: tuple[tuple[str, str], ...] = ()
    # Whether the result is certain to be the same on every device.
    is_exact: bool = True
    # The role and the fingerprint of each of the job's own kernels that was shipped with it.
    kernels: tuple[tuple[str, str], ...] = ()

    @property
    def takes_rows(self) -> bool:
        return self.read.format == "rows"

    @property
    def shuffles_totals(self) -> bool:
        """Whether only totals cross the shuffle, under `int` keys or as a summary. Those are usually few."""
        is_built_in = bool(self.aggregates) and all(each.how != OWN for each in self.aggregates)
        is_plain = self.map.key == INT and self.order == "key" and not self.has_reducer
        return (is_built_in and is_plain) or self.map.kind == "summary"

    @property
    def is_uncombined(self) -> bool:
        """Whether every pair that the job emits is kept."""
        return not self.aggregates and self.map.kind != "summary"

    def map_only(self) -> "Plan":
        """Returns the plan of a map task that writes lines. They keep the input's order unless they are combined."""
        return self._replace(order="key" if self.aggregates else "input", has_reducer=False)

    def for_reducer(self, shuffle: str) -> "Plan":
        step = self.map if self.map.kind == "summary" else self.map._replace(kind="none")
        return self._replace(read=Read("blocks" if shuffle == "blocks" else "pairs"), map=step)


def from_json(found: list[Any]) -> Plan:
    """Takes what `json` makes of a plan."""

    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    name, read, (kind, record, key, value, *step), aggregates, order, has_reducer, write, *rest = frozen(
        found
    )
    mapping = MapStep(kind, Type(*record), Type(*key), value and Type(*value), *step)
    grouping = tuple(Aggregate(result, field, how, Type(*type)) for result, field, how, type in aggregates)
    return Plan(name, Read(*read), mapping, grouping, order, has_reducer, Write(*write), *rest)
