"""Runs a mapper on lines, compiled and as a plain function, and compares the text that it emits."""

import textwrap
from types import SimpleNamespace

import pytest
from support import dataset, kernels_of

import hadoop_gpu as hg
from hadoop_gpu.devices import cuda

# For a test that compiles for too long to run in CI.
on_request = pytest.mark.parametrize(
    "device", [pytest.param("cpu", marks=pytest.mark.site), pytest.param("gpu", marks=pytest.mark.gpu)]
)


def function_of(bodies, **names):
    """A line is the number of a body, a space, and the `text` that the body is given."""
    source = "def job(line, out):\n    body, text = line.split(SPACE, 1)\n    body = int(body)\n"
    for number, body in enumerate(bodies):
        source += f"    if body == {number}:\n{textwrap.indent(textwrap.dedent(body), ' ' * 8)}\n"
    exec(source, scope := {"SPACE": " ", **names})
    return scope["job"]


def job_of(function, kind=str):
    lines = hg.Lines(encoding="utf-8") if kind is str else hg.Lines()
    return hg.mapper(input=lines, key=bytes, value=bytes, order="input")(function)


def _as_bytes(value):
    if isinstance(value, tuple):
        return b"".join(map(_as_bytes, value))
    return value if isinstance(value, bytes) else value.encode() if isinstance(value, str) else b"%d" % value


def check(function, lines, device, write, most_interpreted=0.0):
    expected, raised = [], 0
    for line in lines:
        own = []
        try:
            function(line, SimpleNamespace(emit=lambda *pair: own.append(tuple(map(_as_bytes, pair)))))  # noqa: B023
            expected += own
        except Exception:
            raised += 1
    job, path = (
        job_of(function, type(lines[0])),
        write(b"".join(_as_bytes(each) + b"\n" for each in lines), "lines"),
    )
    result = dataset(path, device, on_bad_record="skip", encoding="bytes").run(job)
    found = list(zip(result.keys.tolist(), result.values.tolist(), strict=True))
    for pair, wanted in zip(found, expected, strict=False):
        assert pair == wanted, (pair, wanted)
    assert (len(found), result.skipped) == (len(expected), raised)
    assert result.interpreted <= most_interpreted * len(lines)
    assert raised < len(lines) / 2
    return result


def compile_for_gpu(function, kind=str):
    return is_linked(kernels_of(job_of(function, kind), "gpu", {})[0])


def is_linked(kernel):
    """If the linker refuses a kernel, its PTX stands in for the binary."""
    return cuda.entries(kernel, [75])[1][1].image.startswith(b"\x7fELF")
