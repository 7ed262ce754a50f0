"""The exception that an `except` block has caught."""

import functools
from typing import Any

from hadoop_gpu.kernels import faults, references
from hadoop_gpu.kernels.compiler.checked import strings
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Refusal, Value, number
from hadoop_gpu.kernels.compiler.checked.kinds import I1, I32, I64, spell
from hadoop_gpu.kernels.compiler.checked.objects import Object


class Caught(Object):
    """The low half of its word is the status. After a `raise` statement, the high half is that statement's number."""

    uses_scratch = False

    def spelled(self, emitter: Emitter, value: Value, how: str) -> Value:
        emitter.require(I1(0), faults.EXCEPTION_TEXT)
        return strings.constant(emitter, "")


CAUGHT = Caught("an exception")


def latest(emitter: Emitter) -> Value:
    """That of the guarded step before. It is 0 if there was none."""
    return CAUGHT.make(emitter, emitter.builder.zext(emitter.builder.load(emitter.fault_cell), I64))


def has_occurred(emitter: Emitter, caught: Value) -> Value:
    return number(bool, emitter.builder.icmp_signed("!=", emitter.parts(caught.llvm)[0], I64(0)))


def raised(statement: int, emitter: Emitter) -> Value:
    return CAUGHT.make(emitter, I64(statement << 32 | emitter.place * faults.PLACE + faults.RAISED))


def checked(emitter: Emitter, value: Value) -> Value:
    def check(emitter: Emitter, value: Value) -> Value:
        if value.type != CAUGHT:
            raise Refusal(
                f"`raise` needs an exception, such as ValueError('the reason'), not {spell(value.type)}"
            )
        return value

    return emitter.each(check, value)


def end_record(emitter: Emitter, caught: Value) -> None:
    with emitter.builder.if_then(I1(1)):
        emitter.builder.ret(emitter.builder.trunc(emitter.parts(caught.llvm)[0], I32))


def matches(classes: tuple[type, ...], statements: list[type], emitter: Emitter, caught: Value) -> Value:
    """`statements` has the class that each `raise` statement raises."""
    builder, (word,) = emitter.builder, emitter.parts(caught.llvm)
    names = {each.__name__ for each in classes if references.is_library(each)}
    reasons = [
        reason
        for reason, subclass in faults.EXACT.items()
        if issubclass(faults.REASONS[reason][0], classes) or subclass in names
    ]
    tests: list[Any] = [
        builder.icmp_signed("==", builder.lshr(word, I64(32)), I64(statement))
        for statement, kind in enumerate(statements, 1)
        if issubclass(kind, classes)
    ]
    return number(
        bool, functools.reduce(builder.or_, tests, emitter.is_among(builder.trunc(word, I32), reasons))
    )


def forbid(kind: type, statements: list[type], emitter: Emitter, caught: Value) -> None:
    """Leaves the record to the interpreter if the exception is of that class."""
    emitter.forbid(matches((kind,), statements, emitter, caught).llvm, faults.IN_TRY)
