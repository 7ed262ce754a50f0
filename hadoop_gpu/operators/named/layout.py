"""Works out which plain aggregates a job's `combine` needs, and the columns of its output.

`median`, `nunique`, and the extremes of what does not fit one word need a group's distinct values in order. Each
value is therefore counted under a longer key, made of its group's key, its field's number and itself. Those keys sort
behind their group's own, and are shuffled and spilled like any others.
"""

import functools
from typing import NamedTuple

from hadoop_gpu.columns.schema import storage_of
from hadoop_gpu.columns.types import FLOAT, INT, Type
from hadoop_gpu.errors import Error
from hadoop_gpu.kernels import datatypes
from hadoop_gpu.kernels.datatypes import BIGINT, BOOLEAN, DOUBLE, MOST_DIGITS, VOID, Field, Fields
from hadoop_gpu.operators.aggregates import EXACT_SUM, OWN, Aggregate

HOWS = ("size", "count", "sum", "mean", "min", "max", "var", "std", "median", "nunique")
SUMMING = ("sum", "mean", "var", "std")
# The columns that are made of a field, for a plain aggregate to take.
VALUES, ONES, HALVES, FLOATS, SQUARES = "values", "ones", "halves", "floats", "squares"


class Combined(NamedTuple):
    """The output's column `name`. For "size" the field is ""."""

    name: str
    field: str
    how: str


class Order(NamedTuple):
    field: str
    is_descending: bool = False
    # Whether only a float's sign counts, which tells the two zeros apart.
    is_of_sign: bool = False

    def __str__(self) -> str:
        return "-" * self.is_descending + datatypes.label_of(self.field)


class Grouping(NamedTuple):
    key: tuple[str, ...] = ()
    combined: tuple[Combined, ...] = ()
    # The order of each key's rows, and how many of all the rows are kept.
    sort: tuple[Order, ...] = ()
    limit: int | None = None


class Layout(NamedTuple):
    fields: Fields
    key: Fields
    combined: tuple[Combined, ...]
    aggregates: tuple[Aggregate, ...]
    # The fields whose values are counted under longer keys.
    ranked: tuple[str, ...]
    output: Fields
    sort: tuple[Order, ...] = ()
    limit: int | None = None

    @property
    def order(self) -> tuple[Order, ...]:
        """The fields of a packed key."""
        return *(Order(each.name) for each in self.key), *self.sort

    @property
    def is_open(self) -> bool:
        """Whether nothing follows the key's fields in a packed key."""
        return not self.ranked and not self.sort

    @property
    def key_types(self) -> tuple[str, ...]:
        return tuple(field.type for field in self.key)

    def type_of(self, field: str) -> str:
        return dict(self.fields).get(field, VOID)

    @property
    def kept(self) -> dict[str, Type]:
        """The columns that go with the key, when rows are not combined."""
        return {column_name(VALUES, field.name): storage_of(field.type) for field in self.fields}


def column_name(form: str, field: str) -> str:
    return f"{form} {field}"


def parts_of(combined: Combined, type: str) -> list[Aggregate]:
    """Returns the plain aggregates from which the result is made."""

    def plain(how: str, form: str, stored: Type = INT) -> Aggregate:
        taken = column_name(form, combined.field)
        return Aggregate(column_name(combined.name if how == OWN else how, taken), taken, how, stored)

    how, count = combined.how, plain("sum", ONES)
    if how in ("sum", "mean"):
        is_long = datatypes.words_of(type) == 2
        total = plain("sum", HALVES, Type(INT.name, 2)) if is_long else plain("sum", VALUES, storage_of(type))
        return [total, count] if how == "mean" else [total]
    if how in ("var", "std"):
        return [plain(EXACT_SUM, FLOATS, FLOAT), plain(EXACT_SUM, SQUARES, FLOAT), count]
    return (
        [count]
        if how in ("size", "count") or is_ranked(how, type)
        else [plain(how, VALUES, storage_of(type))]
    )


def is_ranked(how: str, type: str) -> bool:
    return how in ("median", "nunique") or (how in ("min", "max") and datatypes.words_of(type) == 2)


@functools.lru_cache(maxsize=64)
def layout_of(job_name: str, fields: Fields, grouping: Grouping) -> Layout:
    types = dict(fields)
    key = tuple(Field(name, types[name]) for name in grouping.key)
    for field in key:
        if datatypes.item_of(field.type):
            raise Error(
                f"{job_name}: the key {field.name} is a list; emit a row for each of its items instead"
            )
    if not grouping.combined:
        return Layout(fields, key, (), (), (), fields, grouping.sort, grouping.limit)
    typed = [(each, types.get(each.field, VOID)) for each in grouping.combined]
    results = [Field(each.name, _result_type(job_name, each, type)) for each, type in typed]
    aggregates = dict.fromkeys(part for each, type in typed for part in parts_of(each, type))
    ranked = dict.fromkeys(each.field for each, type in typed if is_ranked(each.how, type))
    return Layout(fields, key, grouping.combined, tuple(aggregates), tuple(ranked), (*key, *results))


def _result_type(job_name: str, combined: Combined, type: str) -> str:
    how, is_decimal = combined.how, datatypes.is_decimal(type)
    is_number = is_decimal or type in (BOOLEAN, BIGINT, DOUBLE, VOID)
    if how in ("size", "count") or (how == "nunique" and not datatypes.item_of(type)):
        return BIGINT
    if how in ("min", "max") and not datatypes.item_of(type):
        return type
    if how == OWN and is_number and not is_decimal:
        return BIGINT if type == BOOLEAN else type
    if is_decimal and how in ("sum", "median"):
        scale = datatypes.digits_of(type)[1] + (how == "median")
        if scale <= MOST_DIGITS:
            return datatypes.decimal(MOST_DIGITS, scale)
    elif is_number and how != OWN:
        return BIGINT if how == "sum" and type != DOUBLE else DOUBLE
    what = "a function in `combine` takes int or float values" if how == OWN else f"there is no {how} of that"
    hint = "; if it is a column of numbers, `hadoop-gpu schema` shows how it was read" * (
        type == datatypes.STRING
    )
    raise Error(f"{job_name}: the field {combined.field} is of type {type}, and {what}{hint}")
