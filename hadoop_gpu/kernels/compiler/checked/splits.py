"""The methods that cut text into parts, and the one that joins parts."""

import functools
from collections.abc import Callable
from typing import Any

from numba.core import cgutils

from hadoop_gpu.kernels import faults, splitting, unicode
from hadoop_gpu.kernels.compiler.checked import integers, lists, loops, operators, strings, tuples
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Operation, Refusal, Value
from hadoop_gpu.kernels.compiler.checked.kinds import I1, I64, is_text
from hadoop_gpu.kernels.compiler.checked.objects import is_none
from hadoop_gpu.kernels.compiler.checked.strings import Text

_NO_LIMIT = 2**62


class Parts(lists.Readable):
    """What `split` returns. Its parts are found when they are asked for, and take no room.

    Its words are the text's, the separator's, how many cuts it may make and how many parts it has at most. The last two
    are the address of the cells in which indexing keeps its place, and the number by which those know this value.
    """

    words, words_if_empty, has_cells = 8, (0, 0, 0, unicode.SPACES, -1, 0, 0, 0), True

    def __init__(self, of: Text) -> None:
        self.of = of
        super().__init__(f"the parts of {of}")

    def new(self, emitter: Emitter, *words: Any) -> Value:
        builder = emitter.builder
        cells = cgutils.alloca_once(builder, I64, splitting.CELLS)
        with builder.goto_entry_block():
            builder.store(I64(0), cells)
        builder.store(serial := builder.add(builder.load(cells), I64(1)), cells)
        for place in range(1, splitting.CELLS):
            builder.store(I64(0), builder.gep(cells, [I64(place)]))
        return self.make(emitter, *words, builder.ptrtoint(cells, I64), serial)

    def walk(self, emitter: Emitter, value: Value, index: Any) -> tuple[Any, Callable[[], Value]]:
        words = emitter.parts(value.llvm)
        reached, start, end = emitter.kernel(splitting.walk_parts, *words, I64(self.of.is_str), index)

        def found() -> Value:
            emitter.require(emitter.builder.icmp_signed("<=", start, words[1]), faults.INDEX)
            return self.of.result(emitter, words[0], start, end)

        return reached, found

    def step(self, emitter: Emitter, value: Value, at: Any, count: Any) -> tuple[Value, Any, Any]:
        builder, (address, size, mark, mark_size, most, limit, _, _) = (
            emitter.builder,
            emitter.parts(value.llvm),
        )
        may_cut = builder.zext(
            builder.or_(builder.icmp_signed("<", most, I64(0)), builder.icmp_signed("<", count, most)), I64
        )
        start, end, onward = emitter.kernel(
            splitting.next_part, address, size, mark, mark_size, at, may_cut, I64(self.of.is_str)
        )
        is_within = builder.or_(
            builder.icmp_signed("==", limit, I64(_NO_LIMIT)), builder.icmp_signed("<", count, limit)
        )
        is_there = builder.and_(is_within, builder.icmp_signed("<=", start, size))
        return self.of.result(emitter, address, start, end), is_there, onward

    def sliced(self, emitter: Emitter, value: Value, part: Value) -> Value:
        if part.type.has_step:
            return lists.sliced(emitter, value, part)
        builder, (address, size, *mark, most, _, _, _) = emitter.builder, emitter.parts(value.llvm)
        first, count, _ = lists.bounds(emitter, part, self.unary(emitter, len, value).llvm)
        _, start, _ = emitter.kernel(
            splitting.walk_parts, *emitter.parts(value.llvm), I64(self.of.is_str), first
        )
        start = builder.select(builder.icmp_signed("<=", start, size), start, size)
        rest = builder.add(address, start), builder.sub(size, start)
        return self.new(emitter, *rest, *mark, builder.sub(most, first), count)


def separator(emitter: Emitter, value: Value, what: str, given: Value | None) -> list[Any]:
    is_given = given is not None and not is_none(given)
    return value.type.operand(emitter, what, given) if is_given else [I64(0), I64(unicode.SPACES)]  # type: ignore[no-any-return,unused-ignore]


def _mark(emitter: Emitter, value: Value, what: str, given: Value | None) -> list[Any]:
    mark = separator(emitter, value, what, given)
    emitter.forbid(emitter.builder.icmp_signed("==", mark[1], I64(0)), faults.EMPTY_SEPARATOR)
    return mark


def _most(emitter: Emitter, maxsplit: Value | None) -> Any:
    """A slice of the parts subtracts from it, which must not wrap."""
    most = integers.index(emitter, maxsplit).llvm if maxsplit else I64(-1)
    return emitter.builder.select(emitter.builder.icmp_signed("<", most, I64(0)), I64(-1), most)


def _split(
    emitter: Emitter, value: Value, /, sep: Value | None = None, maxsplit: Value | None = None
) -> Value:
    if sep and is_text(sep.type):  # A buffer may change before the parts are read.
        sep = strings.as_bytes(emitter, sep)
    words = *emitter.parts(value.llvm), *_mark(emitter, value, "`split`", sep), _most(emitter, maxsplit)
    return Parts(value.type).new(emitter, *words, I64(_NO_LIMIT))


def _collected(emitter: Emitter, value: Value, first: Any, find: Callable[[Any, Any], list[Any]]) -> Value:
    """`find(place, count)` gives a part's start and end, and the next place. A start below zero ends the list."""
    builder, kind, address = emitter.builder, value.type, emitter.parts(value.llvm)[0]
    whole, place = (
        lists.new(emitter, kind if kind.is_str else strings.ARRAY),
        cgutils.alloca_once_value(builder, first),
    )
    with cgutils.for_range(builder, I64(_NO_LIMIT)) as loop:
        start, end, onward = find(builder.load(place), loop.index)
        with builder.if_then(builder.icmp_signed("<", start, I64(0))):
            loop.do_break()
        whole.type.call_append(emitter, whole, kind.result(emitter, address, start, end))
        builder.store(onward, place)
    return whole


def _rsplit(
    emitter: Emitter, value: Value, /, sep: Value | None = None, maxsplit: Value | None = None
) -> Value:
    (address, size), mark, most = (
        emitter.parts(value.llvm),
        _mark(emitter, value, "`rsplit`", sep),
        _most(emitter, maxsplit),
    )

    def find(end: Any, count: Any) -> list[Any]:
        may_cut = emitter.builder.zext(emitter.builder.icmp_signed("!=", count, most), I64)
        return emitter.kernel(splitting.previous_part, address, end, *mark, may_cut, I64(value.type.is_str))

    whole = _collected(emitter, value, size, find)
    whole.type.call_reverse(emitter, whole)
    return whole


def _splitlines(emitter: Emitter, value: Value, /, keepends: Value | None = None) -> Value:
    if keepends and keepends.kind not in (bool, int):  # Versions of Python differ on the others.
        raise Refusal("`splitlines` takes True or False", faults.WRONG_TYPE)
    keeps = emitter.builder.zext(operators.truth(emitter, keepends).llvm if keepends else I1(0), I64)
    words = *emitter.parts(value.llvm), keeps, I64(value.type.is_str)
    return _collected(emitter, value, I64(0), lambda at, _: emitter.kernel(splitting.next_line, *words, at))


def _partition(is_last: bool, emitter: Emitter, value: Value, sep: Value, /) -> Value:
    builder, (address, size) = emitter.builder, emitter.parts(value.llvm)
    value.type.operand(emitter, "`partition`", sep)
    mark = _mark(emitter, value, "`partition`", sep)
    (found,) = emitter.kernel(
        unicode.search_back if is_last else unicode.search, address, I64(0), size, *mark
    )
    is_found, otherwise = builder.icmp_signed(">=", found, I64(0)), I64(0) if is_last else size
    start, end = (builder.select(is_found, each, otherwise) for each in (found, builder.add(found, mark[1])))
    bounds = (I64(0), start), (start, end), (end, size)
    return tuples.build(emitter, *(value.type.result(emitter, address, *each) for each in bounds))


def join(emitter: Emitter, value: Value, items: Value, /) -> Value:
    builder, kind = emitter.builder, value.type

    def piece(item: Value) -> Value:
        return emitter.each(
            lambda emitter, one: kind.make(emitter, *kind.operand(emitter, "`join`", one)), item
        )

    if tuples.is_tuple(items) and len(items.type) > 1:
        pieces = [each for item in tuples.items(emitter, items) for each in (value, piece(item))]
        return strings.concatenated(emitter, kind, pieces[1:])
    address, size = emitter.parts(value.llvm)
    whole = cgutils.alloca_once_value(builder, emitter.pack(address, I64(0)))
    between = cgutils.alloca_once_value(builder, I64(0))

    def add(item: Value) -> None:
        pieces = (
            Value(kind, builder.load(whole)),
            kind.make(emitter, address, builder.load(between)),
            piece(item),
        )
        builder.store(strings.wrapped(emitter, strings.concatenated(emitter, kind, pieces)).llvm, whole)
        builder.store(size, between)

    if loops.item_type(emitter, items) is not None:
        loops.for_each(emitter, items, add)
    address, size = emitter.parts(builder.load(whole))
    return kind.result(emitter, address, I64(0), size)  # type: ignore[no-any-return,unused-ignore]


METHODS: dict[str, Operation] = {
    "split": _split,
    "rsplit": _rsplit,
    "splitlines": _splitlines,
    "partition": functools.partial(_partition, False),
    "rpartition": functools.partial(_partition, True),
    "join": join,
}
