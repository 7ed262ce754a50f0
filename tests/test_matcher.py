"""The code that is generated for a regular expression, called directly and held against Python's engine."""

import ctypes
import random
import re

import llvmlite.binding as llvm
import pytest
from llvmlite import ir
from random_patterns import random_pattern, random_text

from hadoop_gpu.kernels.compiler.checked.matcher import FOUND, GAVE_UP, matcher

APACHE = (
    r'^(\S+) (\S+) (\S+) \[([^\]]+)\] "(\S+) (\S+)\s*(\S*)" (\d{3}) (\d+|-) "([^"]*)" "((?:[^"\\]|\\.)*)"$'
)
_CALL = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_char_p, *[ctypes.c_int32] * 3, ctypes.c_void_p)


def compiled(pattern, mode):
    """Returns a function that gives the spans, in bytes, of each match."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    function = matcher(module := ir.Module(), pattern, mode)
    function.linkage = ""
    (parsed := llvm.parse_assembly(str(module))).verify()
    engine = llvm.create_mcjit_compiler(
        parsed, llvm.Target.from_default_triple().create_target_machine(opt=0)
    )
    engine.finalize_object()

    def matches(text):
        run, data = _CALL(engine.get_function_address(function.name)), as_bytes(text)
        spans, found = (ctypes.c_int32 * (2 * pattern.groups + 2))(), []
        while (
            status := run(data, len(data), spans[1], bool(found) and spans[0] == spans[1], spans)
        ) == FOUND:
            found.append(list(spans))
            if mode != "next":
                break
        return GAVE_UP if status == GAVE_UP else found

    return matches


def as_bytes(text):
    return text.encode() if isinstance(text, str) else text


def in_python(pattern, mode, text):
    matches = pattern.finditer(text) if mode == "next" else filter(None, [getattr(pattern, mode)(text)])
    return [
        [at if at < 0 else len(as_bytes(text[:at])) for span in each.regs for at in span] for each in matches
    ]


@pytest.mark.parametrize("kind", [str, bytes])
def test_random_patterns_match_as_in_python(kind):
    draw, matched = random.Random(1), 0
    for _ in range(30):
        pattern, mode = (
            random_pattern(draw, kind),
            draw.choice(["match", "fullmatch", "search", "next", "next"]),
        )
        matches = compiled(pattern, mode)
        for text in (random_text(draw, kind) for _ in range(60)):
            if (found := matches(text)) != GAVE_UP:
                assert found == in_python(pattern, mode, text), (pattern, mode, text)
                matched += bool(found)
    assert matched > 300


@pytest.mark.parametrize(
    ("source", "mode", "text"),
    [
        ("(a*)*b", "match", "a" * 60),
        ("(?:a|aa)" * 40 + "b", "search", "a" * 90),
        ("(?:){1000000000}", "match", ""),
        ("(?:a|ab)*c", "match", "ab" * 9000),
        ("a*b|a", "next", "a" * 1_000_000),
        (".?[ab]*+c", "search", "a" * 1_000_000),
    ],
    ids=range(6),
)
def test_endless_or_deep_backtracking_gives_up(source, mode, text):
    assert compiled(re.compile(source), mode)(text) == GAVE_UP


def test_long_texts_do_not_give_up():
    for source, mode in ((r"\w+@", "search"), (r"\w", "next"), ("(?:aa|b)*$", "match"), (".*?$", "match")):
        assert compiled(re.compile(source), mode)("a" * 100_000) != GAVE_UP


def test_a_web_log_needs_no_stack():
    assert "x i32]" not in str(matcher(ir.Module(), re.compile(APACHE), "match"))
