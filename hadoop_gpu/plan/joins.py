"""Works out a join's columns and the types of its keys, and makes the steps of either way to run it."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

from hadoop_gpu.columns.schema import storage_of
from hadoop_gpu.devices import building
from hadoop_gpu.errors import Error
from hadoop_gpu.formats.typed.description import INFERRED, UNSEEN
from hadoop_gpu.formats.typed.inference import Inferred
from hadoop_gpu.kernels import datatypes
from hadoop_gpu.kernels.datatypes import (
    BIGINT,
    BINARY,
    BOOLEAN,
    DOUBLE,
    MEMBER,
    STRING,
    STRUCT,
    VOID,
    Field,
    Fields,
    folded,
)
from hadoop_gpu.operators.held import HeldTable
from hadoop_gpu.operators.joining import SIDE, TABLE, BroadcastJoin
from hadoop_gpu.operators.mapper import MapContext
from hadoop_gpu.operators.named.layout import Grouping, Order
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.plan.plain_steps import plain_step, projection, shuffling

LEFT, RIGHT = range(2)
_SIDE_NAMES = ("the left side of the join", "the right side of the join")


class Join(NamedTuple):
    columns: list[Inferred]
    # For each of those, its side and its name there.
    origins: dict[str, tuple[int, str]]
    # Each side's columns of the key, and the key as it is compared.
    keys: tuple[Fields, Fields]
    common: Fields
    keeps_unmatched: bool

    def needs_of(self, side: int, output: Fields) -> Fields:
        own = {Field(self.origins[name][1], type) for name, type in output if self.origins[name][0] == side}
        return (*dict.fromkeys(self.keys[side]), *sorted(own - {*self.keys[side]}))

    def keyed(self, side: int, output: Fields) -> BoundJob:
        """Gives a side's rows the key to compare, and their names in the output."""
        picks: dict[Field, str | int | None] = dict(
            zip(self.common, (each.name for each in self.keys[side]), strict=True)
        )
        picks |= {field: self.origins[field.name][1] for field in self._of(side, output)}
        return projection(self.needs_of(side, output), picks)

    def broadcasting(self, table: HeldTable, side: int, output: Fields) -> BoundJob:
        """The table has that side's rows. It takes those of the other, as `keyed` gives them."""
        return plain_step(
            "the join", "broadcast", (*self.common, *self._of(1 - side, output)), {each: each.name for each in output},
            {TABLE: table}, key_columns=self.key_names, of_right=tuple(each.name for each in self._of(side, output)),
            keeps_unmatched=self.keeps_unmatched,
        )  # fmt: skip

    def shuffled(self, output: Fields) -> tuple[BoundJob, BoundJob, BoundJob]:
        """Returns the last step of each side, and the one that joins them. The sides share columns in the shuffle."""
        slots: list[dict[Field, str]] = []
        sources: dict[str, str] = {}
        for side in (LEFT, RIGHT):
            own, used = (
                dict(zip(self.common, (each.name for each in self.keys[side]), strict=True)),
                Counter[str](),
            )
            of_key = {Field(source, slot.type): slot for slot, source in own.items()}
            for name, type in self._of(side, output):
                source, stored = self.origins[name][1], as_stored(type)
                if not (slot := of_key.get(Field(source, type))):
                    used[stored] += 1
                    slot = Field(f"{stored} {used[stored]}", stored)
                own[slot], sources[name] = source, slot.name
            slots.append(own)
        columns = (*dict.fromkeys([*slots[LEFT], *slots[RIGHT]]), Field(SIDE, BIGINT))
        grouping = Grouping(self.key_names, sort=(Order(SIDE),))
        left, right = (
            shuffling(
                projection(
                    self.needs_of(side, output),
                    {each: slots[side].get(each) for each in columns[:-1]} | {columns[-1]: int(side == LEFT)},
                    "the join",
                ),
                grouping,
            )
            for side in (LEFT, RIGHT)
        )
        joining = plain_step(
            "the join", "join", columns, {each: sources[each.name] for each in output}, key_columns=self.key_names,
            of_right=tuple(each.name for each in self._of(RIGHT, output)), keeps_unmatched=self.keeps_unmatched,
        )  # fmt: skip
        return left, right, joining

    @property
    def key_names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.common)

    def _of(self, side: int, output: Fields) -> Fields:
        return tuple(each for each in output if self.origins[each.name][0] == side)


def as_stored(type: str) -> str:
    """Returns the plainest type whose values are stored alike."""
    if datatypes.is_viewed(type) or type == DOUBLE:
        return DOUBLE if type == DOUBLE else BINARY
    return datatypes.decimal(datatypes.MOST_DIGITS, 0) if storage_of(type).words == 2 else BIGINT


def column_named(name: str, columns: Sequence[Inferred], holder: str) -> Inferred:
    """For a key or an order."""
    if not columns:
        raise Error(
            f'{holder} has no rows or header to give its columns; declare them with the setting "hadoop_gpu.schema"'
        )
    try:
        found = columns[datatypes.place_of(name, [each.column.label for each in columns], holder)]
    except LookupError as error:
        raise Error(str(error)) from None
    if found.problem:
        raise Error(found.problem)
    if found.column.type == STRUCT or datatypes.item_of(found.column.type):
        raise Error(
            f"the column {found.column.label} of {holder} is a list or a struct, which cannot be compared"
        )
    return found


def plan_join(
    left: Sequence[Inferred], right: Sequence[Inferred], by: Mapping[str, str], how: str, suffix: str
) -> Join:
    pairs = [
        _typed(column_named(one, left, _SIDE_NAMES[LEFT]), column_named(other, right, _SIDE_NAMES[RIGHT]))
        for one, other in by.items()
    ]
    keys = tuple(one for one, _ in pairs), tuple(other for _, other in pairs)
    common = tuple(Field(f"{MEMBER}key {number}", _compared_as(*pair)) for number, pair in enumerate(pairs))
    repeated = {other.name for one, other in pairs if folded(one.name) == folded(other.name)}
    others = [each for each in right if each.column.name not in repeated]
    taken, known = ({folded(each.column.label) for each in own} for own in (left, [*left, *others]))
    # A struct is renamed whole, also if only a member's full name is taken.
    clashing = {
        each.column.name.partition(MEMBER)[0] for each in others if folded(each.column.label) in taken
    }
    for name in sorted(name for name in clashing if folded(name + suffix) in known):
        raise Error(
            f"both sides of the join have a column {name!r}, and {name + suffix!r} is taken; pass another suffix="
        )
    columns, origins = list[Inferred](), dict[str, tuple[int, str]]()
    for side, own in enumerate((left, others)):
        for each in own:
            outer, mark, inner = each.column.name.partition(MEMBER)
            clashes = side == RIGHT and outer in clashing
            column = each.column._replace(name=outer + suffix * clashes + mark + inner)
            if column.origin == UNSEEN and (type := dict(keys[side]).get(each.column.name)):
                column = column._replace(type=type, origin=INFERRED)
            columns.append(each._replace(column=column))
            origins[column.name] = side, each.column.name
    building.order_early(
        functools.partial(BroadcastJoin.kernels, cast(MapContext, None))
    )  # It needs no context.
    return Join(columns, origins, keys, common, how == "left")


def _typed(one: Inferred, other: Inferred) -> tuple[Field, Field]:
    """A column that has shown only nulls takes the other's type."""
    seen = [
        each.column.type for each in (one, other) if each.column.origin != UNSEEN and each.column.type != VOID
    ]
    first, second = (
        Field(each.name, (*seen, STRING)[0] if each.origin == UNSEEN else each.type)
        for each in (one.column, other.column)
    )
    return first, second


def _compared_as(one: Field, other: Field) -> str:
    types = {one.type, other.type} - {VOID}
    if len(types) < 2:
        return (*types, BIGINT)[0]
    if types <= {BOOLEAN, BIGINT, DOUBLE}:
        return BIGINT
    if types == {STRING, BINARY}:
        return BINARY
    are_exact = all(each == BIGINT or datatypes.is_decimal(each) for each in types)
    if are_exact and len({datatypes.digits_of(each)[1] for each in types}) == 1:
        return max(types, key=datatypes.words_of)
    raise Error(
        f"the join cannot compare {one.label}, of type {one.type}, with {other.label}, of type {other.type}. "
        'Give both one type, with a job or with settings={"hadoop_gpu.schema": "NAME TYPE"}'
    )
