"""Walks one inlined call's instructions with a stack of operands, and writes their steps."""

import builtins
import functools
import inspect
import operator
from collections import defaultdict
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any, NamedTuple, Protocol

from hadoop_gpu.kernels import references
from hadoop_gpu.kernels.compiler.checked import exceptions, loops, operators, rewrites, sequences
from hadoop_gpu.kernels.compiler.checked.bytecode import (
    NEXT_DROPS_ITERATOR,
    NULL,
    Body,
    Handler,
    Instruction,
)
from hadoop_gpu.kernels.compiler.checked.known import Display, Generator, Keywords, Nested, is_a, value_of
from hadoop_gpu.kernels.compiler.checked.objects import CANNOT_ALLOCATE, UNKNOWN_LENGTH, UNORDERED
from hadoop_gpu.kernels.compiler.checked.steps import Constant, Line, Operand, Step
from hadoop_gpu.kernels.compiler.checked.variables import Variable, Variables
from hadoop_gpu.kernels.compiler.checked.writer import Edge, as_table

_MISSING = {
    "before_with load_special": "job code cannot use `with`, as it has no files or locks",
    "import_name": "job code cannot import; move the import to the top of the file",
    "store_global delete_global": "job code cannot change a global, since records run side by side; emit the value "
    "and combine it, or use a counter",
    "store_attr delete_attr": "job code cannot set an attribute; use a variable",
    "load_build_class": "job code cannot define a class; define a NamedTuple at the top of the file",
    "delete_subscr": "job code cannot delete an item; use `pop`, or a slice",
    "get_yield_from_iter": "job code cannot use `yield from`; write a loop that yields",
    "build_set set_add set_update": CANNOT_ALLOCATE,
    "match_sequence match_mapping match_class": "in job code, `match` takes only constants; use `if`",
}
# The iterator of an empty constant. Its loop is left out, since no type is known for its items.
_NO_ITEMS = Constant(())


class Calling(rewrites.Calling, Protocol):
    variables: Variables

    def call_with(
        self, callee: Operand, given: list[Operand], named: dict[str, Operand], rest: Operand | None
    ) -> Operand: ...

    def run_generator(self, generator: Generator) -> "Frame": ...


class _Shadowed(NamedTuple):
    """On the stack while a comprehension has a variable of its own under this name."""

    name: str
    variable: Variable


class _Handling(NamedTuple):
    """On the stack inside an `except` or `finally` block."""

    exception: Operand


class Frame:
    def __init__(self, calling: Calling, function: FunctionType) -> None:
        self._calling, self._writer, self._variables = calling, calling.writer, calling.variables
        self._function, self._body, self._number = (
            function,
            Body(function.__code__),
            self._writer.new_number(),
        )
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        self._closure = {name: cell.cell_contents for name, cell in cells}
        self._stack: list[Operand] = []
        self._arrivals: dict[int, list[Edge]] = defaultdict(list)
        # For each loop that has begun, the block at which a further turn starts.
        self._turns: dict[int, int] = {}
        self._outer_handler, self._has_left = self._writer.handler, False
        if self._outer_handler and function.__code__.co_flags & inspect.CO_GENERATOR:
            self._outer_handler = functools.partial(self._leave_generator, self._outer_handler)
        # The stack of each is the value. A generator also has the block at which it goes on after each `yield`.
        self.returns, self.yields, self.resumptions = list[Edge](), list[Edge](), list[int]()

    def run(self, arguments: dict[str, Operand]) -> None:
        writer, code, body = self._writer, self._function.__code__, self._body
        is_users, caller_line, caller_handler = (
            references.is_users(self._function),
            writer.line,
            writer.handler,
        )
        for name in dict.fromkeys((*code.co_varnames, *code.co_cellvars)):
            # From Python 3.12 on, a comprehension's variable is listed, and may have the name of an outer one.
            if name not in self._closure:
                self._variables.unbind(self._variable(name))
        for name, value in arguments.items():
            self._variables.assign(self._variable(name), value)
        self._arrivals[0].append(writer.edge([]))
        for self._label in body.order:
            if not self._arrivals[self._label]:
                continue
            self._stack, self._has_left = writer.join(self._arrivals[self._label]), False
            if self._label in body.loops:
                self._begin_loop()
            for instruction in body.blocks[self._label]:
                self._now = instruction
                if is_users:
                    writer.line = Line(code, self._now.line)
                handler = self._now.handler
                writer.handler = functools.partial(self._catch, handler) if handler else self._outer_handler
                if not self._has_left:
                    self._run(self._now)
        writer.line, writer.handler = caller_line, caller_handler

    def _run(self, instruction: Instruction) -> None:
        if method := getattr(self, f"_on_{instruction.name}", None):
            return method(instruction.argument)  # type: ignore[no-any-return,unused-ignore]
        reasons = (reason for names, reason in _MISSING.items() if instruction.name in names.split())
        raise self._writer.refuse(next(reasons, "this statement is not available in job code"))

    def _push(self, *operands: Operand) -> None:
        self._stack += operands

    def _pop(self) -> Operand:
        return self._writer.made(self._stack.pop())

    def _pop_many(self, count: int) -> list[Operand]:
        return [self._pop() for _ in range(count)][::-1]

    def _on_nothing(self, _: Any) -> None:
        pass

    def _on_constant(self, value: Any) -> None:
        self._push(Constant(value))

    def _on_drop(self, _: Any) -> None:
        self._stack.pop()

    def _on_copy(self, depth: int) -> None:
        self._stack[-depth] = self._writer.made(self._stack[-depth])
        self._push(self._stack[-depth])

    def _on_swap(self, depth: int) -> None:
        self._stack[-1], self._stack[-depth] = self._stack[-depth], self._stack[-1]

    # Variables.

    def _variable(self, name: str) -> Variable:
        shadows = [
            each for each in map(value_of, self._stack) if type(each) is _Shadowed and each.name == name
        ]
        if shadows or name in self._closure:
            return shadows[-1].variable if shadows else self._closure[name]  # type: ignore[no-any-return,unused-ignore]
        return Variable(name, self._number, name in self._body.assigned_once)

    def _on_shadow(self, name: str) -> None:
        self._variables.unbind(variable := Variable(name, self._writer.new_number(), False))
        self._push(Constant(_Shadowed(name, variable)))

    def _on_load(self, name: str) -> None:
        code, variable = self._function.__code__, self._variable(name)
        if type(variable) is not Variable:
            self._push(self._variables.of_global(name, variable))
        elif name in (*code.co_cellvars, *code.co_freevars):  # Any call may assign it.
            self._push(self._writer.held(self._variables.read(variable)))
        else:
            self._push(self._variables.read(variable))

    def _on_store(self, name: str) -> None:
        if is_a(value := self._pop(), _Shadowed):
            return
        if type(variable := self._variable(name)) is not Variable:
            raise self._writer.refuse(_MISSING["store_global delete_global"])
        self._stack = [self._writer.copy(each) if _is(each, variable) else each for each in self._stack]
        self._variables.assign(variable, value)

    def _on_delete(self, name: str) -> None:
        self._variables.read(self._variable(name))
        self._variables.unbind(self._variable(name))

    def _on_global(self, name: str) -> None:
        scope = self._function.__globals__ if name in self._function.__globals__ else vars(builtins)
        if name not in scope:
            raise self._writer.refuse(f"`{name}` is not defined")
        self._push(self._variables.of_global(name, scope[name]))

    # Jumps.

    def _go(self, label: int, stack: list[Operand]) -> None:
        if label in self._turns:
            self._writer.block.successors = (self._turns[label],)
        else:
            self._arrivals[label].append(self._writer.edge(stack))

    def _on_jump(self, label: int) -> None:
        self._go(label, self._stack)

    def _on_branch(self, argument: tuple[int, bool, bool]) -> None:
        (label, when, drops_otherwise), writer, tested = argument, self._writer, self._pop()
        if (truth := writer.truth_of(tested)) is not None:
            self._has_left = truth == when
            if self._has_left:
                self._go(label, self._stack)
        else:
            taken, other = writer.branch(tested)[:: 1 if when else -1]
            writer.block, stack = taken, list(self._stack)
            if not when and stack and stack[-1] is tested:  # It is the left side of an `and`.
                stack[-1] = writer.step(operators.if_false, tested, passes_mask=(0,), is_pure=True)
            self._go(label, stack)
            writer.block = other
        del self._stack[len(self._stack) - drops_otherwise :]

    def _on_return(self, _: Any) -> None:
        self.returns.append(self._writer.edge([self._pop()]))

    # Loops.

    def _begin_loop(self) -> None:
        writer, stack = self._writer, self._stack
        if len(stack) > 1 and is_a(stack[-2], Display):  # A comprehension fills it.
            stack[-2] = writer.made(stack[-2])
        stack[:] = [writer.copy(each) if isinstance(each, str) and "." in each else each for each in stack]
        writer.assigned -= {self._variable(name).label for name in self._body.deleted}
        takes_items = any(each.name == "next" for each in self._body.blocks[self._label])
        if not (takes_items and is_a(stack[-1], Generator)):
            self._turns[self._label] = writer.begin_loop()

    def _on_iterate(self, _: Any) -> None:
        items = self._writer.fixed(self._stack.pop())
        if is_a(items, frozenset):
            raise self._writer.refuse(UNORDERED)
        if is_a(items, tuple, references.GlobalList) and not self._writer.truth_of(items):
            items = _NO_ITEMS
        elif not is_a(items, Generator):
            items = self._writer.step(loops.start, as_table(items))
        self._push(items)

    def _on_next(self, label: int) -> None:
        writer, ended = self._writer, self._stack[:-1] if NEXT_DROPS_ITERATOR else self._stack
        if is_a(self._stack[-1], tuple):
            self._go(label, ended)
            self._has_left = True
            return
        if not is_a(self._stack[-1], Generator):
            pair = writer.step(loops.advance, self._stack[-1])
            onward, writer.block = writer.branch(pair, loops.has_next)
            self._go(label, ended)
            writer.block = onward
            self._push(writer.step(loops.next_item, pair, is_pure=True))
            return
        inner = self._calling.run_generator(value_of(self._stack[-1]))
        if inner.returns:
            writer.join([each._replace(stack=[]) for each in inner.returns])
            self._go(label, ended)
        self._has_left = not inner.yields
        if inner.yields:
            numbered = [
                each._replace(stack=[*each.stack, Constant(at)]) for at, each in enumerate(inner.yields)
            ]
            item, number = writer.join(numbered)
            self._push(writer.held(item))
            self._turns[self._label] = writer.switch(number, inner.resumptions)

    def _on_yield(self, _: Any) -> None:
        if self._now.handler:
            raise self._writer.refuse("job code cannot yield inside `try`; yield after it")
        self.yields.append(self._writer.edge([self._pop()]))
        self._writer.block = self._writer.new_block()
        self.resumptions.append(self._writer.block.label)
        self._push(Constant(None))

    # Exceptions.

    def _catch(self, handler: Handler, exception: Operand) -> None:
        self._go(
            handler.offset, [*self._stack[: handler.depth], *[Constant(0)] * handler.has_place, exception]
        )

    def _leave_generator(self, handler: Callable[[Operand], None], exception: Operand) -> None:
        """Python turns a StopIteration that leaves a generator into another exception."""
        writer = self._writer
        if any(issubclass(each, StopIteration) for each in writer.raised):
            check = functools.partial(exceptions.forbid, StopIteration, writer.raised)
            writer.block.steps.append(Step(writer.new_variable(), check, [exception], writer.line))
        handler(exception)

    def _on_handle(self, _: Any) -> None:
        exception = self._stack[-1]
        self._stack.insert(-1, Constant(_Handling(exception)))

    def _on_matches(self, _: Any) -> None:
        classes = value_of(self._pop())
        classes = classes if isinstance(classes, tuple) else (classes,)
        if not all(isinstance(each, type) and issubclass(each, BaseException) for each in classes):
            raise self._writer.refuse(
                "`except` needs exception classes that are known when the job is compiled"
            )
        test = functools.partial(exceptions.matches, classes, self._writer.raised)
        self._push(self._writer.step(test, self._stack[-1], is_pure=True))

    def _on_raise(self, count: int) -> None:
        handled = [each.exception for each in map(value_of, self._stack) if type(each) is _Handling]
        self._writer.throw(self._pop_many(count)[0] if count else handled[-1] if handled else Constant(None))

    def _on_reraise(self, _: Any) -> None:
        self._writer.throw(self._pop())

    # Values.

    def _on_apply(self, argument: tuple[Any, int]) -> None:
        function, count = argument
        if function is bool and self._is_only_tested():
            return
        if function is operator.contains:
            self._stack[-2] = self._writer.fixed(self._stack[-2])
        self._push(self._variables.with_table(self._calling.call(function, *self._pop_many(count))))

    def _is_only_tested(self) -> bool:
        block = self._body.blocks[self._label]
        later = block[next(at for at, each in enumerate(block) if each is self._now) + 1 :]
        return next(each.name for each in later if each.name != "nothing") == "branch"

    def _on_set_item(self, _: Any) -> None:
        value, holder, index = self._pop_many(3)
        self._calling.call(operator.setitem, holder, index, value)

    def _on_attribute(self, name: str) -> None:
        self._push(self._variables.with_table(self._writer.attribute(self._pop(), name, False)))

    def _on_method(self, name: str) -> None:
        self._push(self._writer.attribute(self._pop(), name, True), Constant(NULL))

    def _on_unpack(self, count: int) -> None:
        items = self._writer.fixed(self._stack.pop())
        if is_a(items, Generator):
            items = self._calling.call(sequences.first_items, items, Constant(count + 1))
        self._push(*self._writer.unpack(items, count)[::-1])

    def _on_unpack_ex(self, counts: int) -> None:
        writer, (after, before), items = self._writer, divmod(counts, 256), self._pop()
        items = self._calling.call(list, items) if is_a(items, Generator) else items
        items = writer.step(functools.partial(sequences.at_least, before + after), items)
        places = [*range(before), slice(before, -after or None), *range(-after, 0)]
        parts = [writer.apply(operator.getitem, [items, Constant(each)]) for each in places]
        parts[before] = writer.new_list(writer.step(sequences.as_list, parts[before]))
        self._push(*parts[::-1])

    def _on_build_tuple(self, count: int) -> None:
        self._push(self._writer.build_tuple(self._pop_many(count)))

    def _on_build_list(self, count: int) -> None:
        self._push(
            Constant(Display(tuple((self._writer.held(each), False) for each in self._pop_many(count))))
        )

    def _on_list_append(self, depth: int, has_star: bool = False) -> None:
        item = self._pop()
        if not is_a(holder := self._stack[-depth], Display):
            self._calling.call(self._writer.attribute(holder, "append", True), item)
            return
        added = [
            (self._calling.call(list, item) if is_a(item, Generator) else self._writer.held(item), has_star)
        ]
        if has_star and is_a(item, tuple):
            added = [(Constant(each), False) for each in value_of(item)]
        self._stack[-depth] = Constant(Display((*value_of(holder).items, *added)))

    def _on_list_extend(self, depth: int) -> None:
        self._on_list_append(depth, True)

    def _on_list_to_tuple(self, _: Any) -> None:
        if not is_a(self._stack[-1], Display):
            raise self._writer.refuse(UNKNOWN_LENGTH)
        self._push(Constant(value_of(self._stack.pop())._replace(kind=tuple)))

    def _on_build_map(self, count: int) -> None:
        items = self._pop_many(2 * count)
        self._push(self._keywords({}, items[::2], items[1::2]))

    def _on_build_const_key_map(self, count: int) -> None:
        keys: list[Operand] = list(map(Constant, value_of(self._pop())))
        self._push(self._keywords({}, keys, self._pop_many(count)))

    def _on_map_add(self, depth: int) -> None:
        key, value = self._pop_many(2)
        if depth > 1:
            raise self._writer.refuse(CANNOT_ALLOCATE)
        self._push(self._keywords(value_of(self._pop()).items, [key], [value]))

    def _on_dict_update(self, _: Any) -> None:
        first, second = self._pop_many(2)
        if not is_a(second, Keywords):
            raise self._writer.refuse(
                "in job code, ** takes only a dict that is written out; name each argument"
            )
        if self._now.name == "dict_merge" and value_of(first).items.keys() & value_of(second).items:
            raise self._writer.refuse("a keyword is given twice")
        self._push(Constant(Keywords(value_of(first).items | value_of(second).items)))

    _on_dict_merge = _on_dict_update

    def _keywords(self, earlier: dict[Any, Operand], keys: list[Operand], values: list[Operand]) -> Constant:
        if not all(is_a(key, str, bytes, int, float, bool, type(None)) for key in keys):
            raise self._writer.refuse(CANNOT_ALLOCATE)
        added = zip(map(value_of, keys), map(self._writer.held, values), strict=True)
        return Constant(Keywords(earlier | dict(added)))

    def _on_convert(self, how: int) -> None:
        if how:
            self._push(self._calling.call((str, repr, ascii)[how - 1], self._pop()))

    def _on_format(self, _: Any) -> None:
        self._push(self._calling.call(format, *self._pop_many(2)))

    def _on_build_string(self, count: int) -> None:
        self._push(self._writer.concatenated(self._pop_many(count)))

    # Functions.

    def _on_make_function(self, _: Any) -> None:
        code = value_of(self._pop())
        cells = tuple(CellType(self._variable(name)) for name in code.co_freevars)
        self._push(
            Constant(
                Nested(FunctionType(code, self._function.__globals__, None, None, cells), {}), code.co_name
            )
        )

    def _on_set_function_part(self, part: str) -> None:
        value, made = self._pop_many(2)
        function, defaults = value_of(made)
        code = function.__code__
        if part == "defaults":
            given = self._writer.items_of(value)
            function.__defaults__ = (None,) * len(given)
            defaults |= zip(code.co_varnames[code.co_argcount - len(given) :], given, strict=False)
        elif part == "keyword defaults":
            function.__kwdefaults__ = dict.fromkeys(value_of(value).items)
            defaults |= value_of(value).items
        self._push(made)

    def _callee(self) -> list[Operand]:
        """The function, and then the first argument if that lies beside it."""
        return [each for each in self._pop_many(2) if value_of(each) is not NULL]

    def _on_call(self, count: int) -> None:
        names = value_of(self._stack.pop())
        given = [self._stack.pop() for _ in range(count)][::-1]
        callee, *first = self._callee()
        if getattr(value_of(callee), "name", "") == "join":
            given = list(map(self._writer.fixed, given))
        given, count = list(map(self._writer.made, given)), count - len(names)
        named = dict(zip(names, given[count:], strict=True))
        self._push(self._calling.call_with(callee, [*first, *given[:count]], named, None))

    def _on_call_spread(self, _: Any) -> None:
        keywords, spread = self._stack.pop(), self._stack.pop()
        items = list(value_of(spread).items) if is_a(spread, Display) else [(spread, True)]
        first_star = next((at for at, (_, has_star) in enumerate(items) if has_star), len(items))
        rest = items[first_star:]
        whole = Constant(Display(tuple(rest), tuple))
        self._push(
            self._calling.call_with(
                self._callee()[0],
                [item for item, _ in items[:first_star]],
                value_of(keywords).items if is_a(keywords, Keywords) else {},
                self._writer.made(whole) if rest[1:] else rest[0][0] if rest else None,
            )
        )


def _is(operand: Operand, variable: Variable) -> bool:
    return isinstance(operand, str) and operand == variable.label
