"""The builtins that take or give iterators. They are written as job code, so that they take generators and lambdas."""

import functools
import itertools
import operator
from collections.abc import Iterator
from typing import Any

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.compiler.checked import lists, loops, rewrites, strings, tuples
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Refusal, Value, by_kind, not_for
from hadoop_gpu.kernels.compiler.checked.known import Generator, Keywords, is_a, value_of
from hadoop_gpu.kernels.compiler.checked.objects import CANNOT_ALLOCATE, UNKNOWN_LENGTH
from hadoop_gpu.kernels.compiler.checked.rewrites import Calling
from hadoop_gpu.kernels.compiler.checked.steps import Constant, Operand
from hadoop_gpu.kernels.language import fail
from hadoop_gpu.kernels.references import GlobalList, is_record_class, job_code

_NONE, _FALSE = Constant(None), Constant(False)


@job_code
def _listed(items: Any) -> Any:
    return [item for item in items]  # noqa: C416


@rewrites.function(list)
def _list(calling: Calling, items: Operand = Constant(()), /) -> Operand:
    writer = calling.writer
    if is_a(items, Generator):
        return calling.call(_listed, items)
    return writer.new_list(writer.step(by_kind(lists.of), items))


@rewrites.function(tuple)
def _tuple(calling: Calling, items: Operand = Constant(()), /) -> Operand:
    def same(emitter: Emitter, value: Value) -> Value:
        if not tuples.is_tuple(value):
            raise Refusal(UNKNOWN_LENGTH, faults.WRONG_TYPE)
        return tuples.build(emitter, *tuples.items(emitter, value))

    if is_a(items, GlobalList):
        return Constant(value_of(items).items)
    return calling.writer.step(by_kind(same), calling.call(list, items) if is_a(items, Generator) else items)


@job_code
def _mapped(function: Any, items: Any) -> Iterator[Any]:
    for item in items:
        yield function(item)


@job_code
def _filtered(function: Any, items: Any) -> Iterator[Any]:
    for item in items:
        if item if function is None else function(item):
            yield item


@job_code
def _numbered(items: Any, start: int) -> Iterator[Any]:
    for item in items:
        yield start, item
        start += 1


@rewrites.function(iter)
def _iter(calling: Calling, items: Operand, /) -> Operand:
    return items if is_a(items, Generator) else calling.writer.step(loops.start, items)


@job_code
def _spread_over(function: Any, items: Any) -> Iterator[Any]:
    for item in items:
        yield function(*item)


@rewrites.function(map)
def _map(calling: Calling, function: Operand, items: Operand, /, *others: Operand) -> Operand:
    if others:
        return calling.call(_spread_over, function, calling.call(zip, items, *others))
    return calling.call(_mapped, function, _iter(calling, items))


@rewrites.function(filter)
def _filter(calling: Calling, function: Operand, items: Operand, /) -> Operand:
    return calling.call(_filtered, function, _iter(calling, items))


@rewrites.function(enumerate)
def _enumerate(calling: Calling, iterable: Operand, start: Operand = Constant(0)) -> Operand | None:
    if not is_a(iterable, Generator):
        return None
    return calling.call(_numbered, iterable, calling.call(operator.index, start))


@job_code
def _neighbours(items: Any) -> Iterator[Any]:
    is_first = True
    for item in items:
        if not is_first:
            yield previous, item  # type: ignore[has-type]  # noqa: F821
        previous, is_first = item, False  # noqa: F841


@rewrites.function(itertools.pairwise)
def _pairwise(calling: Calling, items: Operand, /) -> Operand:
    return calling.call(_neighbours, _iter(calling, items))


@job_code
def _pairs(items: Any) -> Iterator[Any]:
    for first in range(len(items)):
        for second in range(first + 1, len(items)):
            yield items[first], items[second]


@rewrites.function(itertools.combinations)
def _combinations(calling: Calling, iterable: Operand, r: Operand) -> Operand:
    if not (is_a(r, int) and value_of(r) == 2):
        raise calling.writer.refuse("in job code, `combinations` gives only pairs; write nested loops")
    return calling.call(_pairs, calling.call(list, iterable))


@rewrites.method("_make")
def _make(calling: Calling, _: str, holder: Operand, items: Operand, /) -> Operand | None:
    if not is_record_class(value_of(holder)):
        return None
    items = calling.call(list, items) if is_a(items, Generator) else items
    return calling.call(holder, *calling.writer.unpack(items, len(value_of(holder)._fields), faults.LENGTHS))


@job_code
def _first(items: Any, has_default: bool, default: Any) -> Any:
    for item in items:
        return item
    if not has_default:
        raise StopIteration
    return default


@rewrites.function(next)
def _next(calling: Calling, items: Operand, default: Operand | None = None, /) -> Operand:
    def iterator(emitter: Emitter, value: Value) -> Value:
        if not loops.is_iterator(value.type):
            raise not_for("next", value)
        return value

    items = items if is_a(items, Generator) else calling.writer.step(by_kind(iterator), items)
    return calling.call(_first, items, Constant(default is not None), default or _NONE)


@job_code
def _is_among(items: Any, wanted: Any) -> bool:
    for item in items:  # noqa: SIM110
        if wanted in (item,):
            return True
    return False


@by_kind
def _require_hashable(emitter: Emitter, key: Value) -> None:
    """A small set or dict is searched by comparing, which a list would pass."""
    if getattr(key.type, "python_class", None) in (list, dict):
        raise Refusal(f"{key.type} cannot be a key of a dict or be in a set", faults.WRONG_TYPE)


@by_kind
def _require_no_text(emitter: Emitter, start: Value) -> None:
    if isinstance(strings.wrapped(emitter, start).type, strings.Text):
        raise Refusal("`sum` does not add up text; use `join`")


@rewrites.function(sum)
def _sum(calling: Calling, items: Operand, /, start: Operand | None = None) -> None:
    if start is not None:
        calling.writer.step(_require_no_text, start)


@rewrites.function(operator.contains)
def _contains(calling: Calling, items: Operand, wanted: Operand) -> Operand | None:
    if is_a(items, Keywords):
        return calling.call(operator.contains, Constant(frozenset(value_of(items).items)), wanted)
    if is_a(items, frozenset):
        calling.writer.step(_require_hashable, wanted)
    return calling.call(_is_among, items, wanted) if is_a(items, Generator) else None


@job_code
def _looked_up(keys: Any, values: Any, key: Any, has_default: bool, default: Any) -> Any:
    for place, each in enumerate(keys):
        if key == each:
            return values[place]
    if not has_default:
        raise KeyError
    return default


def _look_up(calling: Calling, table: Operand, key: Operand, default: Operand | None) -> Operand:
    items = value_of(table).items
    if is_a(key, str, bytes, int) and value_of(key) in items:
        return items[value_of(key)]  # type: ignore[no-any-return,unused-ignore]
    if not items:
        raise calling.writer.refuse(CANNOT_ALLOCATE)
    calling.writer.step(_require_hashable, key)
    values = calling.writer.build_tuple(list(items.values()))
    return calling.call(
        _looked_up, Constant(tuple(items)), values, key, Constant(default is not None), default or _NONE
    )


@rewrites.function(operator.getitem)
def _get_item(calling: Calling, holder: Operand, key: Operand) -> Operand | None:
    return _look_up(calling, holder, key, None) if is_a(holder, Keywords) else None


@rewrites.method("get")
def _get(
    calling: Calling, _: str, holder: Operand, key: Operand, default: Operand = _NONE, /
) -> Operand | None:
    return _look_up(calling, holder, key, default) if is_a(holder, Keywords) else None


@rewrites.method("join", "extend")
def _with_items(calling: Calling, name: str, holder: Operand, items: Operand, /) -> Operand | None:
    if not is_a(items, Generator):
        return None
    if name == "extend":
        calling.writer.step(functools.partial(lists.required, name), holder)
        return calling.call(_extend, holder, items)
    return calling.call(calling.writer.attribute(holder, name, True), calling.call(list, items))


@job_code
def _extend(whole: Any, items: Any) -> None:
    for item in items:
        whole.append(item)


@job_code
def _sort(items: Any, key: Any, reverse: Any) -> None:
    """An insertion sort, as lists are short. It is stable, and so gives Python's order wherever there is one."""
    ranks = items if key is None else [key(item) for item in items]
    for end in range(len(items)):
        item, rank, at = items[end], ranks[end], end
        if (rank,) != (rank,):
            fail(faults.NAN_IDENTITY)
        while at and (ranks[at - 1] < rank if reverse else rank < ranks[at - 1]):
            items[at] = items[at - 1]
            if key is not None:
                ranks[at] = ranks[at - 1]
            at -= 1
        items[at] = item
        if key is not None:
            ranks[at] = rank


@job_code
def _sort_inside_try(items: Any, key: Any, reverse: Any) -> None:
    """The order in which a failed sort leaves the list depends on Python's own method."""
    try:
        _sort(items, key, reverse)
    except Exception:
        fail(faults.IN_TRY)


@rewrites.method("sort")
def _sort_in_place(
    calling: Calling, name: str, items: Operand, /, *, key: Operand = _NONE, reverse: Operand = _FALSE
) -> Operand:
    calling.writer.step(functools.partial(lists.required, name), items)
    return calling.call(_sort_inside_try if calling.writer.handler else _sort, items, key, reverse)


@rewrites.function(sorted)
def _sorted(
    calling: Calling, items: Operand, /, *, key: Operand = _NONE, reverse: Operand = _FALSE
) -> Operand:
    calling.call(_sort, whole := calling.call(list, items), key, reverse)
    return whole


@job_code
def _best(items: Any, key: Any, is_least: bool, has_default: bool, default: Any) -> Any:
    is_first = True
    for item in items:
        rank = item if key is None else key(item)
        if is_first or (rank < best_rank if is_least else rank > best_rank):  # type: ignore[has-type]  # noqa: F821
            best, best_rank, is_first = item, rank, False  # noqa: F841
    if is_first:
        if has_default:
            return default
        fail(faults.EMPTY)
    return best


def _extreme(
    is_least: bool,
    calling: Calling,
    *given: Operand,
    key: Operand | None = None,
    default: Operand | None = None,
) -> Operand | None:
    if not given or (given[1:] and (key is None or default is not None)):
        return None
    items = calling.writer.build_tuple(list(given)) if given[1:] else given[0]
    return calling.call(
        _best, items, key or _NONE, Constant(is_least), Constant(default is not None), default or _NONE
    )


rewrites.function(min)(functools.partial(_extreme, True))
rewrites.function(max)(functools.partial(_extreme, False))


@job_code
def _getter_of(index: Any) -> Any:
    return lambda items: items[index]


@rewrites.function(operator.itemgetter)
def _item_getter(calling: Calling, index: Operand, /) -> Operand:
    return calling.call(_getter_of, index)
