"""Compiled code gives Python's value or a bad record, for each operator and function, on awkward arguments."""

import math

import pytest
from python_meaning import compare, compile_for_gpu, differs, job_of

# Python itself would take for ever over a huge exponent or shift.
SMALL_B = "b = b if -70 < b < 70 else 5\n"
ARITHMETIC = ["+", "-", "*", "/", "//", "%"]
COMPARISONS = ["<", "<=", "==", "!=", ">", ">="]
ONE_ARGUMENT = (
    "sqrt cbrt exp exp2 expm1 log log2 log10 log1p fabs erf erfc sin cos tan asin acos atan sinh cosh tanh"
)
ONE_ARGUMENT += " asinh acosh atanh gamma lgamma degrees radians floor ceil trunc isnan isinf isfinite"
ABOVE = """
    from typing import NamedTuple
    MASK = 2**64 - 1
    TABLE = (3, 1, 4, 1, 5, 9, 2, 6, 2**63 + 5)
    MIXED = (1, 2.5, 2**53 + 1)
    class Point(NamedTuple):
        x: float
        y: float = 2
        def scaled(self, by=3):
            return Point(self.x * by, self.y * by)
    def mix(h, c):
        return h * 1099511628211 + c
    def spread(first, *rest, scale=None):
        total = first
        for item in rest:
            total -= item
        return total if scale is None else total * scale
    def twice(function, value):
        return function(function(value))
    def tail(text, count=1):
        return text[count:]
"""
GROUPS = {
    "integers": [
        *(f"a {sign} b" for sign in [*ARITHMETIC, *COMPARISONS, "&", "|", "^"]),
        *(f"{SMALL_B}a {sign} b" for sign in ("<<", ">>", "**")),
        *["-a", "+a", "~a", "not a", "abs(a)", "a ** 2", "a % 8", "a % 2**64", "divmod(a, b)[0]", "float(a)"],
        *[
            "(a > 0) + (b > 0)",
            "-(a > 0)",
            "~(a > 0)",
            "(a > 0) ^ (b > 0)",
            "a and b",
            "a or b",
            "a < b < 10",
        ],
        *["round(a)", "round(a, 1)", "round(a, -1)", "round(a * 5, -1)", "min(a, b)", "math.gcd(a, b)"],
        *["math.floor(a)", "math.sqrt(a)", "math.log(a)", "pow(a, 3)"],
    ],
    "floats": [
        *(f"x {sign} y" for sign in [*ARITHMETIC, "**", "<", "!="]),
        *(f"a {sign} x" for sign in [*ARITHMETIC, *COMPARISONS]),
        *["x ** a", "x > a", "x ** 2", "x ** 0.5", "-x", "abs(x)", "int(x)", "bool(x)", "round(x)", "x % 4"],
        *[
            "round(x, 2)",
            "round(x, ndigits=0)",
            "round(x, -2)",
            "min(x, y)",
            "max(x, y, 0)",
            "divmod(x, y)[1]",
        ],
        *[
            "x == float('inf')",
            "(complex(x, 1) * 2j - y).imag",
            "abs((x + 1j) / (y + 0.5j))",
            "((x + 1j) ** 3).real",
        ],
    ],
    "math": [
        *(f"math.{name}(x)" for name in ONE_ARGUMENT.split()),
        *(f"math.{name}(x, y)" for name in ("atan2", "copysign", "fmod", "remainder", "pow", "hypot", "log")),
        *[
            "math.nextafter(x, y)",
            "math.ldexp(x, a)",
            "math.frexp(x)[0]",
            "math.frexp(x)[1]",
            "math.modf(x)[0]",
        ],
    ],
    "mixed kinds": [
        "v = a if b > 0 else x\nv",
        "v = a if b > 0 else x\nv // 2",
        "v = a if b > 0 else x\n-v",
        "v = a if b > 0 else x\nv == 2**53",
        "total = 0\nfor c in text: total += c / 4\ntotal * -1",
        "max(a, x)",
        "MIXED[a]",
        "best = None\nfor c in text:\n    if best is None or c > best: best = c\nbest + 1",
        "best = None if a > 0 else b\nbest == 3",
        "if a > 0: v = 5\nv",
        "for c in text: pass\nc",
        "v = a\nif b > 0: del v\nv",
        "v = a\nv + (v := b) + v",
        "u, v = a, b\nfor c in text: u, v = v, u\nu",
        "u = v = a\nu -= 1\nv",
        "not not a",
    ],
    "hashes": [
        "h = 14695981039346656037\nfor c in text: h = ((h ^ c) * 1099511628211) & MASK\nh",
        "h = a\nfor c in text:\n    h ^= c\n    h *= 0x9E3779B97F4A7C15\n    h &= MASK\nh % 1000",
        "h = a\nfor c in text: h = mix(h, c) & 0xFFFFFFFF\nh",
        "h = a\nfor c in text: h = (h * 31 + c) % 2**64\nh >> 3",
        "h = a & MASK\n(h << 13 | h >> 51) & MASK",
        "(a * b) & (b if b > 0 else 0)",
        "(a * b) & -8",
        "(a ** 5 - b) & 0xFFFF",
        "(a & MASK) // b",
        "(a & MASK) / b",
        "b % (a & MASK)",
        "(a & MASK) >= x",
        "(a & MASK) * 0.5",
        "TABLE[a]",
        *(f"(b % 1000) {sign} (a & MASK)" for sign in ("-", "|", "<", "//")),
        *(f"{SMALL_B}-(a & MASK) {sign} abs(b)" for sign in (">>", "^", "%")),
        f"{SMALL_B}(a % 3 & MASK) * -(b & MASK)",
    ],
    "NumPy": [
        *(f"np.uint64(a & MASK) {sign} np.uint64(b & MASK)" for sign in [*ARITHMETIC, "^", "<"]),
        *(f"np.uint8(a & 255) {sign} b" for sign in ("+", "*", "/", "<", ">>")),
        *["np.int64(a) * np.int64(b)", "np.int64(a) + np.uint64(b & MASK)", "np.int8(a % 100) << (b % 9)"],
        *[
            "-np.uint32(a & 0xFFFF)",
            "~np.uint16(a & 255)",
            "np.int32(a % 50) ** (b % 20)",
            "~(np.int64(a) > 0)",
        ],
        *[
            "np.float32(x) * y",
            "np.float32(x) == y",
            "np.float64(x) / y",
            "np.float32(a) + 1",
            "np.float64(x) // y",
        ],
        *[
            "np.sqrt(x)",
            "np.floor(x)",
            "np.abs(a)",
            "np.maximum(x, 0.25)",
            "np.isnan(x)",
            "np.iinfo(np.int32).max - b % 2",
        ],
        *["~np.any((a > 5, b > 1))", "np.all((a > 0, True)) + np.all((b > 0, True))"],
        "h = 1\nfor c in text: h = np.uint32(h) * np.uint32(16777619) + c\nh",
    ],
    "sequences": [
        *["text[a]", "text[0] - text[1]", "text[0] << 8 | text[-1]", "len(text[a:b])", "sum(text[a::-1])"],
        *[
            "sum(text[::b])",
            "bool(text)",
            "a in text",
            "a in (1, 2.0, 2**63)",
            "a not in {1, 3}",
            "a in range(-3, 90, 3)",
        ],
        *[
            "max(text)",
            "min(text)",
            "any(text)",
            "all(text)",
            "sum((x, 0.1, y, a))",
            "min((a, x))",
            "len(range(a, b))",
        ],
        *["(a, x) < (b, 1)", "(a, b) == (1, 2)", "((a, b) + (x,))[1:][a]", "u, v = text\nu * v"],
        "total = 0\nfor at, (u, v) in enumerate(zip(text, text[1:]), 1): total += at * (u - v)\ntotal",
        "total = 0\nfor at in range(3, -4, b): total += at\ntotal",
        "total = 0\nfor item in (a, x, True): total += item\ntotal",
    ],
    "calls": [
        *[
            "spread(a, b, x)",
            "spread(*(a, b), scale=x)",
            "twice(lambda v: v * a, b)",
            "len(tail(tail(text), count=a))",
        ],
        *["Point(a).scaled().y", "Point(y=x, x=a).scaled(by=b)[0]", "max(*(a, b))", "hg.find(text, b'l', a)"],
        "n = 0\ndef add(k):\n    nonlocal n\n    n += k\nadd(a)\nadd(b)\nn",
        "def scaled(v): return v * k\nk = a\nfirst = scaled(2)\nk = x\nfirst + scaled(2)",
        "assert a > 0, 'positive'\na",
        "def f(u=1, v=5, *rest): return u * 10 + v\nf(a % 9)",
        "def f(u=1, v=5, w=6, *, s): return u * 100 + v * 10 + w + s\nf(a % 9, 8, s=0)",
    ],
}
# Only these may be bad records where Python has a value, apart from those with an integer past 64 bits.
MAY_GIVE_UP = (
    "**",
    "np.",
    "j",
    "round(x, -2)",
    "a * 5",
    "& -8",
    "range(a, b)",
    "[::b]",
    "-4, b",
    "gcd",
    "count=a",
)


def is_short(case):
    return (
        case.python
        and all(abs(each) < 2**62 for each in case.arguments[:2])
        and abs(float(case.python)) < 2**62
    )


@pytest.mark.parametrize("group", GROUPS)
def test_compiled_code_agrees_with_python(device, group, write):
    cases = compare(GROUPS[group], device, write, ABOVE)
    assert [case for case in cases if differs(case, device)][:10] == []
    lost = [case for case in cases if case.found is None and is_short(case)]
    assert [case for case in lost if not any(sign in case.body for sign in MAY_GIVE_UP)][:10] == []
    assert {case.body for case in cases if case.found} == set(GROUPS[group])
    if group == "hashes":
        assert [case for case in cases if case.python and not case.found and abs(float(case.python)) < 2**64][
            :10
        ] == []


@pytest.mark.parametrize("group", GROUPS)
def test_the_interpreter_agrees_with_plain_python(group, write):
    cases = compare(GROUPS[group], "python", write, ABOVE, most=60)
    assert [case for case in cases if case.found != case.python][:10] == []


@pytest.mark.slow
@pytest.mark.parametrize("group", GROUPS)
def test_it_all_compiles_for_a_gpu(group):
    assert compile_for_gpu(job_of(GROUPS[group], ABOVE)[0]).startswith(b"\x7fELF")


def test_rounding_and_long_division_on_many_numbers(device, write):
    bodies = [f"round(a % 100000 / 1000 + {offset}, 2)" for offset in (0.005, 1e-15)]
    bodies += ["round((a % 100000 + b % 977) / 8, 2)", "(a // 3 + b // 7) / (b // 5)", "(a / 7 + b / 3) ** 2"]
    bodies += ["math.hypot(a / 7, b / 3, 1)", "round(float(a % 10**9 * 5 + b % 2), -1)"]
    cases = compare(bodies, device, write)
    assert [case for case in cases if differs(case, device) or bool(case.python) != bool(case.found)] == []
    assert sum(math.isfinite(float(case.found or "nan")) for case in cases) > 2000
