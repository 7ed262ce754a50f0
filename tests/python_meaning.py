"""Runs small job bodies compiled and as plain Python, to compare them record by record."""

import itertools
import math
import textwrap
import warnings
from typing import NamedTuple

import numpy as np
from support import dataset, kernels_of

import hadoop_gpu as hg
from hadoop_gpu.devices import cuda

INTEGERS = [0, 1, -1, 2, 3, -3, 7, 10, -10, 63, 64, 255, 256, 2**31, -(2**31) - 1, 4_000_000_000]
INTEGERS += [2**53 + 1, -(2**53) - 1, 1234567890123456789, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, 1.5, 2.5, -2.5, 0.1, 2.675, -7.25, 1250.0, 1e-300, 5e-324, 1e16, 2.0**53]
FLOATS += [2.0**63, -(2.0**63), 2.0**64, 1e300, math.inf, -math.inf, math.nan]
TEXTS = [b"", b"a", b"12", b"\0", b"\xff\x80 z", b"hello, world"]

# A record names a body and its arguments. No file holds this source, as none holds that of an interactive session.
_SOURCE = """\
import math
import numpy as np
import hadoop_gpu as hg
{above}
{bodies}
def parts(value):
    return (True, 0, float(value)) if isinstance(value, (float, np.floating)) else (False, int(value), 0.0)

def job(line, out, integers: np.ndarray, floats: np.ndarray):
    record, body = hg.to_int(hg.field(line, 0, b";")), hg.to_int(hg.field(line, 1, b";"))
    a, b = integers[hg.to_int(hg.field(line, 2, b";"))], integers[hg.to_int(hg.field(line, 3, b";"))]
    x, y = floats[hg.to_int(hg.field(line, 4, b";"))], floats[hg.to_int(hg.field(line, 5, b";"))]
    text = hg.field(line, 6, b";")
{calls}
    out.emit((record, b" ", int(is_float), b" ", whole), real)
"""


class Case(NamedTuple):
    body: str
    arguments: tuple
    # Each is the value's repr, or None for an exception or a bad record.
    python: str | None
    found: str | None


def _as_function(number, body):
    """The body's last line is its result."""
    *statements, result = textwrap.dedent(body).strip().splitlines()
    lines = "".join(f"    {line}\n" for line in [*statements, f"return {result}"])
    return f"def body{number}(a, b, x, y, text):\n{lines}"


def _arguments_for(function, most, random):
    """Every combination of the arguments that it reads, or a sample of them."""
    import dis

    read = {step.argval for step in dis.get_instructions(function) if isinstance(step.argval, str | tuple)}
    read = {name for each in read for name in (each if isinstance(each, tuple) else [each])}
    pools = zip("a b x y text".split(), (INTEGERS, INTEGERS, FLOATS, FLOATS, TEXTS), strict=True)  # noqa: SIM905
    ranges = [range(len(pool) if name in read else 1) for name, pool in pools]
    if math.prod(map(len, ranges)) <= most:
        return list(itertools.product(*ranges))
    return [tuple(int(random.integers(len(each))) for each in ranges) for _ in range(most)]


def _in_python(function, arguments):
    try:
        with warnings.catch_warnings(action="ignore"):
            value = function(*arguments)
        return repr(float(value) if isinstance(value, float | np.floating) else int(value))
    except Exception:
        return None


def job_of(bodies, above=""):
    """The job, and its bodies as plain functions."""
    calls = "".join(
        f"    if body == {number}: is_float, whole, real = parts(body{number}(a, b, x, y, text))\n"
        for number in range(len(bodies))
    )
    functions = "".join(map(_as_function, itertools.count(), bodies))
    exec(_SOURCE.format(above=textwrap.dedent(above), bodies=functions, calls=calls), scope := {})
    job = hg.mapper(input=hg.Lines(), key=bytes, value=float, order="input")(scope["job"])
    return job, [scope[f"body{number}"] for number in range(len(bodies))]


PARAMETERS = {"integers": np.array(INTEGERS), "floats": np.array(FLOATS)}


def compare(bodies, device, write, above="", most=600):
    job, functions = job_of(bodies, above)
    random, lines, cases = np.random.default_rng(0), [], []
    for number, function in enumerate(functions):
        for a, b, x, y, text in _arguments_for(function, most, random):
            lines.append(b"%d;%d;%d;%d;%d;%d;%b\n" % (len(lines), number, a, b, x, y, TEXTS[text]))
            arguments = INTEGERS[a], INTEGERS[b], FLOATS[x], FLOATS[y], TEXTS[text]
            cases.append(Case(bodies[number], arguments, _in_python(function, arguments), None))
    result = dataset(write(b"".join(lines), "cases.txt"), device, on_bad_record="skip").run(job, **PARAMETERS)
    for key, value in zip(result.keys.tolist(), result.values.tolist(), strict=True):
        record, is_float, whole = key.split()
        cases[int(record)] = cases[int(record)]._replace(
            found=repr(value) if is_float == b"1" else whole.decode()
        )
    assert result.skipped == sum(case.found is None for case in cases)
    return cases


def differs(case, device):
    """Whether it gave a third thing: neither Python's value nor a bad record."""
    if case.found is None or case.found == case.python:
        return False
    are_floats = all(text and not text.lstrip("-").isdigit() for text in (case.found, case.python))
    return not (
        device == "gpu"
        and are_floats
        and math.isclose(float(case.found), float(case.python), rel_tol=1e-13, abs_tol=1e-320)
    )


def compile_for_gpu(job):
    kernel = kernels_of(job, "gpu", PARAMETERS)[0]
    return cuda.entries(kernel, [75])[1][1].image
