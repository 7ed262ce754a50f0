"""Runs small bodies that work on text, compiled and as plain Python, on seeded arguments."""

import itertools
import math
import random
import re
import struct
import textwrap

import numpy as np
from lines_in_python import is_linked
from support import dataset, kernels_of

import hadoop_gpu as hg

PLAIN = ["a", "b", "ab", "Z", "aB", " ", " ", "  ", ",", ",", "\t", "1", "23", "-", "'"]
PIECES = [
    *PLAIN,
    "é",
    "Ж",
    "ж",
    "日",
    "😀",
    "\xa0",
    "\u2003",
    "\x1f",
    "\n",
    "\r\n",
    "\x85",
    '"',
    "\\",
    "\0",
    "²",
    "ǅ",
    "ß",
]
NUMBERS = [
    "",
    "0",
    "7",
    "-12",
    "+5",
    " 42 ",
    "1.5",
    "-2e3",
    "1_0",
    "abc",
    "-",
    "1,2",
    "1.2.3",
    "nan",
    "ff",
    "0x1F",
]
NUMBERS += [
    "99999999999999999999",
    "3 4",
    "5,6",
    "7,x",
    "8,9,10",
    "1e",
    "N/A",
    "-Infinity",
    "+inf ",
    "infinite",
    "1e999",
    "٣",
]
INTEGERS = [0, 1, 1, 2, 2, 3, 5, 8, -1, -1, -2, -4]
LONG_INTEGERS = [0, 7, -7, 65, 255, 999, -1000, 1234567, -(2**31), 10**18, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 0.5, 1.5, 2.5, -0.125, 0.1, 2.675, 1e-4, 9.9999e-5, 999999.5, 1e6, 123456.0, 1e15, 1e16]
FLOATS += [0.995, 99.5, 1e22, 5e-324, 1.7976931348623157e308, math.inf, -math.inf, math.nan]

# A record names a body and its arguments: the texts s and t, the integer n and the float x.
_SOURCE = """\
import hadoop_gpu as hg
{above}
{bodies}
def job(line, out, texts: bytes, starts: "np.ndarray", integers: "np.ndarray", floats: "np.ndarray"):
    record = hg.to_int(hg.field(line, 0))
    body, n, x = hg.to_int(hg.field(line, 1)), integers[record], floats[record]
    first, second, end = starts[2 * record : 2 * record + 3]
    s, t = texts[first:second]{decoding}, texts[second:end]{decoding}
{calls}
    out.emit(record, result)
"""


def as_bytes(body):
    """The same body, on bytes."""
    return re.sub(r'(?<![\w"])("[^"]*")', r"b\1", body)


def job_of(bodies, kind=str, above=""):
    """A body's last line is its result, which must be of that kind of text. Returns the job and the plain bodies."""
    functions = calls = ""
    for number, body in enumerate(bodies):
        *statements, result = textwrap.dedent(body).strip().splitlines()
        lines = "".join(f"    {line}\n" for line in [*statements, f"return {result}"])
        functions += f"def body{number}(s, t, n, x):\n{lines}"
        calls += f"    if body == {number}: result = body{number}(s, t, n, x)\n"
    decoding = ".decode()" * (kind is str)
    source = _SOURCE.format(above=textwrap.dedent(above), bodies=functions, calls=calls, decoding=decoding)
    exec(source, scope := {"np": np})
    job = hg.mapper(input=hg.Lines(), key=int, value=bytes, order="input")(scope["job"])
    return job, [scope[f"body{number}"] for number in range(len(bodies))]


def texts(draw):
    pieces = PLAIN if draw.random() < 0.6 else PIECES
    sizes = draw.choice([3, 8, 8, 25]), draw.choice([2, 2, 3])
    s, t = ("".join(draw.choices(pieces, k=draw.randrange(size))) for size in sizes)
    return s, t, draw.choice(INTEGERS), 0.5


def numbers(draw):
    anything = struct.unpack("d", draw.randbytes(8))[0]
    usual = round(draw.uniform(-1, 1) * 10 ** draw.randrange(-5, 10), draw.randrange(9))
    x = draw.choices([draw.choice(FLOATS), usual, draw.randrange(-999, 999) / 16, anything], [5, 12, 3, 1])[0]
    n = draw.choice([draw.choice(LONG_INTEGERS), draw.randrange(-(10 ** draw.randrange(1, 12)), 10**6)])
    return draw.choice(NUMBERS), draw.choice(NUMBERS), n, x


def parameters_for(arguments):
    encoded = [text.encode() for each in arguments for text in each[:2]]
    return {
        "texts": b"".join(encoded),
        "starts": np.array([0, *itertools.accumulate(map(len, encoded))]),
        "integers": np.array([each[2] for each in arguments]),
        "floats": np.array([each[3] for each in arguments]),
    }


def _in_python(function, kind, s, t, n, x):
    try:
        result = function(*((s, t) if kind is str else (s.encode(), t.encode())), n, x)
        return result.encode() if isinstance(result, str) else result
    except Exception:
        return None


def compare(bodies, device, write, make=texts, kind=str, above="", count=300):
    """Returns the cases that differ from Python, and the share of all that went to the interpreter."""
    job, functions = job_of(bodies, kind, above)
    draw = random.Random(20)
    cases = [(number, make(draw)) for number in range(len(bodies)) for _ in range(count)]
    path = write("".join(f"{record} {number}\n" for record, (number, _) in enumerate(cases)), "cases.txt")
    result = dataset(path, device, on_bad_record="skip").run(
        job, **parameters_for([each for _, each in cases])
    )
    found = dict(zip(result.keys.tolist(), result.values.tolist(), strict=True))
    expected = [_in_python(functions[number], kind, *arguments) for number, arguments in cases]
    for number, body in enumerate(bodies):
        assert any(each is not None for each in expected[number * count :][:count]), body
    wrong = [
        (bodies[number], arguments, expected[record], found.get(record))
        for record, (number, arguments) in enumerate(cases)
        if found.get(record) != expected[record]
    ]
    return wrong, result.interpreted / len(cases)


def compile_for_gpu(job):
    kernel = kernels_of(job, "gpu", parameters_for([("a", "b", 1, 0.5)]))[0]
    return is_linked(kernel)
