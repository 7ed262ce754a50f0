"""Tables that are read whole must give Python's numbers, whichever library reads them."""

import subprocess
import sys

import numpy as np
import pytest

from hadoop_gpu import Error
from hadoop_gpu.formats.tables import plain
from hadoop_gpu.formats.tables.side_inputs import load_array
from hadoop_gpu.settings import Settings


@pytest.fixture(params=["numpy", "pyarrow"])
def any_reader(request, monkeypatch):
    if request.param != "numpy":
        monkeypatch.setattr(plain, "_MANY_BYTES", 0)


def test_any_finite_number_keeps_its_bits(any_reader):
    numbers = np.random.default_rng(0).integers(0, 2**64, 60_000, np.uint64).view(np.float64)
    numbers = np.where(np.isfinite(numbers), numbers, -0.0).reshape(-1, 3)
    text = "\n".join(f"{a!r},{b:.17g},{c:+.30E}" for a, b, c in numbers.tolist()).encode()
    read = plain.plain_numbers(text, 3)
    assert read.shape == numbers.shape
    assert read.tobytes() == numbers.tobytes()


def test_a_cell_is_read_as_python_reads_it_or_not_at_all(any_reader):
    random, accepted = np.random.default_rng(1), 0
    drawn = ["".join(random.choice(list("0019eE+-."), random.integers(0, 7))) for _ in range(1500)]
    for cell in [*drawn, "+-1", "++1", "1e-999", "1e999", "9007199254740993", "2.4703282292062328e-324"]:
        if (read := plain.plain_numbers(f"1,{cell}\n2,3\n".encode(), 2)) is not None:
            assert read.tobytes() == np.array([[1, float(cell)], [2, 3]]).tobytes(), cell
            accepted += 1
    assert accepted > 200


@pytest.mark.parametrize("wrong", [b"1,2,3\n4\n", b"1,\n", b"1,2-\n", b"1,1e999\n", b"1,x\n"])
def test_a_wrong_row_is_named(any_reader, write, wrong):
    with pytest.raises(Error) as refusal:
        load_array(str(write(b"1.5,2.5\n" * 50 + wrong + b"3.5,4.5\n")))
    assert repr(wrong.split(b"\n")[0].decode()) in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (b"1.5\n\n2.5\n", [[1.5], [2.5]]),
        (b"1.5,2.5\n,\n", [[1.5, 2.5]]),
        (b"1.5,2.5", [[1.5, 2.5]]),
        (b"1.5,2.5\n\n3.5,4.5\n\n", [[1.5, 2.5], [3.5, 4.5]]),
        (b"a,b\r\n1.5,2.5\r\n", [[1.5, 2.5]]),
    ],
)
def test_line_ends_and_blank_lines_change_nothing(any_reader, write, text, rows):
    assert load_array(str(write(text))).tolist() == rows


@pytest.mark.parametrize(
    ("text", "decimal", "first"),
    [
        ("1.234;2", ",", 1234),
        ("1.234;2", ".", 1.234),
        ('"1,234",2', ".", 1234),
        ("1.234,5;2", "", 1234.5),
        ('"$1,234.50",2%', "", 1234.5),
    ],
)
def test_thousands_marks_and_currencies_are_read_as_in_the_input(write, text, decimal, first):
    path = str(write(f"a{';' if ';' in text else ','}b\n{text}\n"))
    assert load_array(path, settings=Settings(decimal=decimal)).tolist() == [[first, 2]]


def test_a_late_point_that_may_mark_thousands_is_refused(write):
    text = "a;b\n" + "1;2\n" * 6000 + "1.234;2\n"
    with pytest.raises(Error, match=r"column a: in '1\.234' the point may mark decimals or thousands"):
        load_array(path := str(write(text)))
    assert load_array(path, settings=Settings(decimal=","))[-1, 0] == 1234
    assert load_array(str(write(text + "0.5;2\n")))[-2, 0] == 1.234


@pytest.mark.parametrize(("rows", "imported"), [(10, []), (600_000, ["pyarrow"])])
def test_only_a_large_table_imports_pyarrow_and_none_imports_pandas(write, rows, imported):
    code = (
        "import sys; from hadoop_gpu.formats.tables.side_inputs import load_array; "
        "print(load_array(sys.argv[1]).sum(), [name for name in ('pyarrow', 'pandas') if name in sys.modules])"
    )
    command = [sys.executable, "-c", code, str(write(b"1.5,2.5\n" * rows))]
    assert subprocess.check_output(command, text=True) == f"{4.0 * rows} {imported}\n"
