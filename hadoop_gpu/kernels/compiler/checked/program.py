"""Hands translated job code to Numba, in place of what Numba would read from the bytecode."""

import functools
import inspect
from collections import defaultdict
from collections.abc import Callable
from types import FunctionType
from typing import Any, Protocol

from numba import types
from numba.core import cgutils
from numba.core.errors import NumbaError, TypingError

from hadoop_gpu.kernels import faults, references
from hadoop_gpu.kernels.compiler import callees
from hadoop_gpu.kernels.compiler.checked import (
    decimals,
    emitter,
    json_values,
    kinds,
    lists,
    loops,
    objects,
)
from hadoop_gpu.kernels.compiler.checked.inference import Inference, Typed
from hadoop_gpu.kernels.compiler.checked.steps import Blocks, Constant, Operand, Step
from hadoop_gpu.kernels.compiler.checked.translation import Translation
from hadoop_gpu.kernels.compiler.messages import NO_FILE, LocatedError


class Backend(Protocol):
    extending: Any
    jit: Callable[..., Any]
    linking: callees.Linking

    def bound(self, function: Any) -> Any: ...


def install(extending: Any, first_pass: Any) -> None:
    """Takes a back end's `extending` module and its first pass over IR. It patches that, as CUDA's has no option."""
    usual = first_pass.run_pass

    def run_pass(self: Any, state: Any) -> bool:
        if write := getattr(state.func_id.func, "write_steps", None):
            state.func_ir = write(state.func_ir)
        return usual(self, state)

    first_pass.run_pass = run_pass
    for narrow in (types.Boolean, types.Integer, kinds.Number):
        extending.lower_cast(narrow, kinds.Number)(emitter.widen)
    for narrow in (types.Boolean, types.Integer, kinds.Number, decimals.Decimal):
        extending.lower_cast(narrow, decimals.Decimal)(decimals.widen)
    for narrow in (types.Integer, kinds.Number, objects.Object):
        extending.lower_cast(narrow, json_values.Json)(json_values.widen)
    extending.lower_cast(objects.Sequence, objects.Sequence)(objects.widen_empty)
    extending.lower_cast(lists.List, lists.List)(lists.widen)
    extending.lower_cast(loops.Loop, loops.Loop)(lists.widen)
    for narrow in (types.Integer, types.BaseTuple, types.Array, kinds.Number, kinds.Either, objects.Object):
        extending.lower_cast(narrow, kinds.Either)(emitter.widen_to_either)
    for wide in (types.Type, types.Optional, types.Boolean):
        extending.lower_cast(kinds.UNSETTLED, wide)(_never_made)


def _never_made(context: Any, builder: Any, narrow: Any, wide: Any, llvm: Any) -> Any:
    return context.get_constant_null(wide)


def _guarded(operation: emitter.Operation, writer: emitter.Emitter, *values: emitter.Value) -> emitter.Value:
    return writer.guarded(operation, *values)


class Program:
    """A checked function and all that it calls, for one back end. `places` grows as they are compiled."""

    def __init__(self, backend: Backend, root: FunctionType) -> None:
        self.places: list[faults.Place] = []
        self.linking, self._backend, self._codes = backend.linking, backend, references.job_codes(root)
        self._methods = {
            code.co_name
            for code in self._codes
            if code.co_qualname.split(".")[-2:-1] not in ([], ["<locals>"])
        }
        self.columns_read, self.fields_emitted = set[str](), list[tuple[int, str, str]]()
        self._steps: list[tuple[Step, int, Inference]] = []
        self._compiled: dict[Any, Any] = {}
        self._apply = backend.extending.intrinsic(self._define_apply())
        own = root.__code__.co_varnames[: root.__code__.co_argcount]
        self.entry = self._dispatcher(root, (*own, *references.tables_of(root)), False)

    def callee(
        self, typing: Any, function: FunctionType, parameters: tuple[str, ...], given: tuple[Any, ...]
    ) -> callees.Callee:
        if not references.is_job_code(function):
            return callees.helper(
                self.linking,
                function,
                given,
                lambda: callees.compiled(typing, self._backend.bound(function), given),
            )
        if (function, parameters) not in self._compiled:
            self._compiled[function, parameters] = self._dispatcher(function, parameters, True)
        return callees.compiled(typing, self._compiled[function, parameters], given)

    def _dispatcher(self, function: FunctionType, parameters: tuple[str, ...], keeps_result: bool) -> Any:
        variables = {name: f"argument{place}" for place, name in enumerate(parameters)}
        blocks = Translation(self._methods).run(function, variables, keeps_result)
        scope: dict[str, Any] = {"__name__": __name__}
        # Were the steps not put in its place, this body would fail to compile.
        source = f"def job_code({', '.join(variables.values())}): return the_steps"
        exec(compile(source, NO_FILE, "exec"), scope)
        scope["job_code"].write_steps = functools.partial(self._write, blocks)
        return self._backend.jit(scope["job_code"])

    def _place(self, step: Step) -> int:
        if not step.line:
            return 0
        code, line = step.line
        function = next(place for place, known in enumerate(self._codes) if known is code)
        place = faults.Place(function, line - code.co_firstlineno, step.raised)
        if place not in self.places:
            self.places.append(place)
        return self.places.index(place) + 1

    def _define_apply(self) -> Callable[..., Any]:
        def apply(typing: Any, number: Any, *operands: Any) -> Any:
            if not isinstance(number, types.IntegerLiteral):
                raise TypingError("a literal is needed")  # Numba asks again, with literals.
            step, place, inference = self._steps[number.literal_value]
            assert step.operation
            result, problem = kinds.UNSETTLED, ""
            operation = functools.partial(_guarded, step.operation) if step.is_guarded else step.operation
            given = [types.none if each == types.Optional(kinds.UNSETTLED) else each for each in operands]
            try:
                if kinds.UNSETTLED not in given:
                    result, write = emitter.lowering(typing, operation, given, place, step.is_masked, self)
            except (NumbaError, LocatedError) as error:
                # Inference may yet widen an operand, as it does a variable that starts as None.
                problem = str(error)
            inference.typed[step] = Typed(given, result, problem)

            def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
                if result == kinds.UNSETTLED:
                    inference.require_dead(step, typing)
                    emitter.Emitter(context, builder, place).require(kinds.I1(0), faults.WRONG_TYPE)
                    return context.get_dummy_value()
                values = cgutils.unpack_tuple(builder, arguments[1], len(operands))
                none = context.get_dummy_value()
                return write(
                    context,
                    builder,
                    [none if a == types.none else b for a, b in zip(given, values, strict=True)],
                )

            return result(number, types.StarArgTuple.from_types(operands)), generate

        return apply

    def _write(self, written: Blocks, empty: Any) -> Any:
        ir: Any = inspect.getmodule(type(empty))  # Each back end has its own copy of the classes.
        definitions = defaultdict[str, list[Any]](list)
        scope, blocks, names = ir.Scope(None, empty.loc), dict[int, Any](), dict[str, str]()

        def variable(name: str) -> Any:
            return scope.get_or_define(names.setdefault(name, f"variable{len(names)}"), location)

        def assign(value: Any, name: str = "") -> Any:
            target = variable(name or f"constant.{len(names)}")
            blocks[label].append(ir.Assign(value, target, location))
            definitions[target.name].append(value)
            return target

        def read(operand: Operand) -> Any:
            if isinstance(operand, str):
                return variable(operand)
            if operand.value is None or isinstance(operand.value, int | str):
                return assign(ir.Const(operand.value, location))
            return assign(ir.Global("constant", operand.value, location))

        location, inference = empty.loc, Inference(written, self)
        for label, block in written.items():
            blocks[label] = ir.Block(scope, location)
            for place, name in enumerate(() if label else empty.arg_names):
                assign(ir.Arg(name, place, location), name)
            for step in block.steps:
                location = ir.Loc(step.line.code.co_filename, step.line.number) if step.line else location
                operands = list(map(read, step.operands))
                if step.is_primitive:
                    value = ir.Expr.call(
                        read(Constant(self._backend.bound(step.operation))), operands, (), location
                    )
                elif step.operation:
                    self._steps.append((step, self._place(step), inference))
                    number = read(Constant(len(self._steps) - 1))
                    value = ir.Expr.call(read(Constant(self._apply)), [number, *operands], (), location)
                else:
                    (value,) = operands
                assign(value, step.target)
            if block.condition:
                blocks[label].append(ir.Branch(variable(block.condition), *block.successors, location))
            elif block.successors:
                blocks[label].append(ir.Jump(*block.successors, location))
            elif block.returns:
                blocks[label].append(
                    ir.Return(assign(ir.Expr.cast(variable(block.returns), location)), location)
                )
            else:  # A step has returned its fault already.
                blocks[label].append(ir.StaticRaise(AssertionError, None, location))
        return ir.FunctionIR(
            blocks, False, empty.func_id, empty.loc, definitions, empty.arg_count, empty.arg_names
        )
