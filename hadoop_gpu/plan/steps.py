"""The plan of a job: what is read, how it is mapped, grouped and reduced, and what is written. It travels as JSON."""

from typing import TYPE_CHECKING, Any, NamedTuple

from hadoop_gpu.columns.batch import KEY, VALUE
from hadoop_gpu.columns.types import BYTES, FLOAT, INT, Type
from hadoop_gpu.errors import Error
from hadoop_gpu.kernels.datatypes import BIGINT, BINARY, DOUBLE, Field, Fields
from hadoop_gpu.operators.aggregates import OWN, Aggregate
from hadoop_gpu.operators.mapper import MapStep, Wiring
from hadoop_gpu.operators.named.layout import Combined, Grouping, Layout, Order, layout_of
from hadoop_gpu.operators.partitioning import Deciding
from hadoop_gpu.settings import Settings

if TYPE_CHECKING:
    from hadoop_gpu.formats.typed.description import TableSpec
    from hadoop_gpu.formats.typed.writing import Output
    from hadoop_gpu.scripts.description import Script

_OF_PAIRS = {INT: BIGINT, FLOAT: DOUBLE, BYTES: BINARY}


class Read(NamedTuple):
    # "lines", "rows" or "table". A reducer reads "blocks", or "pairs", which are the lines of a text shuffle.
    format: str
    rounds_integers: bool = False
    has_ids: bool = False
    # Whether `Rows` come from JSON lines, which need more kernels.
    is_json: bool = False
    # For a table: the schema that the job declares, and what the submitter has found.
    schema: str = ""
    table: "TableSpec | None" = None
    # For Hadoop: the names by which the user knows files that were copied, and for a join the paths of this side's.
    originals: tuple[tuple[str, str], ...] = ()
    paths: tuple[str, ...] = ()


class Write(NamedTuple):
    # Whether a key may hold TABs.
    allows_tabs: bool = False
    # For a total order: the first key of each reducer after the first, in hexadecimal.
    cuts: tuple[str, ...] | None = None
    # Whether the output is for the submitter alone, and so goes as blocks in place of lines.
    is_read_back: bool = False
    # For named fields.
    output: "Output | None" = None
    # The columns that the last step gives, if steps follow the shuffle.
    fields: Fields | None = None
    # If only the first rows of this order are worth passing on.
    best: Grouping | None = None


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
    # For a job of named fields: its `key` and `combine`.
    grouping: Grouping | None = None
    # For a job that is made of Streaming scripts. Its map step is "none" if the mapper runs as it is.
    script: "Script | None" = None

    @property
    def layout(self) -> Layout:
        assert self.grouping is not None and self.map.fields is not None
        return layout_of(self.name, self.map.fields, self.grouping)

    @property
    def rows(self) -> Fields:
        """The columns that it gives a later step."""
        if self.grouping is not None:
            return self.layout.output
        if self.has_reducer or (self.map.value and self.map.value.length is not None):
            raise Error(
                f"no step can follow {self.name}, whose values are lists or come from a reducer in Python"
            )
        types = {KEY: self.map.key, VALUE: self.map.value}
        return tuple(Field(name, _OF_PAIRS[type]) for name, type in types.items() if type)

    @property
    def output(self) -> Fields | None:
        """The columns that its stage gives, or None for pairs."""
        return (
            self.layout.output
            if self.write.fields is None and self.grouping is not None
            else self.write.fields
        )

    @property
    def has_one_reducer(self) -> bool:
        named = self.grouping
        return named is not None and (named.limit is not None or (not named.key and self.order == "key"))

    @property
    def takes_table(self) -> bool:
        return self.read.format == "table"

    @property
    def takes_columns(self) -> bool:
        """Whether its input is a table, of either kind."""
        return self.takes_rows or self.takes_table

    @property
    def is_typed(self) -> bool:
        """Whether the submitter must find the types of its columns or its fields."""
        return self.takes_table or self.grouping is not None

    @property
    def deciding_types(self) -> Deciding:
        """The types of the first fields of each key, if they alone decide its reducer; or a script's own rule."""
        if self.script:
            from hadoop_gpu.scripts.keys import Sharing

            return Sharing(self.script)
        is_whole = (
            self.grouping is None or self.layout.is_open or (self.order == "total" and not self.grouping.key)
        )
        return None if is_whole else self.layout.key_types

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
        is_cut = self.grouping and (self.grouping.combined or self.grouping.limit is not None)
        return not (self.aggregates or is_cut) and self.map.kind != "summary"

    def map_only(self) -> "Plan":
        """Returns the plan of a map task that writes lines. They keep the input's order unless they are combined."""
        return self._replace(order="key" if self.aggregates else "input", has_reducer=False)

    def for_reducer(self, shuffle: str) -> "Plan":
        step = self.map if self.map.kind == "summary" else self.map._replace(kind="none")
        return self._replace(read=Read("blocks" if shuffle == "blocks" else "pairs"), map=step)


def with_output(plan: Plan, settings: Settings) -> Plan:
    """Completes a plan whose stage writes files."""
    if plan.output is None:
        return plan
    from hadoop_gpu.formats.typed.writing import Output

    by = tuple(filter(None, map(str.strip, settings.partition_by.split(","))))
    output = Output(settings.format or "csv", settings.compress, by)
    if plan.output:  # Or else they are yet to be learnt.
        output = output.for_fields(plan.name, plan.output)
    return plan._replace(write=plan.write._replace(output=output))


def from_json(found: list[Any]) -> Plan:
    """Takes what `json` makes of a plan."""

    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    name, read, (kind, record, key, value, *step), aggregates, order, has_reducer, write, *rest = frozen(
        found
    )
    mapping = MapStep(kind, Type(*record), Type(*key), value and Type(*value), *step)
    grouping = tuple(Aggregate(result, field, how, Type(*type)) for result, field, how, type in aggregates)
    columns, fields = (own and tuple(map(Field._make, own)) for own in (mapping.columns, mapping.fields))
    mapping = mapping._replace(
        columns=columns, fields=fields, wiring=mapping.wiring and Wiring(*mapping.wiring)
    )
    plan = Plan(name, Read(*read), mapping, grouping, order, has_reducer, Write(*write), *rest)
    if plan.read.table:
        from hadoop_gpu.formats.typed import description

        plan = plan._replace(read=plan.read._replace(table=description.from_json(plan.read.table)))
    if plan.script:
        from hadoop_gpu.scripts.description import script_of

        plan = plan._replace(script=script_of(plan.script))
    output, own, best = plan.write.output, plan.write.fields, plan.write.best
    if output:
        from hadoop_gpu.formats.typed.writing import Output

        output = Output(*output)
    write = plan.write._replace(
        output=output, fields=own and tuple(map(Field._make, own)), best=_grouping(best)
    )
    return plan._replace(grouping=_grouping(plan.grouping), write=write)


def _grouping(found: Any) -> Grouping | None:
    if found is None:
        return None
    key, combined, sort, limit = found
    return Grouping(key, tuple(map(Combined._make, combined)), tuple(map(Order._make, sort)), limit)
