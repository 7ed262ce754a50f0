"""Turns a function's calls into steps, with the job's helpers inlined."""

import csv
import functools
import inspect
import json
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from types import FunctionType, MethodDescriptorType
from typing import Any

import numpy as np

from hadoop_gpu.kernels import faults, language, reductions, references
from hadoop_gpu.kernels.compiler.checked import (
    calls,
    extensions,  # noqa: F401
    library,
    lists,
    passes,
    rewrites,
    steps,
    strings,
    tuples,
)
from hadoop_gpu.kernels.compiler.checked.frames import Frame
from hadoop_gpu.kernels.compiler.checked.known import (
    Generator,
    Keywords,
    Method,
    Nested,
    as_name,
    is_a,
    value_of,
)
from hadoop_gpu.kernels.compiler.checked.objects import CANNOT_ALLOCATE
from hadoop_gpu.kernels.compiler.checked.steps import Constant, Line, Operand
from hadoop_gpu.kernels.compiler.checked.variables import Variables
from hadoop_gpu.kernels.compiler.checked.writer import Writer, folded

# The methods that take a string which must be known when compiling.
_TAKE_NAMES = ("count", "quantize", "encode", "decode")
_MAKE_LISTS = ("split", "rsplit", "splitlines", "findall", "copy")
_ALLOCATE = (dict, set, frozenset, bytearray, np.zeros, np.empty, np.array, np.ones)
# What to do without a function that job code lacks.
_INSTEAD: dict[Any, str] = {
    **dict.fromkeys((Counter, defaultdict), "emit each item with 1, and let `combine` sum them"),
    type: "use `isinstance`",
    json.dumps: "use an f-string, or emit named fields",
    time.strptime: "use `datetime.strptime`",
    csv.reader: "read the input as hg.Table(), or use `split`",
}
# A function may be inlined within itself without recursion, as in a sum of sums.
_MOST_NESTED = 6


class Translation:
    def __init__(self, own_methods: set[str]) -> None:
        """It takes the names of the methods that the job's own classes have."""
        self.writer, self._own_methods = Writer(), own_methods
        self._running: list[Any] = []

    def run(self, function: FunctionType, parameters: Mapping[str, str], keeps_result: bool) -> steps.Blocks:
        """Each given parameter comes in the variable named for it."""
        writer = self.writer
        writer.line = (
            Line(function.__code__, function.__code__.co_firstlineno)
            if references.is_users(function)
            else None
        )
        given = {name: writer.step(tuples.as_python, variable) for name, variable in parameters.items()}
        self.variables = Variables(writer, given)
        result = self._inline(function, dict(given), keeps_result)
        kept = [*given.values(), result] * keeps_result
        writer.block.returns = writer.step(
            functools.partial(calls.boxed, writer.makes_buffer, len(given)), *kept
        )
        return passes.finished(writer.blocks, writer.new_number)

    def _inline(
        self, function: FunctionType, given: dict[str, Operand], keeps_result: bool = True
    ) -> Operand:
        writer, code = self.writer, function.__code__
        if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR | inspect.CO_VARKEYWORDS):
            raise writer.refuse(
                f"`{code.co_name}` cannot be async or take **keywords in job code; name each argument"
            )
        parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
        arguments = {
            name: given.get(each.name, Constant(() if each.kind is each.VAR_POSITIONAL else each.default))
            for each in parameters
            for name in [".0" if code.co_varnames[0] == ".0" else each.name]  # That of a comprehension.
        }
        if code.co_flags & inspect.CO_GENERATOR:
            held = {name: writer.held(each) for name, each in arguments.items()}
            return Constant(Generator(function, held, writer.copy(Constant(1))))
        returns = self._run(function, arguments).returns
        results = writer.join([each if keeps_result else each._replace(stack=[]) for each in returns])
        return results[0] if results else Constant(None)

    def _run(self, function: FunctionType, arguments: dict[str, Operand]) -> Frame:
        if self._running.count(function.__code__) == _MOST_NESTED:
            raise self.writer.refuse("job code cannot be recursive; write a loop")
        self._running.append(function.__code__)
        (frame := Frame(self, function)).run(arguments)
        self._running.pop()
        return frame

    def run_generator(self, generator: Generator) -> Frame:
        self.writer.step(library.require_fresh, generator.is_fresh)
        self.writer.copy(Constant(0), generator.is_fresh)
        return self._run(generator.function, generator.arguments)

    def call(self, function: Any, /, *given: Operand, **named: Operand) -> Operand:
        is_operand = isinstance(function, str | Constant)
        return self.call_with(
            function if is_operand else Constant(function, function.__name__), [*given], named, None
        )

    def call_with(
        self, callee: Operand, given: list[Operand], named: dict[str, Operand], rest: Operand | None
    ) -> Operand:
        """`rest` is what follows a star."""
        writer, callee = self.writer, self.writer.as_method(callee)
        if not isinstance(callee, Constant):
            raise writer.refuse(
                "only a function that is known when the job is compiled can be called; choose one with `if`, "
                "and emit with out.emit(...)"
            )
        if isinstance(rest, Constant) and isinstance(rest.value, tuple) and not is_a(rest, Generator):
            given, rest = [*given, *map(Constant, rest.value)], None
        rest = self.call(list, rest) if rest and is_a(rest, Generator) else rest
        function = references.plain_function(callee.value)
        if isinstance(function, MethodDescriptorType) and function.__objclass__ in (str, bytes) and given:
            holder = writer.step(functools.partial(strings.required, function.__objclass__), given.pop(0))
            function = Method(holder, function.__name__)
        if isinstance(pattern := getattr(function, "__self__", None), re.Pattern):
            function = Method(Constant(pattern), function.__name__)
        if isinstance(function, Method):
            return self._call_method(function, given, named, rest)
        if isinstance(function, Nested):
            return self._inline(
                function.function, function.defaults | self._bind(function.function, given, named, rest)
            )
        if not callable(function):
            raise writer.refuse(f"`{callee.name}` cannot be called")
        if references.is_record_class(function):
            fields = {name: Constant(value) for name, value in function._field_defaults.items()}
            fields |= self._bind(function, given, named, rest)
            return writer.pack([fields[name] for name in function._fields], function)
        if isinstance(function, type) and issubclass(function, BaseException):
            error = function.__new__(function)
            error.args = tuple(each.value for each in given if isinstance(each, Constant))
            return Constant(error, function.__name__)
        if function is language.buffer:
            return writer.buffer(**self._bind(function, given, named, rest))
        if rest is None and (constant := folded(function, given, named)) is not None:
            return constant
        for rewrite in rewrites.OF_FUNCTIONS.get(function, ()) if rest is None else ():
            if (result := self._rewritten(callee.name, rewrite, given, named)) is not None:
                return result
        if isinstance(function, FunctionType) and not references.is_library(function):
            takes_all = not (
                function.__defaults__
                or function.__code__.co_flags & inspect.CO_VARARGS
                or function.__code__.co_kwonlyargcount
            )
            if references.is_job_code(function) and (rest is None or takes_all):
                return self._inline(function, self._bind(function, given, named, rest))
            return self._call_by_types(
                function, given, named, rest, "call" * references.is_job_code(function)
            )
        return self._call_library(Constant(function, callee.name), given, named, rest)

    def _rewritten(
        self, name: str, rewrite: rewrites.Rewrite, given: list[Any], named: dict[str, Operand]
    ) -> Operand | None:
        try:
            inspect.signature(rewrite).bind(self, *given, **named)
        except TypeError as error:
            raise self.writer.refuse(f"{name}(): {error}") from None
        return rewrite(self, *given, **named)

    def _call_method(
        self, method: Method, given: list[Operand], named: dict[str, Operand], rest: Operand | None
    ) -> Operand:
        (holder, name), writer = method, self.writer
        result: Operand | None = None
        if is_a(holder, str, bytes) and rest is None and name not in _MAKE_LISTS:
            result = folded(getattr(type(value_of(holder)), name, None), [holder, *given], named)
        if name == "emit" and len(given) == 1 and is_a(given[0], Keywords):
            raise writer.refuse("`emit` takes no dict; it emits named fields, as in out.emit(word=w, n=1)")
        if name == "format" and rest is not None:
            named, rest = named | {"*": rest}, None
        is_rewritten = rest is None and (name not in self._own_methods or isinstance(holder, Constant))
        for rewrite in rewrites.OF_METHODS.get(name, ()) if is_rewritten else ():
            result = result or self._rewritten(name, rewrite, [name, holder, *given], named)
        if result is None:
            if name in _TAKE_NAMES:
                given, named = list(map(as_name, given)), {key: as_name(each) for key, each in named.items()}
            changes = name if name in (*lists.CHANGES, *self._own_methods) else ""
            result = self._call_by_types(name, [holder, *given], named, rest, changes)
        return writer.new_list(result) if name in _MAKE_LISTS else result

    def _call_library(
        self, callee: Constant, given: list[Operand], named: dict[str, Operand], rest: Operand | None
    ) -> Operand:
        function, writer = callee.value, self.writer
        if function is print:
            if named or rest is not None:
                raise writer.refuse(
                    "in job code, `print` is for debugging, and takes no keywords or *; use out.count"
                )
            printed = [each if is_a(each, str) else writer.step(calls.printable, each) for each in given]
            return writer.step(print, *printed, is_primitive=True)
        if function is isinstance and len(given) == 2 and isinstance(given[1], Constant):
            return writer.step(functools.partial(library.is_instance, given[1].value), given[0])
        keyword = {round: "ndigits", enumerate: "start", int: "base"}.get(function, "")
        if list(named) == [keyword] and len(given) == 1:
            given, named = [*given, named[keyword]], {}
        if function in library.CONSTRUCTORS and rest is None:
            operation = functools.partial(
                calls.call_operation, callee.name, library.CONSTRUCTORS[function], tuple(named)
            )
            return writer.step(operation, *given, *named.values())
        if function in reductions.OF_NUMPY and (named or len(given) > 1):
            raise writer.refuse(f"in job code, `{callee.name}` takes one sequence, and no axis")
        if function in library.IN_PYTHON:
            return self.call_with(Constant(library.IN_PYTHON[function], callee.name), given, named, rest)
        if function not in library.OPERATIONS:
            reason = f"`{callee.name}` is not available in job code; {_INSTEAD.get(function, '')}"
            raise writer.refuse(CANNOT_ALLOCATE if function in _ALLOCATE else reason.removesuffix("; "))
        if named:
            raise writer.refuse(f"in job code, `{callee.name}` does not take `{next(iter(named))}=`")
        if rest is not None:
            return writer.step(calls.spreading(library.OPERATIONS[function]), *given, rest)
        try:
            inspect.signature(library.OPERATIONS[function]).bind(None, *given)
        except TypeError:
            raise writer.refuse(
                f"in job code, `{callee.name}` does not take {len(given)} arguments"
            ) from None
        return writer.apply(function, given)

    def _call_by_types(
        self, callee: FunctionType | str, given: list[Operand], named: dict[str, Operand], rest: Operand | None,
        changes: str = "",
    ) -> str:  # fmt: skip
        """For a call that cannot be inlined: to the toolkit, to a method, or with a * of unknown length."""
        star = [] if rest is None else [rest]
        operation = functools.partial(calls.call, callee, tuple(named))
        return self.writer.step(
            calls.spreading(operation, len(given)) if star else operation,
            *given, *star, *named.values(), changes=changes,
        )  # fmt: skip

    def _bind(
        self,
        function: Callable[..., Any],
        given: list[Operand],
        named: dict[str, Operand],
        rest: Operand | None,
    ) -> dict[str, Any]:
        signature = inspect.signature(function, follow_wrapped=False)
        if rest is not None:
            count = len(signature.parameters) - len(given) - len(named)
            takes_others = any(
                each.default is not each.empty or each.kind is each.VAR_POSITIONAL
                for each in signature.parameters.values()
            )
            reason = faults.OMITTED_ARGUMENT if takes_others else faults.LENGTHS
            given = [*given, *self.writer.unpack(rest, count, reason)]
        try:
            bound = signature.bind(*given, **named).arguments
        except TypeError as error:
            raise self.writer.refuse(f"{function.__name__}(): {error}") from None
        starred = [
            p.name for p in signature.parameters.values() if p.kind is p.VAR_POSITIONAL and p.name in bound
        ]
        return bound | {name: self.writer.build_tuple(list(bound[name])) for name in starred}
