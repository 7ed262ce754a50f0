"""What compiled code cannot finish is a bad record, and the kernel itself names the line and the reason."""

import math
import re
from datetime import date
from typing import NamedTuple

import numpy as np
import pytest
from support import cli, dataset, kernels_of

import hadoop_gpu as hg
from hadoop_gpu.devices import cuda
from hadoop_gpu.kernels.references import fingerprint
from hadoop_gpu.task.job_files import load_job

# A record is `CASE,INDEX,TEXT`. Each case indexes something of length 4, on the line that names the case.
SOURCE = """\
from typing import Any, NamedTuple
import numpy as np
import hadoop_gpu as hg

CONSTANT = np.arange(4)

class Holder(NamedTuple):
    text: Any
    def at(self, index):
        return self.text[index]  # method

def pick(text, index):
    return text[index]  # helper

def pick_packed(text, index):
    return text[index]  # starred call

def pick_first(*both):
    return both[0][both[1]]  # starred definition

@hg.mapper(input=hg.Lines(), key=KEY, value=int, combine="sum")
def job(line, out, grid: np.ndarray):
    case, index, text = hg.to_int(hg.field(line, 0, b",")), hg.to_int(hg.field(line, 1, b",")), line[-4:]
    cells, both, found = hg.buffer(4), (text, index), 0
    out.emit(-1, 1)
    if case == 0: found = text[index]  # read
    if case == 1: cells[index] = 1  # write
    if case == 2: found = cells[index]  # buffer
    if case == 3: found = grid[index, 0]  # row
    if case == 4: found = grid[1, index]  # column
    if case == 5: found = grid[1][index]  # chained
    if case == 6: found = hg.field(line, 2, b",")[index]  # field
    if case == 7: found = CONSTANT[index]  # global
    if case == 8: found = pick(text, index)
    if case == 9: found = pick_packed(*both)
    if case == 10: found = pick_first(text, index)
    if case == 11: found = Holder(text).at(index)
    def inner(at): return text[at]  # nested
    if case == 12: found = inner(index)
    out.emit(case, int(found) + cells[0])
"""
CASES = (
    "read,write,buffer,row,column,chained,field,global,helper,starred call,starred definition,method,nested"
)
CASES = CASES.split(",")
GRID = np.arange(16).reshape(4, 4)


@pytest.fixture(scope="module", params=["int", "bytes"])
def job(request, tmp_path_factory):
    """The two kinds of key take different kernels."""
    path = tmp_path_factory.mktemp("checked") / "indexing.py"
    path.write_text(SOURCE.replace("KEY", request.param))
    return load_job(str(path))


def records(*indexes):
    return "".join(f"{case},{index},abcd\n" for case in range(len(CASES)) for index in indexes)


def pairs(result):
    return result.keys.tolist(), result.values.tolist()


def test_the_error_names_the_record_and_the_line(device, job, write):
    for case, name in enumerate(CASES):
        path = write(f"0,0,abcd\n{case},4,abcd\n")
        with pytest.raises(hg.Error) as caught:
            dataset(path, device).run(job, grid=GRID)
        line = SOURCE[: SOURCE.index(f"# {name}\n")].count("\n") + 1
        assert re.search(
            rf"{path} at byte 9: \S+/indexing.py:{line} raised IndexError: .*'{case},4,abcd'",
            str(caught.value),
        )


def test_exactly_the_records_out_of_bounds_are_skipped(device, job, write):
    good, bad = (-4, -1, 0, 3), (4, -5, 2**40, -(2**63))
    expected = dataset(write(records(*good)), device, checked=False).run(job, grid=GRID)
    found = dataset(write(records(*good, *bad)), device, on_bad_record="skip").run(job, grid=GRID)
    assert (found.records, found.skipped) == (len(good) * len(CASES), len(bad) * len(CASES))
    assert pairs(found) == pairs(expected)


def test_a_helper_in_another_file_is_named(device, write):
    helper = write("def third(row):\n    return row[2]\n", "row_helpers.py")
    source = """import hadoop_gpu as hg, row_helpers
@hg.mapper(input=hg.Rows(), key=int, value=float, combine="sum")
def job(row, out): out.emit(0, row_helpers.third(row))
"""
    with pytest.raises(hg.Error, match=f"at byte 0: {helper}:2 raised IndexError: .*'1,5'"):
        dataset(write("1,5\n3,4\n"), device).run(load_job(write(source, "rows.py")))


@pytest.mark.hadoop
@pytest.mark.slow
def test_hadoops_tasks_name_the_line(device, write, tmp_path):
    flags = ["-o", tmp_path / "out", "--on", "streaming", "--device", device]
    words = [write(SOURCE.replace("KEY", "int"), "indexing.py"), write("0,4,abcd\n")]
    said = cli("run", *words, *flags, "--param", "grid=" + write("1,2\n", "grid.csv"), check=False).stderr
    assert re.search(r"at byte 0: \S+/indexing.py:\d+ raised IndexError: .*'0,4,abcd'", said)


def overreach(a, b):
    return a[0] + b[0], a[1] + b[a[1]]


@hg.mapper(input=hg.Rows(), key=int, value=list[int], combine=overreach)
def combining(row, out):
    out.emit(7, (1, int(row[0])))


def test_a_combiner_is_checked(device, write):
    assert pairs(dataset(write("1\n1\n"), device).run(combining))[1] == [[2, 2]]
    with pytest.raises(
        hg.Error, match=r"combining failed for key 7: \S+test_checked.py:\d+ raised IndexError"
    ):
        dataset(write("2\n2\n"), device).run(combining)


def test_a_combiner_is_checked_where_batches_merge(device, write):
    with pytest.raises(hg.Error, match="combiner of combining failed"):
        dataset(write("2\n2\n"), device, batch_bytes=2).run(combining)


def far(text):
    return text[1_000_003]


@hg.mapper(input=hg.Lines(), key=int, value=list[int], combine=lambda a, b: a if b[1_000_033] else b)
def reaching(line, out):
    out.emit(0, (far(line), 0))


def test_only_the_users_kernels_change_and_their_ptx_has_the_checks():
    usual, checked = (
        {fingerprint(kernel): kernel for kernel in kernels_of(reaching, "gpu", checked=on)}
        for on in (False, True)
    )

    def compared_with(kernels, others):
        texts = (cuda.entries(kernels[key], [75, 90])[0][1].image for key in kernels if key not in others)
        return [
            {int(n) // 10 for n in re.findall(rb"setp\.\w+\.[su]\d+\s[^;]*, (10000\d\d);", t)} for t in texts
        ]

    # The checked ones come first, to show that they leave nothing behind in the compiler.
    assert compared_with(checked, usual) == [{100_000}, {100_003}]
    assert compared_with(usual, checked) == [set(), set()]


def test_every_case_compiles_for_a_gpu(job):
    for checked in (False, True):
        kernel = kernels_of(job, "gpu", {"grid": GRID}, checked=checked)[0]
        assert cuda.entries(kernel, [90])[1][1].image.startswith(b"\x7fELF")


class Point(NamedTuple):
    x: float
    y: float

    def doubled(self):
        return Point(2 * self.x, 2 * self.y)


FALLBACK = Point(1.0, 2.0)


@hg.mapper(input=hg.Rows(), key=int, value=float, combine="sum")
def with_records(row, out):
    point = Point(row[0], row[1]) if row[0] else FALLBACK
    out.emit(0, point.doubled().x + FALLBACK.doubled().y)


@pytest.mark.parametrize("checked", [True, False])
def test_a_global_record_and_a_new_one_are_of_one_class(device, write, checked):
    assert dataset(write("0,5\n3,4\n"), device, checked=checked).run(with_records).values.tolist() == [16]


REASONS = {
    "10 // n": "ZeroDivisionError: division by zero",
    "10 % n": "ZeroDivisionError: division by zero",
    "int(1 / n)": "ZeroDivisionError: division by zero",
    "int((4000000000 + n) ** 40 / 3)": "OverflowError: integer division result too large",
    "line[40]": "IndexError: index out of range",
    "1 << n - 1": "ValueError: negative shift count",
    "math.log(n)": "ValueError: math domain error",
    "math.exp(1000 + n)": "OverflowError: math range error",
    "int(math.inf * n)": "ValueError: an infinite or NaN value cannot be converted",
    "hg.to_int(line)": "ValueError: not a 64-bit integer",
    "len(hg.field(line, 2, b','))": "IndexError: the record has too few fields",
    "max(line[:n])": "ValueError: the sequence is empty",
    "line[:n].min()": "ValueError: the sequence is empty",
    "len(range(0, 5, n))": "ValueError: a step cannot be zero",
    "(None if n == 0 else 1) + 1": "TypeError: a value is None",
    "later": "UnboundLocalError",
    "refuse(n)": "Odd: it is odd",
}
REASONS_SOURCE = """import math, hadoop_gpu as hg
@hg.mapper(input=hg.Lines(), key=int, value=float, combine="sum")
def job(line, out):
    case, n = hg.to_int(hg.field(line, 0, b",")), hg.to_int(hg.field(line, 1, b","))
    if n: later = 1
{}
class Odd(Exception): pass
def refuse(n):
    if n % 2 == 0: raise Odd("it is odd")
    return n
"""


def test_each_fault_has_its_line_and_reason_wherever_the_function_has_moved(device, write):
    lines = "".join(f"    if case == {case}: out.emit(0, {text})\n" for case, text in enumerate(REASONS))
    for blank_lines in (0, 3):
        job = load_job(write("\n" * blank_lines + REASONS_SOURCE.format(lines), "reasons.py"))
        for case, (text, reason) in enumerate(REASONS.items()):
            line = blank_lines + (len(REASONS) + 9 if text == "refuse(n)" else case + 6)
            with pytest.raises(
                hg.Error, match=rf"at byte 5: \S+/reasons.py:{line} raised {re.escape(reason)}"
            ):
                dataset(write(f"99,0\n{case},0\n0,0\n"), device).run(job)


@pytest.fixture(params=["python", "cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def mode(request):
    return request.param


@hg.mapper(input=hg.Lines(), key=bytes, value=float, combine="sum")
def decimals(line, out):
    digits, places = hg.to_int(hg.field(line, 0, b",")), hg.to_int(hg.field(line, 1, b","))
    out.emit(b"amount", digits * 10**-places)
    out.emit(b"difference", line[0] - line[1])


def test_negative_powers_and_differences_of_bytes(mode):
    assert hg.try_job(decimals, ["125,2", "5,1"], device=mode) == [(b"amount", 1.75), (b"difference", 8.0)]


SHADES = np.array([200, 100], np.uint8)


@hg.mapper(input=hg.Lines(), key=int, value=list[int], order="input")
def buffered(line, out, given: np.ndarray):
    cells = hg.buffer(8)
    for at in range(len(line)):
        cells[at] = line[at] * 2
    cells[1:4] = cells[:3]
    cells[6:] = 9
    out.emit(
        cells[0] + SHADES[0] + given[0] * given[1],
        (cells, np.uint8(cells[0] + 200), np.int8(-129 - len(line))),
    )


def test_items_are_pythons_integers_and_only_a_cast_wraps(mode, write):
    path = write(b"abc\n" + b"a" * 300 + b"\n\xff\n")
    result = dataset(path, mode, on_bad_record="skip").run(buffered, given=SHADES)
    assert pairs(result) == ([194 + 200 + 20_000], [[194, 194, 196, 198, 0, 0, 9, 9, 138, 124]])
    assert result.skipped == 2


def digits_of(number):
    cells = hg.buffer(3, float)
    for at in range(3):
        cells[at] = number // 10**at % 10 / 2
    return cells


@hg.mapper(input=hg.Lines(), key=int, value=list[float], order="input")
def two_buffers(line, out):
    first, second = digits_of(hg.to_int(line)), digits_of(456)
    for turn in range(len(line) - 2):
        second, first = first, digits_of(turn)
    out.emit(0, (first, second))


def test_buffers_never_share_their_memory(device):
    assert hg.try_job(two_buffers, ["12", "123"], device=device) == [
        (0, [1, 0.5, 0, 3, 2.5, 2]),
        (0, [0, 0, 0, 1.5, 1, 0.5]),
    ]
    # Compiled code has one buffer for each call in the source, so the interpreter takes this record.
    assert hg.try_job(two_buffers, ["1234"], device=device) == [(0, [0.5, 0, 0, 0, 0, 0])]


@pytest.mark.parametrize(
    ("value", "combine", "reason"),
    [
        (int, lambda a, b: (b"b", a + b), "not text"),
        (int, lambda a, b: (a, b), "a tuple of 2"),
        (int, lambda a, b: (a + b) / 2, "declares integer values"),
        (list[int], lambda a, b: b"b", "not text"),
    ],
)
def test_a_combiner_must_return_a_value_of_the_job(value, combine, reason):
    job = hg.mapper(input=hg.Lines(), key=int, value=value, combine=combine)(lambda line, out: out.emit(0, 1))
    with pytest.raises(hg.Error, match=f"test_checked.py:\\d+: cannot compile .*{reason}"):
        hg.try_job(job, ["a"])


def test_a_combiner_does_not_wrap(device):
    @hg.mapper(input=hg.Lines(), key=bytes, value=int, combine=lambda a, b: a * b)
    def product(line, out):
        out.emit(b"all", hg.to_int(line))

    assert hg.try_job(product, ["4000000000", "2"], device=device) == [(b"all", 8_000_000_000)]
    with pytest.raises(hg.Error, match=r"key b'all': \S+test_checked.py:\d+ raised OverflowError"):
        hg.try_job(product, ["4000000000"] * 2, device=device)


@hg.mapper(input=hg.Lines(), key=int, value=float, combine="min", counters=["huge"])
def least_digit(line, out):
    least = math.inf
    for byte in line:
        least = min(least, byte - ord("0"))
    out.count("huge", 2**62)
    out.emit(len(line) > 0, least)


def test_a_minimum_may_start_at_infinity_and_a_counter_does_not_wrap(mode, write):
    result = dataset(write("\n73\n\n58\n" * 40), mode).run(least_digit)
    assert (pairs(result), result.counters) == (([0, 1], [math.inf, 3]), {"huge": 160 * 2**62})


@hg.mapper(input=hg.Lines(), key=int, value=int, combine="sum")
def unmasked(line, out):
    state = 1
    for byte in line:
        state = state * 1099511628211 + byte
    out.emit(0, state)


def test_without_checks_integers_wrap(device, write):
    expected = ((1099511628211 + 97) * 1099511628211 + 98 + 2**63) % 2**64 - 2**63
    assert pairs(dataset(write("ab\n"), device, checked=False).run(unmasked)) == ([0], [expected])
    with pytest.raises(hg.Error, match="mask a hash"):
        dataset(write("ab\n"), device).run(unmasked)


def by_axis(row, out):
    out.emit(0, row.sum(-1))


def by_numpys_axis(row, out):
    out.emit(0, np.prod(row, 0))


def getter(value):
    return lambda: value


def with_an_earlier_closure(row, out):
    for turn in range(2):
        latest = getter(turn)
        if turn == 0:
            first = latest
    out.emit(0, first())


@pytest.mark.parametrize(
    ("function", "reason"),
    [(by_axis, "no axis"), (by_numpys_axis, "no axis"), (with_an_earlier_closure, "`first` must be given")],
)
def test_what_would_compile_to_something_else_is_refused(function, reason):
    with pytest.raises(hg.Error, match=reason):
        hg.try_job(hg.mapper(input=hg.Rows(), key=int, value=float)(function), [(1, 2, 4)])


def test_an_earlier_buffer_inside_an_iterator_and_numpys_reductions(mode):
    @hg.mapper(input=hg.Rows(), key=int, value=list[float])
    def job(row, out):
        total = 0
        for turn in range(2):
            cells = hg.buffer(3)
            cells[:] = turn + 1
            if turn == 0:
                kept = enumerate(cells)
        for _, cell in kept:
            total += cell
        out.emit(0, (total, 1 if ~row.any() else 0, np.sum((2**62, 2**62, int(row[0]))) / 2**63))

    assert hg.try_job(job, [(1, 2, 4)], device=mode) == [(0, [3, 0, 1])]


def test_the_usual_guards_for_nulls(device):
    @hg.mapper(input=hg.Table())
    def guarded(row, out):
        day = row.day
        out.emit(
            year=day and day.year, city=row.user and row.user.city, same=day or None, n=len(row.tags or [])
        )
        for tag in row.tags or []:
            out.emit(city=tag, n=row.user and row.day and row.day.month)
        for word in row.user.city.split() if row.user and row.user.city else []:
            out.emit(city=word)

    rows = [
        {"day": day, "user": user, "tags": tags}
        for day in (None, date(2026, 3, 1))
        for user in (None, {"city": "La Paz"}, {"city": None})
        for tags in (None, [], ["a", None])
    ]
    found = hg.try_job(guarded, rows, device=device)
    assert found == hg.try_job(guarded, rows, device="python") and len(found) == 42
