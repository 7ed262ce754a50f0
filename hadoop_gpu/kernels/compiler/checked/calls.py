"""Calls that are not inlined, and how job code's values reach the toolkit."""

import functools
import inspect
from types import FunctionType
from typing import Any

from numba import types
from numba.core.errors import NumbaError

from hadoop_gpu.kernels import faults, reductions, references
from hadoop_gpu.kernels.compiler.checked import (
    complex_numbers,
    floats,
    integers,
    lists,
    loops,
    rows,
    scratch,
    sequences,
    splits,
    strings,
    text_methods,
    tuples,
)
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Operation, Refusal, Value, number
from hadoop_gpu.kernels.compiler.checked.kinds import FLOATS, I1, Either, is_text, kinds_of, spell, types_in
from hadoop_gpu.kernels.compiler.checked.objects import Sequence, is_object, no_method

# A list keeps a value with its tag.
_TAKE_ANY_TYPE = ("append", "insert")


def spreading(operation: Operation, place: int = -1) -> Operation:
    """The operation, with the items of the tuple at that place in its stead."""

    def spread(emitter: Emitter, *values: Value) -> Value | None:
        at = place % len(values)
        return operation(emitter, *values[:at], *tuples.items(emitter, values[at]), *values[at + 1 :])

    return spread


def call_operation(
    name: str, operation: Operation, keywords: tuple[str, ...], emitter: Emitter, *values: Value
) -> Value:
    """For an operation that takes its arguments as the method or class of that name does."""

    def run(emitter: Emitter, *values: Value) -> Value | None:
        count = len(values) - len(keywords)
        named = dict(zip(keywords, values[count:], strict=True))
        try:
            inspect.signature(operation).bind(emitter, *values[:count], **named)
        except TypeError as error:
            raise Refusal(f"{name}(): {error}") from None
        return operation(emitter, *values[:count], **named)

    return run(emitter, *values) or emitter.none() if name in _TAKE_ANY_TYPE else emitter.each(run, *values)


def call(
    callee: FunctionType | str, keywords: tuple[str, ...], emitter: Emitter, *values: Value
) -> Value | None:
    """A string names a method of the first value. The last values are the keywords'."""
    if isinstance(callee, str):
        if emitter.has_cases(values[0]):
            return emitter.each(lambda e, one: call(callee, keywords, e, one, *values[1:]), values[0])
        if callee == "count" and spell(values[0].type) != "`out`":
            values = tuple(strings.from_name(emitter, value) for value in values)
        if operation := _operation_for(values[0], callee):
            holder = strings.holder_of(emitter, values[0], callee)
            return call_operation(callee, operation, keywords, emitter, holder, *values[1:])
        if callee == "emit" and hasattr(getattr(values[0].type, "instance_class", None), "emits"):
            if len(values) != len(keywords) + 1 or not keywords:
                raise Refusal(
                    "the job declares no `value`, so it emits named fields, as in out.emit(word=w, n=1)"
                )
            rows.emit(emitter, values[0], dict(zip(keywords, values[1:], strict=True)))
            return None
        if (callee, values[0].kind, len(values)) == ("conjugate", complex, 1):
            real, imaginary = emitter.parts(values[0].llvm)
            return complex_numbers.of_parts(emitter, real, floats.negated(emitter, imaginary))
    if any(
        isinstance(getattr(value.type, "type", value.type), Either) or hasattr(value.type, "cases")
        for value in values
    ):
        return emitter.each(functools.partial(_call_for_case, callee, keywords), *values)
    function = _method(values[0], callee) if isinstance(callee, str) else callee
    if isinstance(callee, str) and isinstance(values[0].type, types.Array) and values[1:]:
        raise Refusal(f"in job code, `{callee}` takes no axis or other argument")
    signature, count = inspect.signature(function, follow_wrapped=False), len(values) - len(keywords)
    try:
        bound = signature.bind(*values[:count], **dict(zip(keywords, values[count:], strict=True))).arguments
    except TypeError as error:
        raise Refusal(f"{function.__name__}(): {error}") from None
    if references.is_job_code(function):
        given = [
            value if isinstance(value, Value) else tuples.build(emitter, *value) for value in bound.values()
        ]
        if emitter.is_guarded and any(scratch.holds_list(each.type) for each in given):
            # If it raised, the list could be left pointing into its room.
            emitter.require(I1(0), faults.IN_TRY)
        result = emitter.call_compiled(function, given, tuple(bound))
        return tuples.items(emitter, result)[0]
    given = [
        _present(emitter, bound[name], callee)
        if name in bound
        else tuples.constant(emitter, parameter.default)
        for name, parameter in signature.parameters.items()
    ]
    if not isinstance(callee, str):  # Helpers take text and integers. The output's methods take any number.
        given = [integers.index(emitter, value) if kinds_of(value.type) else value for value in given]
    return tuples.as_python(emitter, emitter.call_compiled(function, given))


def _call_for_case(
    callee: FunctionType | str, keywords: tuple[str, ...], emitter: Emitter, *values: Value
) -> Value | None:
    """A type that the toolkit refuses is a fault only in the records that have it."""
    try:
        return call(callee, keywords, emitter, *values)
    except NumbaError as error:
        raise Refusal(str(error), faults.WRONG_TYPE) from None


def _operation_for(holder: Value, name: str) -> Operation | None:
    if is_text(holder.type) or isinstance(holder.type, strings.Text):
        return text_methods.METHODS.get(name) or splits.METHODS.get(name)
    if type(holder.type) in (types.Tuple, types.UniTuple):
        return {"index": lists.index_of, "count": lists.count_of}.get(name)
    if isinstance(holder.type, Sequence) and not holder.type.is_mutable and name in lists.CHANGES:
        raise Refusal(lists.UNCHANGEABLE)
    return getattr(holder.type, f"call_{name}", None)


def _method(holder: Value, name: str) -> FunctionType:
    methods: dict[str, Any] = {}
    if isinstance(holder.type, types.BaseNamedTuple):
        methods = references.methods(holder.type.instance_class)
    elif isinstance(holder.type, types.Array) and holder.type.ndim == 1:
        methods = reductions.METHODS
    if name in methods and (spell(holder.type) != "`out`" or name in ("emit", "count")):
        return methods[name]
    if spell(holder.type) == "`out`":
        raise Refusal(f"`out` has `emit` and `count`, but no `{name}`")
    raise no_method(holder, name)


def _present(emitter: Emitter, value: Value, callee: FunctionType | str) -> Value:
    """Checks that neither it nor an item of it is None this time. In a pair, a string is its bytes."""
    if isinstance(value.type, types.Optional):
        optional = emitter.context.make_helper(emitter.builder, value.type, value.llvm)
        emitter.require(optional.valid, faults.NONE)
        value = Value(value.type.type, optional.data)
    if tuples.is_tuple(value):
        return tuples.build(
            emitter, *(_present(emitter, item, callee) for item in tuples.items(emitter, value))
        )
    if isinstance(value.type, Either):
        return emitter.each(lambda emitter, one: _present(emitter, one, callee), value)
    if value.type == strings.STR and callee == "emit":
        return strings.as_array(emitter, *emitter.parts(value.llvm))
    if is_object(value):
        wanted = (
            "a pair holds numbers and text"
            if callee == "emit"
            else "the toolkit's helpers take bytes and integers"
        )
        raise Refusal(f"{wanted}, not {spell(value.type)}; convert it with str, int or float")
    return value


def printable(emitter: Emitter, value: Value) -> Value:
    kinds = set(kinds_of(value.type))
    if kinds & {*FLOATS}:
        return Value(types.float64, floats.real(emitter, value).llvm)
    if not kinds or complex in kinds:
        raise Refusal("`print` takes numbers and string literals")
    return emitter.each(lambda emitter, one: number(int, integers.low_bits(emitter, one)), value)


def boxed(makes_buffer: bool, parameters: int, emitter: Emitter, *values: Value) -> Value:
    """Numba refuses to return a slice, unless it is in a tuple. The function's parameters come before its result."""
    result = values[parameters:]
    if any(scratch.holds_list(each.type) for each in values[:parameters]):
        scratch.require_unused(emitter)
    whole = tuples.build(emitter, *result)
    if makes_buffer and any(array.type.mutable for array in sequences.arrays_in(emitter, whole)):
        raise Refusal("a method, or a function that is called with *, cannot return a buffer")
    if result and not kinds_of(result[0].type):
        scratch.require_unused(emitter)
        if any(getattr(each, "has_cells", loops.is_iterator(each)) for each in types_in(result[0].type)):
            emitter.require(I1(0), faults.LONG_TEXT)  # Its cells end with this function.
    return whole
