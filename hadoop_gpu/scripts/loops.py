"""Finds a script's loop over standard input, and checks that nothing but setting up surrounds it."""

import ast
from typing import NamedTuple

from hadoop_gpu.scripts.names import EXITS, STDERR, STDIN, STDOUT, YIELDS, Names, NotCompiled

_ANY_LINES = (STDIN, "fileinput.input")
_PLAIN = ast.Name | ast.Attribute | ast.Constant | ast.Tuple | ast.UnaryOp | ast.unaryop | ast.Load


class Loop(NamedTuple):
    statement: ast.For
    # The statements among which it stands, and the function that has those, if any.
    block: list[ast.stmt]
    function: ast.FunctionDef | None
    # The part of its iterable that gives the lines, and whether those are bytes.
    lines: ast.expr
    takes_bytes: bool
    # The script's own generators through which the lines pass, each by its loop.
    generators: list[ast.For]


def find_loop(tree: ast.Module, names: Names) -> Loop:
    block, function = tree.body, None
    while (last := _last_step(block, names)) is not None:
        if isinstance(last, ast.For) and (loop := _as_loop(last, block, function, names)):
            return loop
        if isinstance(last, ast.If) and _is_main_test(last.test) and not last.orelse:
            block = last.body
        elif called := _called_last(last, names):
            block, function = called.body, called
        else:
            break
    raise _why_no_loop(tree, names, last)


def _why_no_loop(tree: ast.Module, names: Names, last: ast.stmt | None) -> NotCompiled:
    def reads(node: ast.AST) -> bool:
        return any(names.dotted(each).startswith(_ANY_LINES) for each in ast.walk(node))

    loop = next((each for each in ast.walk(tree) if isinstance(each, ast.For) and reads(each.iter)), None)
    if loop and last and loop is not last and loop not in ast.walk(last) and last.lineno > loop.lineno:
        return NotCompiled(last, "it does more after its loop over standard input")
    if loop and loop is last:
        return NotCompiled(loop, f"`{ast.unparse(loop.iter)}` may carry something from one line to the next")
    place = loop or next((each for each in ast.walk(tree) if names.dotted(each).startswith(_ANY_LINES)), last)
    return NotCompiled(place or 1, "it does not end in one plain `for` loop over standard input")


def _last_step(block: list[ast.stmt], names: Names) -> ast.stmt | None:
    return next((each for each in reversed(block) if not _does_nothing(each, names)), None)


def _does_nothing(statement: ast.stmt, names: Names) -> bool:
    """At the end of a script."""
    match statement:
        case ast.Pass() | ast.Expr(ast.Constant()) | ast.Return(None | ast.Constant(None | 0)):
            return True
        case ast.Expr(ast.Call(function, [] | [ast.Constant(None | 0)], [])):
            return names.dotted(function) in (*EXITS, f"{STDOUT}.flush", f"{STDERR}.flush")
    return False


def _is_main_test(test: ast.expr) -> bool:
    return ast.unparse(test) in ("__name__ == '__main__'", "'__main__' == __name__")


def _called_last(statement: ast.stmt, names: Names) -> ast.FunctionDef | None:
    """Takes `main()` or `sys.exit(main())`, for a function that nothing else calls."""
    call = statement.value if isinstance(statement, ast.Expr | ast.Return) else None
    if isinstance(call, ast.Call) and names.dotted(call.func) in EXITS and len(call.args) == 1:
        call = call.args[0]
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name) or names.read[call.func.id] != 1:
        return None
    function = names.functions.get(call.func.id)
    if not function or function.decorator_list or any(isinstance(each, ast.Starred) for each in call.args):
        return None
    parameters = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
    given = dict(zip(reversed(parameters), reversed(function.args.defaults), strict=False))
    given |= dict(zip(parameters, call.args, strict=False)) | {
        each.arg or "": each.value for each in call.keywords
    }
    for name, value in given.items():
        if names.dotted(value) in (STDIN, STDOUT, STDERR) and names.bound[name] == 1 and "" not in given:
            names.alias(name, value)
    return function


def _as_loop(
    statement: ast.For, block: list[ast.stmt], function: ast.FunctionDef | None, names: Names
) -> Loop | None:
    place, iterable, generators = block.index(statement), statement.iter, list[ast.For]()
    match block[:place], iterable:
        case [*_, ast.Assign([ast.Name(name)], value)], ast.Name(used) if (
            name == used and names.bound[name] == names.read[name] == 1 and not names.dotted(iterable)
        ):
            iterable = value
    if (lines := _lines_in(iterable, names, generators)) is None:
        return None
    if statement.orelse:
        raise NotCompiled(statement.orelse[0], "it does more after its loop over standard input")
    if iterable is not statement.iter:
        block[place - 1], statement.iter = ast.copy_location(ast.Pass(), block[place - 1]), iterable
    takes_bytes = any(names.dotted(each) == f"{STDIN}.buffer" for each in ast.walk(lines))
    return Loop(statement, block, function, lines, takes_bytes, generators)


def _lines_in(iterable: ast.expr, names: Names, generators: list[ast.For]) -> ast.expr | None:
    """Looks through whatever treats each line by itself."""
    streams = STDIN, f"{STDIN}.buffer"
    match iterable:
        case _ if names.dotted(iterable) in streams:
            return iterable
        case ast.Call(function, [], []) if names.dotted(function).removesuffix(".readlines") in (
            *streams,
            "fileinput.input",
        ):
            return iterable
        case ast.Call(function, [each, inner], []) if names.dotted(function) in ("map", "filter"):
            return _lines_in(inner, names, generators) if _is_fixed(each) else None
        case ast.GeneratorExp(_, [first, *_]) if not any(
            isinstance(n, ast.NamedExpr) for n in ast.walk(iterable)
        ):
            return _lines_in(first.iter, names, generators)
        case ast.Call(ast.Name(name), [inner, *others], named) if name in names.functions and (
            loop := _only_loop(names.functions[name])
        ):
            generators.append(loop)
            if all(map(_is_fixed, [*others, *(each.value for each in named)])):
                return _lines_in(inner, names, generators)
    return None


def _is_fixed(argument: ast.expr) -> bool:
    """The script works such an argument out once, and its translation for every line."""
    if isinstance(argument, ast.Lambda):
        return not argument.args.defaults and not argument.args.kwonlyargs
    return all(isinstance(each, _PLAIN) for each in ast.walk(argument))


def _only_loop(function: ast.FunctionDef) -> ast.For | None:
    """Returns the loop of a generator that does nothing but go through its first argument."""
    body = function.body[ast.get_docstring(function) is not None :]
    match body, function.args:
        case [ast.For(_, ast.Name(used), _, []) as loop], ast.arguments([], [ast.arg(name), *_]):
            uses = sum(isinstance(each, ast.Name) and each.id == name for each in ast.walk(loop))
            yields = any(isinstance(each, YIELDS) for each in ast.walk(loop))
            return loop if used == name and uses == 1 and yields and not function.decorator_list else None
    return None
