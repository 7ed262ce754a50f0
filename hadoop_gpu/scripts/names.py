"""What the names in a script stand for, and whether all that it uses gives the same result anywhere, at any time."""

import ast
import builtins
import sys
from collections import Counter
from collections.abc import Iterator

STDIN, STDOUT, STDERR = "sys.stdin", "sys.stdout", "sys.stderr"
EXITS = ("sys.exit", "exit", "quit")
# `decimal` is not among them, since jobs run with another precision than scripts do.
_MODULES = "bisect collections csv datetime functools itertools json math operator re string typing"
_BUILTINS = """abs all any ascii bin bool bytearray bytes chr complex dict divmod enumerate filter float format
frozenset hex int isinstance iter len list map max min next oct open ord pow range repr reversed round set slice sorted
str sum tuple zip __name__"""
_PURE = {*_MODULES.split(), *_BUILTINS.split()}
YIELDS = ast.Yield | ast.YieldFrom
_CLOCK, _RANDOM, _ENVIRONMENT = "it reads the clock", "it draws random numbers", "it reads the environment"
_REASONS = {
    **dict.fromkeys(("random", "secrets", "uuid", "os.urandom", "hash"), _RANDOM),
    **dict.fromkeys(("os.environ", "os.environb", "os.getenv", "locale"), _ENVIRONMENT),
    "time": _CLOCK,
    "input": "it reads standard input with input(), and not in a `for` loop",
    STDIN: "it reads standard input outside its loop",
    "fileinput": "it reads standard input outside its loop",
}
_OF_METHODS = {
    **dict.fromkeys(("now", "today", "utcnow"), _CLOCK),
    **dict.fromkeys(("fromtimestamp", "astimezone", "timestamp"), "it may depend on the machine's time zone"),
}


class NotCompiled(Exception):
    """Why a script must run as it is."""

    def __init__(self, place: ast.AST | int, reason: str) -> None:
        super().__init__(reason)
        self.line: int = place if isinstance(place, int) else getattr(place, "lineno", 0)


def bound_in(node: ast.AST) -> Iterator[str]:
    """Gives a name each time that anything inside the node binds it, but for imports."""
    for each in ast.walk(node):
        if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Load):
            yield each.id
        elif isinstance(each, ast.arg):
            yield each.arg
        elif isinstance(each, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler) and each.name:
            yield each.name


def read_in(node: ast.AST) -> list[ast.Name]:
    return [each for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)]


class Names:
    """It takes no account of scopes, so a name that is bound in two ways is in doubt."""

    def __init__(self, tree: ast.Module) -> None:
        self._tree, self.bound = tree, Counter(bound_in(tree))
        self.read = Counter(each.id for each in read_in(tree))
        self.functions = {
            each.name: each
            for each in tree.body
            if isinstance(each, ast.FunctionDef) and self.bound[each.name] == 1
        }
        self._aliases: dict[str, str] = {}
        # The uses of the standard streams, and of exits, that the translation has taken care of.
        self.handled: set[ast.AST] = set()
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._note_import(node)
        for node in ast.walk(tree):
            match node:
                case ast.Assign([ast.Name(name)], value) if self.bound[name] == 1:
                    if self.dotted(value).startswith((STDIN, STDOUT, STDERR)):
                        self.alias(name, value)

    def alias(self, name: str, value: ast.expr) -> None:
        self._aliases[name] = self.dotted(value)
        self.handled.add(value)

    def dotted(self, node: ast.AST) -> str:
        """Returns the full name of what comes from a module or is built in, and otherwise ""."""
        if isinstance(node, ast.Attribute):
            return (holder := self.dotted(node.value)) and f"{holder}.{node.attr}"
        if not isinstance(node, ast.Name) or not isinstance(node.ctx, ast.Load):
            return ""
        return self._aliases.get(node.id) or ("" if self.bound[node.id] else node.id)

    def require_pure(self) -> None:
        """Reports the first problem in the file."""
        if problems := list(self._problems(self._tree)):
            raise min(problems, key=lambda each: each.line)

    def _note_import(self, node: ast.Import | ast.ImportFrom) -> None:
        module = "." * node.level + (node.module or "") if isinstance(node, ast.ImportFrom) else ""
        for each in node.names:
            whole = f"{module}.{each.name}" if module else each.name
            if (top := whole.partition(".")[0]) not in sys.stdlib_module_names or top in (
                "this",
                "antigravity",
            ):
                raise NotCompiled(node, f"it imports {module or each.name}, which only Python can run")
            name, meaning = (
                each.asname or (each.name if module else top),
                whole if module or each.asname else top,
            )
            if name == "*":
                raise NotCompiled(node, "`import *` hides what it uses")
            if self._aliases.setdefault(name, meaning) != meaning or (top == "sys" and self.bound[name]):
                raise NotCompiled(node, f"`{name}` has two meanings")

    def _problems(self, node: ast.AST) -> Iterator[NotCompiled]:
        if node in self.handled:
            return
        if isinstance(node, ast.Global | ast.Nonlocal):
            yield NotCompiled(node, f"a function may change `{node.names[0]}` for later lines")
        elif isinstance(node, ast.Try) and any(isinstance(each, YIELDS) for each in ast.walk(node)):
            yield NotCompiled(node, "a generator that yields inside `try` may run on as the script ends")
        elif isinstance(node, ast.Attribute) and node.attr.startswith("_"):
            yield NotCompiled(node, f"it uses the private attribute `{node.attr}`")
        elif isinstance(node, ast.Attribute) and node.attr in _OF_METHODS:
            yield NotCompiled(node, _OF_METHODS[node.attr])
        elif (
            isinstance(node, ast.Call)
            and isinstance(node.func, ast.Name)
            and self._may_be_builtin(node.func.id)
        ):
            yield NotCompiled(node, f"`{node.func.id}` has two meanings")
        elif name := self.dotted(node):
            if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
                yield NotCompiled(node, f"it changes `{name}`")
            elif not _is_pure(name):
                reasons = (why for known, why in _REASONS.items() if f"{name}.".startswith(f"{known}."))
                yield NotCompiled(node, next(reasons, f"it uses `{name}` in a way that only Python can run"))
            return
        for child in ast.iter_child_nodes(node):
            yield from self._problems(child)

    def _may_be_builtin(self, name: str) -> bool:
        return (
            bool(self.bound[name])
            and name not in self.functions
            and hasattr(builtins, name)
            and not _is_pure(name)
        )


def _is_pure(name: str) -> bool:
    top, *members = name.split(".")
    is_exception = isinstance(kind := getattr(builtins, name, None), type) and issubclass(kind, Exception)
    # One module may hold another, as in `typing.sys`.
    is_plain = not any(each in (*_OF_METHODS, "sys", "os", "codecs") or each[0] == "_" for each in members)
    return (top in _PURE and is_plain) or is_exception or name == "sys.maxsize"
