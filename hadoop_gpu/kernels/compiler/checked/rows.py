"""A table's row and its lists as job code reads them, and the named fields that it emits."""

from collections.abc import Callable
from typing import Any

from numba import types

from hadoop_gpu.kernels import datatypes, dates, faults, packed
from hadoop_gpu.kernels.compiler.checked import decimals, floats, integers, lists, moments, strings
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Refusal, Value, number
from hadoop_gpu.kernels.compiler.checked.kinds import F64, FLOATS, I8, I64, INTEGERS, STORAGE, spell
from hadoop_gpu.kernels.compiler.checked.objects import Object, is_none, is_object
from hadoop_gpu.kernels.datatypes import BIGINT, BOOLEAN, DOUBLE, MEMBER, Field, Fields


def load(emitter: Emitter, type: str, words: list[Any]) -> Value:
    """Makes a value of its words in a table. It may be given more than it has."""
    builder, first = emitter.builder, words[0]
    if datatypes.is_decimal(type):
        high = words[1] if datatypes.words_of(type) == 2 else builder.ashr(first, I64(63))
        return decimals.Decimal(*datatypes.digits_of(type)).make(emitter, first, high)
    if type in moments.OF_TABLES:
        return moments.OF_TABLES[type].make(
            emitter, builder.mul(first, I64(dates.DAY if type == datatypes.DATE else 1))
        )
    if item := datatypes.item_of(type):
        return List(item).make(emitter, *words)
    if datatypes.is_viewed(type):
        return (strings.STR if type == datatypes.STRING else strings.BYTES).result(
            emitter, first, I64(0), words[1]
        )
    if type == BOOLEAN:
        return number(bool, builder.icmp_signed("!=", first, I64(0)))
    return number(float, builder.bitcast(first, F64)) if type == DOUBLE else number(int, first)


def word_at(emitter: Emitter, address: Any, index: Any, kind: Any = I64) -> Any:
    builder = emitter.builder
    return builder.load(builder.gep(builder.inttoptr(address, kind.as_pointer()), [index]))


def cell(emitter: Emitter, directory: Any, place: int, index: Any, type: str) -> Value:
    builder, count = emitter.builder, datatypes.words_of(type)
    cells, first = word_at(emitter, directory, I64(2 * place)), builder.mul(index, I64(count))
    return load(emitter, type, [word_at(emitter, cells, builder.add(first, I64(at))) for at in range(count)])


def has_value(emitter: Emitter, directory: Any, place: int, index: Any) -> Any:
    builder, validity = emitter.builder, word_at(emitter, directory, I64(2 * place + 1))
    return emitter.choose(
        builder.icmp_signed("==", validity, I64(0)),
        lambda: number(bool, STORAGE[bool](1)),
        lambda: number(bool, builder.icmp_signed("!=", word_at(emitter, validity, index, I8), I8(0))),
    ).llvm


class Row(Object):
    """Its words are the address of a directory, and the row's number.

    For each column, the directory has the address of its cells, and that of its validity or 0.
    """

    words, uses_scratch = 2, False

    def __init__(self, columns: Fields, prefix: str = "", holder: str = "the table") -> None:
        self.columns, self.prefix, self.holder = columns, prefix, holder
        super().__init__(f"the struct {Field(prefix[:-1], '').label}" if prefix else "a row")

    @property
    def key(self) -> Any:
        return self.columns, self.prefix, self.holder

    def attribute(self, emitter: Emitter, value: Value, name: str) -> Value:
        members = {
            place: rest
            for place, each in enumerate(self.columns)
            if each.name.startswith(self.prefix) and MEMBER not in (rest := each.name[len(self.prefix) :])
        }
        try:
            place = list(members)[
                datatypes.place_of(name, list(members.values()), str(self) if self.prefix else self.holder)
            ]
        except LookupError as error:
            raise Refusal(str(error)) from None
        (directory, index), column = emitter.parts(value.llvm), self.columns[place]
        if not emitter.is_rehearsal and self.holder != "the lookup":
            emitter.callees.columns_read.add(column.name)

        def present() -> Value:
            if column.type == datatypes.STRUCT:
                return Row(self.columns, column.name + MEMBER, self.holder).make(emitter, directory, index)
            return cell(emitter, directory, place, index, column.type)

        return emitter.choose(has_value(emitter, directory, place, index), present, emitter.none)

    def item(self, emitter: Emitter, value: Value, index: Value) -> Value:
        if not isinstance(index.type, types.StringLiteral):
            raise Refusal('a column is named by a constant, as in row.name or row["Any name"]')
        return self.attribute(emitter, value, index.type.literal_value)

    def call_get(self, emitter: Emitter, *_: Value) -> Value:
        raise Refusal('a row has no `get`; write row["name"], which is None for a null')


class List(lists.Readable):
    """Its words are the address and the size of its bytes, which `packed` describes."""

    words, words_if_empty = 2, (0, 0)
    uses_scratch = False

    def __init__(self, item_type: str, is_always_empty: bool = False) -> None:
        self.item_type, self.is_always_empty = item_type, is_always_empty
        self._item_words = 0 if datatypes.is_viewed(item_type) else datatypes.words_of(item_type)
        super().__init__("[]" if is_always_empty else f"a list of {item_type}")

    def walk(self, emitter: Emitter, value: Value, index: Any) -> tuple[Any, Callable[[], Value]]:
        reached, at = emitter.kernel(
            packed.walk_items, *emitter.parts(value.llvm), I64(self._item_words), index
        )

        def found() -> Value:
            item, is_there, _ = self.step(emitter, value, at, None)
            emitter.require(is_there, faults.INDEX)
            return item

        return reached, found

    def step(self, emitter: Emitter, value: Value, at: Any, count: Any) -> tuple[Value, Any, Any]:
        builder, (address, size) = emitter.builder, emitter.parts(value.llvm)
        is_there = builder.icmp_signed("<", at, size)
        before = builder.block
        with builder.if_then(is_there):
            read, inside = (
                emitter.kernel(packed.read_item, builder.add(address, at), I64(self._item_words)),
                builder.block,
            )
        is_valid, *words, taken = joined = [builder.phi(I64) for _ in read]
        for phi, word in zip(joined, read, strict=True):
            phi.add_incoming(word, inside)
            phi.add_incoming(I64(0), before)
        item = emitter.choose(
            builder.icmp_signed("!=", is_valid, I64(0)),
            lambda: load(emitter, self.item_type, words),
            emitter.none,
        )
        return item, is_there, builder.add(at, taken)

    def stored(self, emitter: Emitter, value: Value) -> tuple[str, list[Any]]:
        return datatypes.array_of(self.item_type), emitter.parts(value.llvm)


def empty_list(emitter: Emitter) -> Value:
    return List(datatypes.VOID, True).make(emitter, *map(I64, List.words_if_empty))


def stored(emitter: Emitter, value: Value) -> tuple[str, list[Any]]:
    if is_none(value):
        return datatypes.VOID, []
    if is_object(value := strings.wrapped(emitter, value)):
        return value.type.stored(emitter, value)
    if value.kind in FLOATS:
        return DOUBLE, [emitter.builder.bitcast(floats.real(emitter, value).llvm, I64)]
    if value.kind and STORAGE[value.kind] == STORAGE[bool]:
        return BOOLEAN, [emitter.builder.zext(value.llvm, I64)]
    if value.kind in INTEGERS:
        return BIGINT, [integers.narrow(emitter, value)]
    raise Refusal(f"a field cannot hold {spell(value.type)}")


def converted(emitter: Emitter, value: Value, wanted: str) -> list[Any]:
    """Returns the value's words in a field whose type is its own or a wider one."""
    own, words = stored(emitter, value)
    if datatypes.is_decimal(wanted):
        words = decimals.words_at(
            emitter, load(emitter, own, words) if value.kind else value, datatypes.digits_of(wanted)[1]
        )
    elif wanted == DOUBLE and own != DOUBLE:
        x = floats.real(emitter, value).llvm
        emitter.require(floats.is_below(emitter, x, 2.0**53), faults.LONG_INTEGER)
        words = [emitter.builder.bitcast(x, I64)]
    return words


def emit(emitter: Emitter, out: Value, given: dict[str, Value]) -> None:
    """The class of `out` lists its fields, or has None while their types are being found."""
    kind, program = out.type.instance_class, emitter.callees
    if kind.emits is None:
        for name, value in given.items():
            if hasattr(getattr(value.type, "type", value.type), "cases"):
                raise Refusal(
                    f"a field has one type, unlike {spell(value.type)}; write {name}=str(...), int(...) or float(...)"
                )
            found: list[str] = []
            emitter.each(lambda emitter, one: found.append(stored(emitter, one)[0]), value)  # noqa: B023
            if not emitter.is_rehearsal:
                program.fields_emitted += [(emitter.place, name, type) for type in found]
        return
    for slot, field in enumerate(kind.emits):

        def put(emitter: Emitter, value: Value, slot: Any = I64(slot), field: Field = field) -> None:  # noqa: B008
            if is_none(value):
                emitter.kernel(kind.put_null, out, slot, I64(datatypes.words_of(field.type)))
            elif datatypes.is_viewed(field.type):
                emitter.kernel(
                    kind.put_bytes,
                    out,
                    slot,
                    strings.as_array(emitter, *converted(emitter, value, field.type)),
                )
            else:
                first, second, *_ = *converted(emitter, value, field.type), I64(0)
                if field.name in kind.finite and field.type == DOUBLE:
                    size = floats.c_function(emitter, "fabs", emitter.builder.bitcast(first, F64))
                    emitter.forbid(floats.holds(emitter, size, "==", float("inf")), faults.INFINITE_TERM)
                emitter.kernel(kind.put_words, out, slot, I64(datatypes.words_of(field.type)), first, second)

        emitter.each(put, given.get(field.name) or emitter.none())
    emitter.kernel(kind.put_end, out)
