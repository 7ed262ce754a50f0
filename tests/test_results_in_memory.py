"""`try_job` and `Dataset.run` take and give any bytes, since they read and write no lines of their own."""

import gzip
import math
import re

import numpy as np
import pytest
from example_jobs import awkward

import hadoop_gpu as hg

PAIRS = [(b"b\tc", b"\tx\t"), (b"", b""), (b"a\r\nb", b"\x0c\n"), (b"\xff\0", b"\r"), (b"\n", b"\x1e\x85")]
LINES = [f"{key.hex()},{value.hex()}" for key, value in PAIRS]
EXPECTED = {
    "in_order": PAIRS,
    "by_key": sorted(PAIRS),
    "reduced": [pair for key, value in sorted(PAIRS) for pair in ((value, key), (key, b""))],
}


@pytest.mark.parametrize("name", EXPECTED)
def test_keys_and_values_come_back_whole(device, name):
    assert hg.try_job(getattr(awkward, name), LINES, device=device) == EXPECTED[name]
    assert hg.try_job(getattr(awkward, name), [], device=device) == []


@pytest.mark.hadoop
@pytest.mark.slow
@pytest.mark.parametrize(("host", "name"), [("streaming", "in_order"), ("pipes", "reduced")])
def test_they_and_long_counts_come_back_from_hadoop(write, host, name):
    with hg.Dataset(write("\n".join(LINES) + "\n"), on=host, device="cpu") as data:
        result = data.run(getattr(awkward, name))
    assert list(zip(result.keys, result.values, strict=True)) == EXPECTED[name]
    assert result.counters == {"large": 2**64 + 3, "negative": -(2**70)}


@hg.mapper(input=hg.Lines(), key=bytes, value=None, order="input")
def copies(line, out):
    out.emit(line)


@pytest.mark.parametrize(
    "first",
    [
        b"\xef\xbb\xbfa",
        b"\xff\xfea\0",
        b"a\0b\0c\0",
        gzip.compress(b"", mtime=0),
        b"PAR1",
        b"BZh91AY&SY",
        b"\x93NUMPY",
        b"",
    ],
)
def test_the_first_record_names_no_format(first):
    lines = [first, b"", b"PAR1"]
    assert hg.try_job(copies, lines, device="python") == [(line, None) for line in lines]


@hg.mapper(input=hg.Rows(), key=int, value=list[float], order="input")
def rows(row, out):
    out.emit(int(row[0]), row[1:])


def test_no_row_is_taken_for_a_header():
    records = [(2000, 2001, 2002), np.array([1.5, 2.5, 1e300]), [True, np.float32(0.5), "7"], (2**60, 0, 0)]
    expected = [(2000, [2001, 2002]), (1, [2.5, 1e300]), (1, [0.5, 7]), (2**60, [0, 0])]
    assert hg.try_job(rows, records, device="python") == expected
    assert hg.try_job(rows, [(1.2345678901234568e18, 0)], device="python") == [(1234567890123456768, [0])]
    assert hg.try_job(rows, ["a,1,2", "Total,1,2"], device="python") == [(1, [2])] * 2
    assert hg.try_job(rows, ["0;1;2", "3;0,5;1"], device="python") == [(0, [1, 2]), (3, [0.5, 1])]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([(5,), (1, 2), (3, 4)], "some have 1 numbers and some 2"),
        ([(1, 2), ()], "record 2 is neither"),
        ([(1, None)], "record 1 is neither"),
        ([{1: 2, 3: 4}], "record 1 is neither"),
        ([1, 2], "record 1 is neither"),
        ([(1, 2, math.inf), (3, 4, -math.inf)], "column 2 holds 'inf'"),
        ([(1234567890123456789, 0.5), (1234567890123456790, 0.5)], "bad record .*1234567890123456789"),
        (["Sales in May", "1,2", "3,4"], "bad record .*'Sales in May'"),
        ({"1,2": 3}, "not a dict"),
    ],
)
def test_what_is_not_a_row_is_not_passed_over(records, message):
    with pytest.raises(hg.Error, match=message):
        hg.try_job(rows, records, device="python")


def yielded(value):
    def reduce(key, values):
        yield key, value

    job = hg.mapper(input=hg.Lines(), key=bytes, value=None, reduce=reduce)(lambda line, out: out.emit(line))
    [(_, text)] = hg.try_job(job, ["a"], device="python")
    return text


def test_how_a_reducers_values_are_spelled():
    assert yielded(bytearray(b"ab")) == yielded(memoryview(b"ab")) == yielded("ab") == b"ab"
    assert yielded(iter([1, b"x"])) == yielded(each for each in (1, "x")) == yielded((1, b"x")) == b"1,x"
    assert yielded([-math.inf, np.float64("nan"), -0.0, 2**70]) == b"-inf,nan,-0.0,1180591620717411303424"
    assert (yielded(np.array(2.5)), yielded(np.eye(2, dtype=int))) == (b"2.5", b"1,0,0,1")
    for value, message in ((object(), "prints only as its address"), ("\ud800", "cannot be written")):
        with pytest.raises(hg.Error, match=re.escape(message)):
            yielded(value)
