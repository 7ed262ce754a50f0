"""Calls that are not inlined, and how job code's values reach the toolkit."""

import inspect
from types import FunctionType
from typing import Any, Protocol

from numba import types
from numba.core import cgutils

from hadoop_gpu.kernels import faults, reductions, references
from hadoop_gpu.kernels.compiler.checked import complex_numbers, floats, integers, sequences, tuples
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Operation, Refusal, Value, number
from hadoop_gpu.kernels.compiler.checked.kinds import FLOATS, I32, kinds_of, spell


class Callees(Protocol):
    def compiled(self, function: FunctionType, parameters: tuple[str, ...]) -> Any:
        """Numba's dispatcher for a function that is given these parameters."""

    def call(
        self, context: Any, builder: Any, compiled: Any, signature: Any, arguments: Any
    ) -> tuple[Any, Any]:
        """Returns Numba's status and the result."""


def spreading(operation: Operation, place: int = -1) -> Operation:
    """The operation, with the items of the tuple at that place in its stead."""

    def spread(emitter: Emitter, *values: Value) -> Value | None:
        at = place % len(values)
        return operation(emitter, *values[:at], *tuples.items(emitter, values[at]), *values[at + 1 :])

    return spread


def call(
    callees: Callees, callee: FunctionType | str, keywords: tuple[str, ...], emitter: Emitter, *values: Value
) -> Value:
    """A string names a method of the first value. The last values are the keywords'."""
    if isinstance(callee, str):
        if isinstance(values[0].type, types.Optional) or len(kinds_of(values[0].type)) > 1:
            return emitter.each(
                lambda e, one: call(callees, callee, keywords, e, one, *values[1:]), values[0]
            )
        if (callee, values[0].kind, len(values)) == ("conjugate", complex, 1):
            real, imaginary = emitter.parts(values[0].llvm)
            return complex_numbers.of_parts(emitter, real, floats.negated(emitter, imaginary))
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
        result = _call_compiled(callees, emitter, callees.compiled(function, tuple(bound)), given)
        return tuples.items(emitter, result)[0]
    given = [
        _present(emitter, bound[name]) if name in bound else tuples.constant(emitter, parameter.default)
        for name, parameter in signature.parameters.items()
    ]
    if not isinstance(callee, str):  # Helpers take text and integers. The output's methods take any number.
        given = [integers.index(emitter, value) if kinds_of(value.type) else value for value in given]
    return tuples.as_python(emitter, _call_compiled(callees, emitter, callees.compiled(function, ()), given))


def _method(holder: Value, name: str) -> FunctionType:
    methods: dict[str, Any] = {}
    if isinstance(holder.type, types.BaseNamedTuple):
        methods = references.methods(holder.type.instance_class)
    elif isinstance(holder.type, types.Array) and holder.type.ndim == 1:
        methods = reductions.METHODS
    if name in methods:
        return methods[name]
    if spell(holder.type) == "`out`":
        raise Refusal(f"`out` has `emit` and `count`, but no `{name}`")
    raise Refusal(f"{spell(holder.type)} has no method `{name}` in job code")


def _present(emitter: Emitter, value: Value) -> Value:
    """Checks that neither it nor an item of it is None this time."""
    if isinstance(value.type, types.Optional):
        optional = emitter.context.make_helper(emitter.builder, value.type, value.llvm)
        emitter.require(optional.valid, faults.NONE)
        value = Value(value.type.type, optional.data)
    if tuples.is_tuple(value):
        return tuples.build(emitter, *(_present(emitter, item) for item in tuples.items(emitter, value)))
    return value


def _call_compiled(callees: Callees, emitter: Emitter, dispatcher: Any, given: list[Value]) -> Value:
    """A fault that comes back without a line gets this call's."""
    kinds = tuple(types.unliteral(value.type) if kinds_of(value.type) else value.type for value in given)
    signature = emitter.typing.resolve_value_type(dispatcher).get_call_type(emitter.typing, kinds, {})
    if emitter.is_rehearsal:
        return emitter.undefined(signature.return_type)
    builder, compiled = emitter.builder, dispatcher.overloads[tuple(signature.args)]
    arguments = [emitter.cast(*each).llvm for each in zip(given, signature.args, strict=True)]
    status, result = callees.call(emitter.context, builder, compiled, signature, arguments)
    with cgutils.if_unlikely(builder, status.is_error):
        has_no_line = builder.icmp_unsigned("<", status.code, I32(faults.PLACE))
        builder.ret(
            builder.add(status.code, builder.select(has_no_line, I32(emitter.place * faults.PLACE), I32(0)))
        )
    return Value(signature.return_type, result)


def printable(emitter: Emitter, value: Value) -> Value:
    kinds = set(kinds_of(value.type))
    if kinds & {*FLOATS}:
        return Value(types.float64, floats.real(emitter, value).llvm)
    if not kinds or complex in kinds:
        raise Refusal("`print` takes numbers and string literals")
    return emitter.each(lambda emitter, one: number(int, integers.low_bits(emitter, one)), value)


def boxed(makes_buffer: bool, emitter: Emitter, *result: Value) -> Value:
    """Numba refuses to return a slice, unless it is in a tuple."""
    whole = tuples.build(emitter, *result)
    if makes_buffer and any(array.type.mutable for array in sequences.arrays_in(emitter, whole)):
        raise Refusal("a method, or a function that is called with *, cannot return a buffer")
    return whole
