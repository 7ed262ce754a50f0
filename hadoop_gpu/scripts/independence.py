"""Proves that a loop carries nothing from one line to the next. Whatever it cannot prove, it refuses."""

import ast
from collections.abc import Iterable, Iterator

from hadoop_gpu.scripts.loops import Loop
from hadoop_gpu.scripts.names import EXITS, Names, NotCompiled, bound_in, read_in

_CHANGING = """add append appendleft clear difference_update discard extend extendleft insert intersection_update
move_to_end pop popitem popleft remove reverse rotate setdefault sort subtract symmetric_difference_update update"""
_MAKERS = ("list", "sorted", "dict", "set", "bytearray", "re.findall", "re.split", "json.loads")
_MAKING_METHODS = ("split", "rsplit", "splitlines", "findall", "copy")
_COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
# The names that are sure to have been set for this line, or None where no path leads.
_Known = frozenset[str] | None


def require_independent(tree: ast.Module, loop: Loop, names: Names) -> None:
    for each in (loop.statement, *loop.generators):
        own = _variables_of(each)
        _Flow(own).block(each.body, _Flow(own).stored(each.target, frozenset()))
        for stop in _stops_in(each.body):
            raise NotCompiled(stop, "it may stop before the end of its input")
    own, inside = _variables_of(loop.statement), set(ast.walk(loop.statement))
    for name in _free_in(loop.statement.iter):
        if name.id in own:
            raise _carried(name)
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef | ast.Lambda) and function not in {*inside, loop.function}:
            for name in (each for each in _free_in(function) if each.id in own):
                raise NotCompiled(
                    name, f"a function reads the loop's variable `{name.id}`; pass it as an argument"
                )
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    for method in (node for node in ast.walk(tree) if isinstance(node, ast.Attribute) and node not in called):
        if _changes(method):
            raise _holds_state(method.value)
    containers = {name for name, value in _assignments(tree) if _is_container(value, names)}
    for part in _run_for_each_line(tree, loop, called):
        _require_no_changes(part, containers, names)


def _carried(name: ast.Name) -> NotCompiled:
    return NotCompiled(name, f"`{name.id}` may carry a value from one line to the next")


def _variables_of(node: ast.AST) -> frozenset[str]:
    """Those that it sets in the scope where it stands."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return frozenset([node.name])
    if isinstance(node, (*_COMPREHENSIONS, ast.Lambda)):
        return frozenset(each.target.id for each in ast.walk(node) if isinstance(each, ast.NamedExpr))
    own = [node.id] if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load) else []
    own += [node.name] if isinstance(node, ast.ExceptHandler) and node.name else []
    return frozenset(own).union(*map(_variables_of, ast.iter_child_nodes(node)))


def _free_in(node: ast.AST) -> list[ast.Name]:
    """The names that it reads from the scopes around it."""
    if isinstance(node, ast.Name):
        return read_in(node)
    inner = [name for child in ast.iter_child_nodes(node) for name in _free_in(child)]
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        own = {*bound_in(node.args)}.union(*map(_variables_of, ast.iter_child_nodes(node)))
        return [name for name in inner if name.id not in own]
    if isinstance(node, _COMPREHENSIONS):
        own = {name for each in node.generators for name in bound_in(each.target)}
        return _free_in(node.generators[0].iter) + [name for name in inner if name.id not in own]
    return inner


def _stops_in(nodes: Iterable[ast.AST], in_inner_loop: bool = False) -> Iterator[ast.AST]:
    for node in nodes:
        if isinstance(node, ast.Return) or (isinstance(node, ast.Break) and not in_inner_loop):
            yield node
        elif isinstance(node, ast.For | ast.While):
            yield from _stops_in(node.body, True)
            yield from _stops_in(node.orelse, in_inner_loop)
        else:
            yield from _stops_in(ast.iter_child_nodes(node), in_inner_loop)


def _run_for_each_line(tree: ast.Module, loop: Loop, called: set[ast.expr]) -> list[ast.AST]:
    """The loop, and every function that it may reach by any name."""
    definitions: list[tuple[str, ast.AST]] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node is not loop.function:
            definitions.append((node.name, node))
        elif isinstance(node, ast.Assign):
            held = [each for each in ast.walk(node.value) if isinstance(each, ast.Lambda)]
            definitions += [
                (name, each) for target in node.targets for name in bound_in(target) for each in held
            ]
    # A function that is not simply called may have been given another name.
    passed = {each.id for each in read_in(tree) if each not in called}
    parts: list[ast.AST] = [loop.statement, *(node for name, node in definitions if name in passed)]
    for part in parts:
        used = {each.id for each in read_in(part)}
        parts += [node for name, node in definitions if name in used and node not in parts]
    return parts


def _require_no_changes(part: ast.AST, containers: set[str], names: Names) -> None:
    """Only what was made for this line may be changed. `containers` names the script's lists, dicts and sets."""
    assigned = _assignments(part)
    grown = [node for node in ast.walk(part) if isinstance(node, ast.AugAssign)]
    made = [name for name, value in assigned if _is_new(value, names)]
    made += [node.target.id for node in grown if isinstance(node.target, ast.Name)]
    bound = list(bound_in(part))
    aliases = {name for name, value in assigned if ast.unparse(value) in containers}
    changed: list[ast.expr] = [
        node.target
        for node in grown
        if _is_container(node.value, names)
        or ast.unparse(node.value) in containers
        or ast.unparse(node.target) in aliases
    ]
    for node in ast.walk(part):
        if names.dotted(node) in EXITS:
            raise NotCompiled(node, "it may stop before the end of its input")
        if names.dotted(node) == "open":
            raise NotCompiled(node, "its loop opens a file")
        if isinstance(node, ast.Attribute | ast.Subscript) and (
            _changes(node) or not isinstance(node.ctx, ast.Load)
        ):
            changed.append(node.value)
    for holder in changed:
        if not 0 < made.count(name := ast.unparse(holder)) == bound.count(name):
            raise _holds_state(holder)


def _holds_state(holder: ast.expr) -> NotCompiled:
    return NotCompiled(holder, f"`{ast.unparse(holder)}` may carry values from one line to the next")


def _assignments(part: ast.AST) -> list[tuple[str, ast.expr]]:
    statements = (node for node in ast.walk(part) if isinstance(node, ast.Assign))
    return [
        (each.id, node.value) for node in statements for each in node.targets if isinstance(each, ast.Name)
    ]


def _changes(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and node.attr in _CHANGING.split()


def _is_container(value: ast.expr, names: Names) -> bool:
    """Whether it makes a list, a dict or a set."""
    if isinstance(value, ast.Call):
        return getattr(value.func, "attr", "") in _MAKING_METHODS or names.dotted(value.func) in _MAKERS
    return isinstance(value, ast.List | ast.Dict | ast.Set | ast.ListComp | ast.SetComp | ast.DictComp)


def _is_new(value: ast.expr, names: Names) -> bool:
    is_slice = isinstance(value, ast.Subscript) and isinstance(value.slice, ast.Slice)
    return is_slice or isinstance(value, ast.BinOp | ast.Constant) or _is_container(value, names)


def _meet(*paths: _Known) -> _Known:
    taken = [each for each in paths if each is not None]
    return frozenset.intersection(*taken) if taken else None


class _Flow:
    """Follows every path through a loop's body, on which each of its variables must be set before it is read."""

    def __init__(self, variables: frozenset[str]) -> None:
        self._variables = variables

    def block(self, statements: list[ast.stmt], known: _Known) -> _Known:
        for statement in statements:
            known = known if known is None else self._statement(statement, known)
        return known

    def stored(self, target: ast.expr, known: frozenset[str]) -> frozenset[str]:
        return self._value(target, known) | _variables_of(target)

    def _statement(self, statement: ast.stmt, known: frozenset[str]) -> _Known:
        match statement:
            case ast.Assign(targets, value):
                known = self._value(value, known)
                for target in targets:
                    known = self.stored(target, known)
                return known
            case ast.AnnAssign(target, _, ast.expr() as value):
                return self.stored(target, self._value(value, known))
            case ast.AugAssign(ast.Name(name) as target) if name not in known:
                raise _carried(target)
            case ast.If(test, body, otherwise):
                passed, failed = self._test(test, known)
                return _meet(self.block(body, passed), self.block(otherwise, failed))
            case ast.For(target, iterable, body, otherwise):
                known = self._value(iterable, known)
                self.block(body, self.stored(target, known))
                self.block(otherwise, known)
                return known
            case ast.While(test, body, otherwise):
                passed, failed = self._test(test, known)
                self.block(body, passed)
                self.block(otherwise, failed)
                return passed & failed
            case ast.Try(body, handlers, otherwise, last):
                ends = [self.block(otherwise, self.block(body, known))]
                for handler in handlers:
                    own = frozenset(filter(None, [handler.name]))
                    self._value(handler.type or ast.Constant(None), known)
                    ends.append(None if (end := self.block(handler.body, known | own)) is None else end - own)
                self.block(last, known)
                return self.block(last, _meet(*ends))
            case ast.Continue() | ast.Break() | ast.Raise() | ast.Return():
                self._value(statement, known)
                return None
            case ast.Assert():
                self._value(statement, known)
                return known
            case ast.Expr() | ast.AugAssign() | ast.Pass():
                return self._value(statement, known)
        raise NotCompiled(statement, f"its loop has the statement `{ast.unparse(statement).split()[0]}`")

    def _test(self, test: ast.expr, known: frozenset[str]) -> tuple[frozenset[str], frozenset[str]]:
        """Returns what is known if it holds, and what if it does not."""
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            return self._test(test.operand, known)[::-1]
        if not isinstance(test, ast.BoolOp):
            return (known := self._value(test, known)), known
        is_or, cut_short = isinstance(test.op, ast.Or), []
        for operand in test.values:
            outcomes = self._test(operand, known)
            known = outcomes[is_or]
            cut_short.append(outcomes[not is_or])
        early = frozenset.intersection(*cut_short)
        return (early, known) if is_or else (known, early)

    def _value(self, node: ast.AST, known: frozenset[str]) -> frozenset[str]:
        match node:
            case ast.Name(name, ast.Load()) if name in self._variables - known:
                raise _carried(node)
            case ast.NamedExpr(target, value):
                return self._value(value, known) | {target.id}
            case ast.BoolOp():
                return frozenset.intersection(*self._test(node, known))
            case ast.IfExp(test, body, otherwise):
                passed, failed = self._test(test, known)
                return self._value(body, passed) & self._value(otherwise, failed)
            case ast.Compare(left, _, [first, *later]):
                known = self._value(first, self._value(left, known))
                self._value(ast.Tuple(later), known)
                return known
            case ast.Dict(keys, values):
                pairs = [each for pair in zip(keys, values, strict=True) for each in pair if each]
                return self._value(ast.Tuple(pairs), known)
            case ast.Lambda(arguments, body):
                self._value(body, self._value(arguments, known) | {*bound_in(arguments)})
                return known
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                inner = known
                for each in node.generators:
                    inner = self.stored(each.target, self._value(each.iter, inner))
                    for test in each.ifs:
                        inner = self._test(test, inner)[0]
                self._value(
                    ast.Tuple([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]), inner
                )
                return known
        for child in ast.iter_child_nodes(node):
            known = self._value(child, known)
        return known
