"""Makes a function for one record of a Streaming mapper, in which what the script prints is emitted.

The script itself runs here as far as its loop, so the function finds the patterns and tables that it has set up.
"""

import ast
import builtins
import importlib.util
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from types import FunctionType, SimpleNamespace
from typing import Any, NamedTuple, NoReturn

from hadoop_gpu.scripts.description import STANDARD_ERROR, STANDARD_OUTPUT
from hadoop_gpu.scripts.independence import require_independent
from hadoop_gpu.scripts.loops import Loop, find_loop
from hadoop_gpu.scripts.names import EXITS, STDERR, STDOUT, Names, NotCompiled, read_in

# The names that the translation adds.
_RECORD, _OUT, _EACH, _READY, _ARGUMENTS, _STR = (
    f"_streaming_{name}" for name in ("record", "out", "mapper", "ready", "arguments", "str")
)
_CHANNELS = {STDOUT: STANDARD_OUTPUT, STDERR: STANDARD_ERROR}


class Translated(NamedTuple):
    function: FunctionType
    # Whether each text is emitted with its channel as the value.
    writes_messages: bool


class _Ready(BaseException):
    """The script has come to its loop."""


def translate(words: Sequence[str], folder: str, shown_path: str) -> Translated:
    """Takes the script's name in the folder, and its arguments. Raises NotCompiled."""
    with open(os.path.join(folder, words[0]), "rb") as file:
        source = file.read()
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source, shown_path, "exec", dont_inherit=True)
            tree = ast.parse(importlib.util.decode_source(source))
    except (SyntaxError, ValueError) as error:
        raise NotCompiled(getattr(error, "lineno", 0) or 1, "it is not valid Python 3") from None
    names = Names(tree)
    _require_standard_modules(tree, [folder, os.path.dirname(os.path.realpath(file.name))])
    loop = find_loop(tree, names)
    if len(words) > 1 and any(names.dotted(each) == "fileinput.input" for each in ast.walk(loop.lines)):
        raise NotCompiled(loop.lines, "it reads the files that its arguments name")
    require_independent(tree, loop, names)
    rewriting = _Rewriting(tree, names, loop)
    names.require_pure()
    code = compile(ast.fix_missing_locations(rewriting.rewritten()), shown_path, "exec", dont_inherit=True)
    return Translated(_set_up(code, words, folder), rewriting.writes_messages)


def _require_standard_modules(tree: ast.Module, folders: list[str]) -> None:
    for node in ast.walk(tree):
        modules = [each.name for each in node.names] if isinstance(node, ast.Import) else []
        for module in [node.module or ""] if isinstance(node, ast.ImportFrom) else modules:
            files = (os.path.join(each, module + end) for each in folders for end in (".py", "/__init__.py"))
            if any(map(os.path.exists, files)):
                raise NotCompiled(node, f"it imports its own {module}, which only Python can run")


def _set_up(code: Any, words: Sequence[str], folder: str) -> FunctionType:
    refusals: list[NotCompiled] = []

    def refuse(reason: str) -> NoReturn:
        """It is also noted, since the script may catch it."""
        refusals.append(NotCompiled(sys._getframe(2).f_lineno, reason))
        raise refusals[-1]

    def ready(function: FunctionType) -> NoReturn:
        function.__name__ = "its loop"  # For the compiler's messages.
        raise _Ready(function)

    def open_shipped(file: Any, mode: str = "r", *more: Any, **named: Any) -> Any:
        if not isinstance(file, str) or os.path.isabs(file) or ".." in file or set(mode) - set("rbt"):
            refuse(f"it opens {file}, and not just to read one of the job's files")
        if "b" not in mode and len(more) < 2 and not named.get("encoding"):
            named["encoding"] = "utf-8"
        return open(os.path.join(folder, file), mode, *more, **named)

    out = SimpleNamespace(emit=lambda *_: refuse("it prints before its loop, once for each split"))
    own = {_READY: ready, _OUT: out, _ARGUMENTS: list(words), _STR: str}
    scope = {"__name__": "__main__", "__builtins__": vars(builtins) | {"open": open_shipped}, **own}
    try:
        exec(code, scope)
    except _Ready as found:
        if not refusals:
            return found.args[0]  # type: ignore[no-any-return,unused-ignore]
    except (Exception, SystemExit) as error:
        lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_globals is scope]
        refusals.append(NotCompiled(lines[-1], f"setting it up raised {error!r:.200}"))
    raise refusals[0] if refusals else NotCompiled(1, "it ends without reaching its loop")


class _Rewriting(ast.NodeTransformer):
    """Making it marks the uses of streams and arguments that it will replace."""

    def __init__(self, tree: ast.Module, names: Names, loop: Loop) -> None:
        self._tree, self._names, self._loop = tree, names, loop
        calls = [each for each in ast.walk(tree) if isinstance(each, ast.Call)]
        self._statements = {each.value for each in ast.walk(tree) if isinstance(each, ast.Expr)}
        self._channels = {call: channel for call in calls if (channel := self._channel_of(call))}
        self.writes_messages = STANDARD_ERROR in self._channels.values()
        self._flushes = {
            call
            for call in calls
            if names.dotted(call.func).replace(".buffer", "") in (f"{STDOUT}.flush", f"{STDERR}.flush")
        }
        outputs = [call for call, channel in self._channels.items() if channel == STANDARD_OUTPUT]
        if len({".buffer" in names.dotted(call.func) for call in outputs}) > 1:
            raise NotCompiled(outputs[-1], "it writes both text and bytes, whose order depends on buffering")
        exits = [call for call in calls if names.dotted(call.func) in EXITS]
        names.handled |= {loop.lines, *(call.func for call in (*self._channels, *self._flushes, *exits))}
        names.handled |= {
            each.value for call in self._channels for each in call.keywords if each.arg == "file"
        }
        self._arguments = {
            each
            for each in ast.walk(tree)
            if names.dotted(each) == "sys.argv" and isinstance(getattr(each, "ctx", None), ast.Load)
        }
        names.handled |= self._arguments
        self._printers = self._find_printers(calls)

    def rewritten(self) -> ast.Module:
        statement, block = self._loop.statement, self._loop.block
        self.visit(self._tree)
        each, call = ast.parse(f"def {_EACH}({_RECORD}, {_OUT}): pass\n{_READY}({_EACH})").body
        for node in (*ast.walk(each), *ast.walk(call)):
            ast.copy_location(node, statement)
        assert isinstance(each, ast.FunctionDef)
        each.body, place = [statement], block.index(statement)
        block[place : place + 1] = each, call
        return self._tree

    def visit(self, node: ast.AST) -> Any:
        if node is self._loop.lines:
            line = _RECORD + ".decode('utf-8', 'surrogateescape')" * (not self._loop.takes_bytes)
            lines = ast.parse(f"({line},)", mode="eval").body
            for each in ast.walk(lines):
                ast.copy_location(each, node)
            return lines
        if node in self._arguments:
            return ast.copy_location(_name(_ARGUMENTS), node)
        return super().visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if node.name in self._printers:
            (node.args.posonlyargs or node.args.args).insert(0, ast.arg(_OUT))
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = self._names.dotted(node.func)
        self.generic_visit(node)
        if node in self._flushes:
            return ast.copy_location(ast.Constant(None), node)
        if node in self._channels:
            text = _printed(node) if name == "print" else _written(node.args[0], ".buffer" in name)
            channel: list[ast.expr] = [ast.Constant(self._channels[node])] * self.writes_messages
            emit = ast.Attribute(_name(_OUT), "emit", ast.Load())
            return ast.copy_location(ast.Call(emit, [text, *channel], []), node)
        if isinstance(node.func, ast.Name) and node.func.id in self._printers:
            node.args.insert(0, _name(_OUT))
        return node

    def _channel_of(self, call: ast.Call) -> int | None:
        name, keywords = self._names.dotted(call.func), {each.arg: each.value for each in call.keywords}
        if name == "print" and keywords.keys() <= {"sep", "end", "file", "flush"}:
            stream = self._names.dotted(keywords.pop("file")) if "file" in keywords else STDOUT
            # The translation may work these out several times, or never.
            parts = (part for each in keywords.values() for part in ast.walk(each))
            acts = any(isinstance(part, ast.Call | ast.NamedExpr) for part in parts)
            return None if acts else _CHANNELS.get(stream)
        is_plain = len(call.args) == 1 and not keywords and not isinstance(call.args[0], ast.Starred)
        # `write` returns a count, which `emit` does not.
        if is_plain and name.endswith(".write") and call in self._statements:
            return _CHANNELS.get(name.removesuffix(".write").removesuffix(".buffer"))
        return None

    def _find_printers(self, calls: list[ast.Call]) -> set[str]:
        """The functions that print, or call one that does. Each gets `out` as a first argument."""
        functions = [
            each
            for each in ast.walk(self._tree)
            if isinstance(each, ast.FunctionDef | ast.Lambda)
            and each is not self._loop.function
            and each not in ast.walk(self._loop.statement)
        ]
        printers: list[ast.FunctionDef | ast.Lambda] = [
            each for each in functions if not self._channels.keys().isdisjoint(ast.walk(each))
        ]
        names, called = set[str](), {call.func for call in calls}
        for function in printers:
            if (
                not isinstance(function, ast.FunctionDef)
                or self._names.functions.get(function.name) is not function
            ):
                raise NotCompiled(function, "it prints inside a nested function or a method")
            uses = [each for each in read_in(self._tree) if each.id == function.name]
            for use in (each for each in uses if each not in called or function.decorator_list):
                raise NotCompiled(use, f"`{function.name}` prints, and is not simply called")
            names.add(function.name)
            printers += [
                each for each in functions if each not in printers and set(uses) & set(ast.walk(each))
            ]
        return names


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _printed(call: ast.Call) -> ast.expr:
    """The parts are emitted as a tuple, so that no new text has to hold them all."""
    keywords = {each.arg: each.value for each in call.keywords}
    between, end = _or_else(keywords.get("sep"), " "), _or_else(keywords.get("end"), "\n")
    if any(isinstance(each, ast.Starred) for each in call.args):
        first = call.args[0]
        items = (
            first.value
            if isinstance(first, ast.Starred) and len(call.args) == 1
            else ast.List(call.args, ast.Load())
        )
        each = ast.comprehension(ast.Name("item", ast.Store()), items, [], 0)
        texts = ast.GeneratorExp(ast.Call(_name(_STR), [_name("item")], []), [each])
        return _joined([ast.Call(ast.Attribute(between, "join", ast.Load()), [texts], []), end])
    parts = [part for each in call.args for part in (between, *_as_text(each))]
    return _joined([*parts[1:], end])


def _or_else(given: ast.expr | None, usual: str) -> ast.expr:
    if given is None or (isinstance(given, ast.Constant) and given.value is None):
        return ast.Constant(usual)
    is_none = ast.Compare(given, [ast.Is()], [ast.Constant(None)])
    return given if _is_text(given) else ast.IfExp(is_none, ast.Constant(usual), _written(given, False))


def _written(value: ast.expr, as_bytes: bool) -> ast.expr:
    """Python refuses to write a number, which `emit` would spell."""
    if not as_bytes and _is_text(value):
        return _joined(_as_text(value))
    return ast.BinOp(ast.Constant(b"" if as_bytes else ""), ast.Add(), value)


def _is_text(value: ast.expr) -> bool:
    match value:
        case ast.JoinedStr() | ast.Constant(str()) | ast.BinOp(ast.Constant(str()), ast.Mod() | ast.Add()):
            return True
        case ast.BinOp(_, ast.Add(), ast.Constant(str())) | ast.Call(
            ast.Attribute(ast.Constant(str()), "format" | "join")
        ):
            return True
    return False


def _as_text(value: ast.expr) -> list[ast.expr]:
    match value:
        case ast.JoinedStr(parts):
            return [each if isinstance(each, ast.Constant) else ast.JoinedStr([each]) for each in parts]
        case ast.Constant(constant):
            return [ast.Constant(str(constant))]
    return [value if _is_text(value) else ast.Call(_name(_STR), [value], [])]


def _joined(parts: list[ast.expr]) -> ast.expr:
    merged: list[ast.expr] = []
    for part in parts:
        match merged, part:
            case [*_, ast.Constant(str() as before)], ast.Constant(str() as text):
                merged[-1] = ast.Constant(before + text)
            case _:
                merged.append(part)
    return merged[0] if len(merged) == 1 else ast.Tuple(merged, ast.Load())
