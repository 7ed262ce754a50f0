"""Calls compiled functions, and keeps the toolkit's helpers in the cache.

Most of the time that Numba spends on a job would otherwise go to helpers, such as those that parse JSON or split text.
A helper is kept as the text of its LLVM modules, so the job's kernel is still optimised as a whole.
"""

import functools
import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils

from hadoop_gpu.kernels import cache, references

_NUMBERS = (types.Integer, types.Float, types.Boolean)
_SYMBOL = re.compile(r'(?<=@)("?)([\w$.]*_ZN[\w$.]+)\1')
_DEFINITION = re.compile(rf"^(?:define [^@]*)?@{_SYMBOL.pattern}", re.MULTILINE)
_DECLARATION = re.compile(r"^declare [^@]*@(helper_\w+).*", re.MULTILINE)
_MODULE_NAME = re.compile(r"^(; ModuleID|source_filename) = .*", re.MULTILINE)
_helpers: dict[str, "Callee"] = {}
_fingerprint = functools.cache(references.fingerprint)


class Callee(NamedTuple):
    symbol: str
    signature: Any
    libraries: Sequence[Any]


class Linking(NamedTuple):
    """How one back end calls its functions, and turns Numba's libraries into text and back."""

    name: str
    convention: Callable[[Any], Any]
    # Gives a library's own module, and the libraries that it calls.
    text_of: Callable[[Any], tuple[str, Sequence[Any]]]
    # Takes the texts of a helper's modules, each before those that it calls. Other helpers may have some of them too.
    libraries_of: Callable[[Sequence[str]], Sequence[Any]]

    def call(self, context: Any, builder: Any, callee: Callee, arguments: Any) -> tuple[Any, Any]:
        """Returns Numba's status and the result."""
        context.add_linking_libs(callee.libraries)
        convention, given = self.convention(context), (callee.signature.return_type, callee.signature.args)
        declared = cgutils.get_or_insert_function(
            builder.module, convention.get_function_type(*given), callee.symbol
        )
        return convention.call_function(builder, declared, *given, arguments)


def compiled(typing: Any, dispatcher: Any, kinds: tuple[Any, ...]) -> Callee:
    signature = typing.resolve_value_type(dispatcher).get_call_type(typing, kinds, {})
    found = dispatcher.overloads[tuple(signature.args)]
    return Callee(found.fndesc.mangled_name, signature, [found.library])


def helper(
    linking: Linking, function: FunctionType, kinds: tuple[Any, ...], compile: Callable[[], Callee]
) -> Callee:
    """Uses the cache for arguments that are numbers or arrays. Its key has `str(type)`, which other types may share."""
    if not all(type(kind.dtype if type(kind) is types.Array else kind) in _NUMBERS for kind in kinds):
        return compile()
    call = hashlib.sha256(f"{_fingerprint(function)} {' '.join(map(str, kinds))}".encode()).hexdigest()[:32]
    name = f"{call}-{cache.compiler_revision()}.{linking.name}.helper"
    if name not in _helpers:
        code = cache.fetch(name, lambda: _stored(linking, compile()))
        _helpers[name] = _restored(linking, code, kinds) if code.entry else compile()
    return _helpers[name]


def _restored(linking: Linking, code: cache.Code, kinds: tuple[Any, ...]) -> Callee:
    (is_tuple, names), texts = json.loads(code.image)
    parts = [getattr(types, name.replace("bool", "boolean")) for name in names]
    result = types.Tuple(parts) if is_tuple else parts[0]
    return Callee(code.entry, result(*kinds), linking.libraries_of(texts))


def _stored(linking: Linking, callee: Callee) -> cache.Code:
    """Gives empty code unless the helper returns numbers.

    Numba numbers its symbols within a process. Here each is named after its code, so no two can be confused.
    """
    result = callee.signature.return_type
    parts = result if (is_tuple := type(result) in (types.Tuple, types.UniTuple)) else [result]
    if not all(type(part) in _NUMBERS for part in parts):
        return cache.Code("", b"")
    names: dict[str, str] = {}
    seen, texts = set[Any](), list[str]()

    def called_first(library: Any) -> Iterator[str]:
        if library not in seen:
            seen.add(library)
            text, called = linking.text_of(library)
            for each in called:
                yield from called_first(each)
            yield _MODULE_NAME.sub("", text)

    def renamed(text: str) -> str:
        return _SYMBOL.sub(lambda symbol: names.get(symbol[2], symbol[0]), text)

    for text in called_first(*callee.libraries):
        own = [symbol for _, symbol in _DEFINITION.findall(text)]
        names |= {symbol: f"own_{place}" for place, symbol in enumerate(own)}
        digest = hashlib.sha256(renamed(text).encode()).hexdigest()[:32]
        names |= {symbol: f"helper_{digest}_{place}" for place, symbol in enumerate(own)}
        texts.insert(0, _declared_once(renamed(text)))
    return cache.Code(names[callee.symbol], json.dumps([(is_tuple, list(map(str, parts))), texts]).encode())


def _declared_once(text: str) -> str:
    """Two functions with the same code now have the same name, and a module may call both."""
    first: dict[str, int] = {}
    return _DECLARATION.sub(
        lambda line: line[0] * (first.setdefault(line[1], line.start()) == line.start()), text
    )
