"""Turns sorted batches, which may end anywhere, into groups that each have all the rows of their key."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from hadoop_gpu.columns import compound_keys, strings
from hadoop_gpu.columns.batch import KEY, Batch, concatenate
from hadoop_gpu.columns.block import moved
from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.operators import sorting
from hadoop_gpu.operators.groups import Groups
from hadoop_gpu.operators.named import finishing
from hadoop_gpu.operators.named.layout import Layout
from hadoop_gpu.operators.runs import weight_of


class Stretch(NamedTuple):
    """Its first and its last group may go on in its neighbours."""

    groups: Groups
    first_key: bytes | int
    last_key: bytes | int


def stretch_of(layout: Layout, batch: Batch) -> Stretch:
    keys = batch[KEY] if layout.is_open else compound_keys.split(batch[KEY], layout.key_types)[0]
    groups = Groups.starting_at(sorting.first_of_each_key(keys), finishing.finish(layout, batch))
    return Stretch(groups, keys.item(0), keys.item(len(keys) - 1))


class _Unfinished:
    """The rows of one key so far. Past `most` they go to the device that `spill` gives."""

    def __init__(self, key: bytes | int, most: int, spill: Callable[[], Device]) -> None:
        self.key, self._room, self._spill = key, most, spill
        self._parts: list[Batch] = []

    def add(self, rows: Batch) -> None:
        rows = Batch({name: column.changed(_copied) for name, column in rows.columns.items()})
        self._parts.append(rows := rows.changed(strings.compact))
        self._room -= weight_of(rows)
        if self._room < 0:
            self._parts = [moved(part, self._spill()) for part in self._parts]

    def group(self) -> Groups:
        return Groups.single(concatenate(self._parts))


def _copied(array: Array) -> Array:
    """A part of an array would keep the whole alive."""
    array.device.copy(copy := array.device.empty(array.shape, array.dtype), array)
    return copy


def whole_groups(
    stretches: Iterable[tuple[int, Stretch]], most: int, spill: Callable[[], Device]
) -> Iterator[tuple[int, Groups]]:
    """Each comes and goes after the number of its part."""
    unfinished: dict[int, _Unfinished] = {}
    for number, (groups, first_key, last_key) in stretches:
        start, last = 0, len(groups) - 1
        if (earlier := unfinished.get(number)) and earlier.key == first_key:
            earlier.add(groups.rows_of(0, 1))
            start = 1
        if start > last:
            continue
        if earlier:
            yield number, earlier.group()
        if start < last:
            yield number, Groups(groups.bounds.part(start, last), groups.rows)
        unfinished[number] = _Unfinished(last_key, most, spill)
        unfinished[number].add(groups.rows_of(last, last + 1))
    for number, each in unfinished.items():
        yield number, each.group()
