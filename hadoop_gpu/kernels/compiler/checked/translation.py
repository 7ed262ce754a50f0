"""Turns a function's statements and calls into steps, with the job's helpers inlined."""

import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Mapping
from types import CellType, FunctionType
from typing import Any, NamedTuple

import numpy as np
from numba.core import ir

from hadoop_gpu.kernels import faults, language, reductions, references
from hadoop_gpu.kernels.compiler.checked import calls, library, operators, rows, sequences, steps, tuples
from hadoop_gpu.kernels.compiler.checked.bytecode import Body
from hadoop_gpu.kernels.compiler.checked.objects import CANNOT_ALLOCATE
from hadoop_gpu.kernels.compiler.checked.steps import Block, Constant, Line, Operand
from hadoop_gpu.kernels.compiler.checked.writer import Method, Nested, Writer, as_name, as_table, folded

# The methods that take a string which must be known when compiling.
_TAKE_NAMES = ("count", "quantize")


class _Outer(NamedTuple):
    """In a nested function's closure: the variable that it shares."""

    frame: "_Frame"
    name: str


class _Frame:
    """One inlined call."""

    def __init__(self, function: FunctionType, number: int, arguments: list[Operand]) -> None:
        self.function, self.body, self.arguments, self.number = function, Body(function), arguments, number
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        self.closure = {name: cell.cell_contents for name, cell in cells}

    def owner(self, name: str) -> "_Frame":
        shared = self.closure.get(name)
        return shared.frame if isinstance(shared, _Outer) else self

    def variable(self, name: str) -> str:
        return f"{name}.{self.owner(name).number}"


class Translation:
    def __init__(self) -> None:
        self._writer, self._numbers = Writer(), itertools.count()
        self._known: dict[str, Constant] = {}
        self._running: list[Any] = []
        self._given: dict[str, str] = {}

    def run(self, function: FunctionType, parameters: Mapping[str, str], keeps_result: bool) -> steps.Blocks:
        """Each given parameter comes in the variable named for it."""
        writer = self._writer
        given = {name: writer.step(tuples.as_python, variable) for name, variable in parameters.items()}
        self._given = given
        result = self._inline(function, given, keeps_result)
        writer.block.returns = writer.step(
            functools.partial(calls.boxed, writer.makes_buffer), *[result] * keeps_result
        )
        return writer.finish()

    def _inline(
        self, function: FunctionType, given: Mapping[str, Operand], keeps_result: bool = True
    ) -> Operand:
        code, caller_line = function.__code__, self._writer.line
        if code in self._running:
            raise self._writer.refuse("job code cannot be recursive")
        self._running.append(code)
        is_users = references.is_users(function)
        if is_users:
            self._writer.line = Line(code, code.co_firstlineno)
        if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_VARKEYWORDS):
            raise self._writer.refuse("job code cannot use generators or **keywords; write a loop")
        if code.co_name in ("<listcomp>", "<setcomp>", "<dictcomp>") or code.co_exceptiontable:
            raise self._writer.refuse("job code cannot use try, with or comprehensions")
        parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
        missing = {p.name: Constant(() if p.kind is p.VAR_POSITIONAL else p.default) for p in parameters}
        frame = _Frame(function, next(self._numbers), [given.get(*each) for each in missing.items()])
        body, returns = frame.body, list[tuple[Block, Operand]]()
        for name in sorted(body.maybe_unbound):
            self._writer.copy(Constant(False), f"has.{frame.variable(name)}")
        labels = {body.order[0]: self._writer.new_block()}
        self._writer.block.successors = (labels[body.order[0]],)
        for label in body.order:
            if label not in labels:
                continue
            self._writer.block = self._writer.blocks[labels[label]]
            for statement in body.blocks[label].body:
                if is_users:
                    self._writer.line = Line(code, statement.loc.line or code.co_firstlineno)
                if isinstance(statement, ir.Return):
                    returns.append((self._writer.block, self._read(frame, statement.value)))
                else:
                    onward = self._statement(frame, statement)
                    labels |= {each: self._writer.new_block() for each in onward if each not in labels}
                    self._writer.block.successors = tuple(labels[each] for each in onward)
        result, after = self._writer.new_variable(), self._writer.new_block()
        for self._writer.block, value in returns:
            self._writer.block.successors = (after,)
            if keeps_result and len(returns) > 1:
                self._writer.copy(value, result)
        self._writer.block, self._writer.line = self._writer.blocks[after], caller_line
        self._running.pop()
        return result if len(returns) > 1 else returns[0][1] if returns else Constant(None)

    def _statement(self, frame: _Frame, statement: Any) -> tuple[int, ...]:
        """Returns the labels that it may jump to."""
        if isinstance(statement, ir.Jump):
            return (statement.target,)
        if isinstance(statement, ir.Branch):
            condition = self._read(frame, statement.cond)
            if isinstance(condition, Constant):
                return (statement.truebr if condition.value else statement.falsebr,)
            self._writer.block.condition = condition
            return statement.truebr, statement.falsebr
        if isinstance(statement, ir.Assign):
            if statement.target.name not in frame.body.unused:
                value = self._with_table(self._value(frame, statement.value, statement.target.name))
                if id(statement) in frame.body.known_false and isinstance(value, str):
                    value = self._writer.step(operators.if_false, value, passes_mask=(0,))
                self._assign(frame, statement.target.name, value)
        elif isinstance(statement, ir.SetItem):
            operands = (
                self._read(frame, each) for each in (statement.target, statement.index, statement.value)
            )
            self._writer.step(sequences.set_item, *operands)
        elif isinstance(statement, ir.Raise):
            self._raise(statement.exception and self._read(frame, statement.exception))
        elif not isinstance(statement, ir.Del):
            raise self._writer.refuse("this statement is not available in job code")
        elif statement.value in frame.body.maybe_unbound:
            self._writer.copy(Constant(False), f"has.{frame.variable(statement.value)}")
        return ()

    def _with_table(self, operand: Operand) -> Operand:
        """A global dict or set comes as a parameter of the job's function."""
        if not (isinstance(operand, Constant) and isinstance(operand.value, references.GlobalTable)):
            return operand
        if operand.value.parameter not in self._given:
            raise self._writer.refuse(
                f"`{operand.name}` can be used only in a mapper, a reducer and their helpers"
            )
        return self._given[operand.value.parameter]

    def _raise(self, operand: Operand | None) -> None:
        error = operand.value if isinstance(operand, Constant) else None
        if isinstance(error, BaseException):
            raised = f"{type(error).__name__}: {error}".removesuffix(": ")
        elif isinstance(error, type) and issubclass(error, BaseException):
            raised = error.__name__
        else:
            raise self._writer.refuse("`raise` needs an exception, such as ValueError('the reason')")
        self._writer.step(library.OPERATIONS[language.fail], Constant(faults.RAISED), raised=raised)

    def _assign(self, frame: _Frame, name: str, value: Operand) -> None:
        variable, body = frame.variable(name), frame.owner(name).body
        if isinstance(value, Constant) and name in body.assigned_once:
            # A later turn of a loop could pass this line by, and yet overwrite what the function has captured.
            if name in body.maybe_unbound and _captures(value.value, frame):
                raise self._writer.refuse(
                    f"the function `{name}` must be given its value on every way to its use"
                )
            self._known[variable] = value
        else:
            self._writer.copy(value, variable)
        if name in body.maybe_unbound:
            self._writer.copy(Constant(True), f"has.{variable}")

    def _read(self, frame: _Frame, source: Any) -> Operand:
        variable = frame.variable(source.name)
        if source.name in frame.owner(source.name).body.maybe_unbound:
            self._writer.step(
                lambda emitter, has: emitter.require(has.llvm, faults.UNBOUND), f"has.{variable}"
            )
        return self._known.get(variable, variable)

    def _value(self, frame: _Frame, value: Any, target: str) -> Operand:
        if isinstance(value, ir.Var) or (isinstance(value, ir.FreeVar) and isinstance(value.value, _Outer)):
            return self._read(frame, value)
        if isinstance(value, ir.Arg):
            return frame.arguments[value.index]
        if isinstance(value, ir.Const | ir.Global | ir.FreeVar):
            if value.value is ir.UNDEFINED:
                raise self._writer.refuse(f"`{value.name}` is not defined")
            return Constant(value.value, getattr(value, "name", ""))
        read = functools.partial(self._read, frame)
        match value.op:
            case "binop" | "inplace_binop":
                function = value.fn if value.op == "binop" else value.immutable_fn
                return self._writer.apply(function, [read(value.lhs), read(value.rhs)])
            case "unary":
                return self._writer.apply(value.fn, [read(value.value)])
            case "getitem":
                return self._writer.apply(operator.getitem, [read(value.value), read(value.index)])
            case "static_getitem":
                return self._writer.apply(operator.getitem, [read(value.value), Constant(value.index)])
            case "build_tuple":
                return self._writer.build_tuple(list(map(read, value.items)))
            case "build_list" if not value.items:
                return self._writer.step(rows.empty_list)
            case "exhaust_iter":
                return self._writer.unpack(read(value.value), value.count)
            case "getattr":
                return self._writer.attribute(read(value.value), value.attr, target in frame.body.callees)
            case "call" if not value.varkwarg:
                named = {name: read(each) for name, each in value.kws}
                return self._call(
                    read(value.func), list(map(read, value.args)), named, value.vararg and read(value.vararg)
                )
            case "make_function":
                return self._nest(frame, value)
            case "cast":
                return read(value.value)
            case "getiter":
                return self._writer.step(sequences.start_loop, as_table(read(value.value)))
            case "iternext":
                return self._writer.step(sequences.advance, read(value.value))
            case "pair_first":
                return self._writer.step(sequences.next_item, read(value.value))
            case "pair_second":
                return self._writer.step(sequences.has_next, read(value.value))
        raise self._writer.refuse(
            CANNOT_ALLOCATE if value.op.startswith("build") else "this is not available in job code"
        )

    def _nest(self, frame: _Frame, made: Any) -> Constant:
        cells = tuple(
            CellType(frame.closure.get(name, _Outer(frame, name))) for name in made.code.co_freevars
        )
        given = made.defaults if isinstance(made.defaults, tuple) else ()
        defaults: list[Operand] = [self._writer.held(self._read(frame, each)) for each in given]
        if isinstance(made.defaults, ir.Var):
            whole = self._read(frame, made.defaults)
            if not isinstance(whole, Constant):
                raise self._writer.refuse("a nested function's defaults must be constants")
            defaults = list(map(Constant, whole.value))
        function = FunctionType(made.code, frame.function.__globals__, None, (None,) * len(defaults), cells)
        return Constant(Nested(function, defaults), made.code.co_name)

    def _call(
        self, callee: Operand, given: list[Operand], named: dict[str, Operand], rest: Operand | None
    ) -> Operand:
        if not isinstance(callee, Constant):
            raise self._writer.refuse("which function is called must be known when the job is compiled")
        if isinstance(rest, Constant) and isinstance(rest.value, tuple):
            given, rest = [*given, *map(Constant, rest.value)], None
        function = callee.value
        if isinstance(function, Method):
            if function.name in _TAKE_NAMES:
                given, named = list(map(as_name, given)), {key: as_name(each) for key, each in named.items()}
            return self._call_by_types(function.name, [function.holder, *given], named, rest)
        if isinstance(function, Nested):
            code = function.function.__code__
            parameters = code.co_varnames[: code.co_argcount]
            defaults = dict(zip(reversed(parameters), reversed(function.defaults), strict=False))
            return self._inline(
                function.function, defaults | self._bind(function.function, given, named, rest)
            )
        if not callable(function):
            raise self._writer.refuse(f"`{callee.name}` cannot be called")
        if references.is_record_class(function):
            fields = {name: Constant(value) for name, value in function._field_defaults.items()}
            fields |= self._bind(function, given, named, rest)
            return self._writer.pack([fields[name] for name in function._fields], function)
        if isinstance(function, type) and issubclass(function, BaseException):
            error = function.__new__(function)
            error.args = tuple(each.value for each in given if isinstance(each, Constant))
            return Constant(error, function.__name__)
        if function is language.buffer:
            return self._writer.buffer(**self._bind(function, given, named, rest))
        if isinstance(function, FunctionType) and not references.is_library(function):
            if references.is_job_code(function) and rest is None:
                return self._inline(function, self._bind(function, given, named, rest))
            return self._call_by_types(function, given, named, rest)
        return self._call_library(callee, given, named, rest)

    def _call_library(
        self, callee: Constant, given: list[Operand], named: dict[str, Operand], rest: Operand | None
    ) -> Operand:
        function = callee.value
        if function is print and not named and rest is None:
            printed = [
                each if _is_string(each) else self._writer.step(calls.printable, each) for each in given
            ]
            return self._writer.step(print, *printed, is_primitive=True)
        if function is isinstance and len(given) == 2 and isinstance(given[1], Constant):
            return self._writer.step(functools.partial(library.is_instance, given[1].value), given[0])
        keyword = {round: "ndigits", enumerate: "start"}.get(function, "")
        if list(named) == [keyword] and len(given) == 1:
            given, named = [*given, named[keyword]], {}
        if rest is None and (constant := folded(function, given, named)) is not None:
            return constant
        if function in library.CONSTRUCTORS and rest is None:
            operation = functools.partial(
                calls.call_operation, callee.name, library.CONSTRUCTORS[function], tuple(named)
            )
            return self._writer.step(operation, *given, *named.values())
        if function in reductions.OF_NUMPY and (named or len(given) > 1):
            raise self._writer.refuse(f"in job code, `{callee.name}` takes one sequence, and no axis")
        if function in library.IN_PYTHON and (
            function not in (min, max) or (len(given) == 1 and rest is None)
        ):
            return self._call(Constant(library.IN_PYTHON[function], callee.name), given, named, rest)
        if function not in library.OPERATIONS and function not in operators.SYMBOLS:
            allocates = function in (
                str,
                list,
                dict,
                set,
                bytes,
                bytearray,
                sorted,
                np.zeros,
                np.empty,
                np.array,
                np.ones,
            )
            raise self._writer.refuse(
                CANNOT_ALLOCATE if allocates else f"`{callee.name}` is not available in job code"
            )
        if named:
            raise self._writer.refuse(f"in job code, `{callee.name}` does not take `{next(iter(named))}=`")
        if rest is not None:
            return self._writer.step(calls.spreading(library.OPERATIONS[function]), *given, rest)
        return self._writer.apply(function, given)

    def _call_by_types(
        self,
        callee: FunctionType | str,
        given: list[Operand],
        named: dict[str, Operand],
        rest: Operand | None,
    ) -> str:
        """For a call that cannot be inlined: to the toolkit, to a method, or with a * of unknown length."""
        star = [] if rest is None else [rest]
        operation = functools.partial(calls.call, callee, tuple(named))
        return self._writer.step(
            calls.spreading(operation, len(given)) if star else operation, *given, *star, *named.values()
        )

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
            items = self._writer.unpack(rest, count)
            given = [
                *given,
                *(self._writer.apply(operator.getitem, [items, Constant(at)]) for at in range(count)),
            ]
        try:
            bound = signature.bind(*given, **named).arguments
        except TypeError as error:
            raise self._writer.refuse(f"{function.__name__}(): {error}") from None
        starred = [
            p.name for p in signature.parameters.values() if p.kind is p.VAR_POSITIONAL and p.name in bound
        ]
        return bound | {name: self._writer.build_tuple(list(bound[name])) for name in starred}


def _captures(value: Any, frame: _Frame) -> bool:
    """Whether it is a function that holds values from when it was made, other than this frame's own variables."""
    if isinstance(value, Nested):
        cells = [cell.cell_contents for cell in value.function.__closure__ or ()]
        is_from_helper = any(isinstance(cell, _Outer) and cell.frame.number > frame.number for cell in cells)
        return is_from_helper or not all(isinstance(each, Constant) for each in value.defaults)
    return isinstance(value, Method) or (
        type(value) is tuple and any(_captures(item, frame) for item in value)
    )


def _is_string(operand: Operand) -> bool:
    return isinstance(operand, Constant) and isinstance(operand.value, str)
