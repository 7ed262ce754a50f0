"""In the checked mode, an index out of bounds makes the record a bad one."""

import re
from typing import NamedTuple

import numpy as np
import pytest
from support import cli, dataset

import hadoop_gpu as hg
from hadoop_gpu.devices import cuda
from hadoop_gpu.devices.references import fingerprint
from hadoop_gpu.task.job_files import load_job
from hadoop_gpu.wsp import crew
from hadoop_gpu.wsp.settings import Settings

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
            dataset(path, device, checked=True).run(job, grid=GRID)
        line = SOURCE[: SOURCE.index(f"# {name}\n")].count("\n") + 1
        assert re.search(
            rf"{path} at byte 9: \S+/indexing.py:{line} raised IndexError: .*'{case},4,abcd'",
            str(caught.value),
        )


def test_exactly_the_records_out_of_bounds_are_skipped(device, job, write):
    good, bad = (-4, -1, 0, 3), (4, -5, 2**40, -(2**63))
    expected = dataset(write(records(*good)), device).run(job, grid=GRID)
    found = dataset(write(records(*good, *bad)), device, checked=True, on_bad_record="skip").run(
        job, grid=GRID
    )
    assert (found.records, found.skipped) == (len(good) * len(CASES), len(bad) * len(CASES))
    assert pairs(found) == pairs(expected)


def test_a_rows_job_is_checked_unasked_and_a_helper_in_another_file_is_named(device, write):
    helper = write("def third(row):\n    return row[2]\n", "row_helpers.py")
    source = """import hadoop_gpu as hg, row_helpers
@hg.mapper(input=hg.Rows(), key=int, value=float, combine="sum")
def job(row, out): out.emit(0, row_helpers.third(row))
"""
    with pytest.raises(hg.Error, match=f"at byte 0: {helper}:2 raised IndexError: .*'1,5'"):
        dataset(write("1,5\n3,4\n"), device).run(load_job(write(source, "rows.py")))


@pytest.mark.hadoop
@pytest.mark.slow
def test_the_setting_reaches_hadoops_tasks(device, write, tmp_path):
    flags = ["-o", tmp_path / "out", "--on", "streaming", "--device", device, "-D", "hadoop_gpu.checked=true"]
    words = [write(SOURCE.replace("KEY", "int"), "indexing.py"), write("0,4,abcd\n")]
    said = cli("run", *words, *flags, "--param", "grid=" + write("1,2\n", "grid.csv"), check=False).stderr
    assert re.search(r"at byte 0: \S+/indexing.py:\d+ raised IndexError: .*'0,4,abcd'", said)


def overreach(a, b):
    return a[0] + b[0], a[1] + b[a[1]]


@hg.mapper(input=hg.Rows(), key=int, value=list[int], combine=overreach)
def combining(row, out):
    out.emit(7, (1, int(row[0])))


def test_a_combiner_is_checked(device, write):
    assert pairs(dataset(write("1\n1\n"), device, checked=True).run(combining))[1] == [[2, 2]]
    with pytest.raises(hg.Error, match=r"combiner of combining raised.* for key b'7'"):
        dataset(write("2\n2\n"), device, checked=True).run(combining)


def test_a_combiner_is_checked_where_batches_merge(device, write):
    with pytest.raises(hg.Error, match="combiner of combining raised"):
        dataset(write("2\n2\n"), device, checked=True, batch_bytes=2).run(combining)


def far(text):
    return text[1_000_003]


@hg.mapper(input=hg.Lines(), key=int, value=list[int], combine=lambda a, b: a if b[1_000_033] else b)
def reaching(line, out):
    out.emit(0, (far(line), 0))


def test_only_the_users_kernels_change_and_their_ptx_has_the_checks():
    usual, checked = (
        {
            fingerprint(kernel): kernel
            for kernel in crew.kernels_for(reaching, {}, Settings(checked=on), "gpu")
        }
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
        kernel = crew.kernels_for(job, {"grid": GRID}, Settings(checked=checked), "gpu")[0]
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
