"""Each form of table under real Hadoop, with ids, which show every row that was read."""

import gzip
import sys

import numpy as np
import pytest
from support import read_parts
from test_binary_tables import npy, parquet
from test_row_ids import first_numbers

import hadoop_gpu as hg

pytestmark = [pytest.mark.hadoop, pytest.mark.slow]
ROWS = 400


def text(first):
    rows = "".join(f'{n},5; "n""{n}" \r\n' for n in range(first, first + ROWS))
    return f"# exported\r\nSales, by region\r\n\r\nx;id\r\n{rows}NA;bad\r\n"


def lines(first, spelling=b'n"%d'):
    return [spelling % n + b"\t%d" % n for n in range(first, first + ROWS)]


def run(files, output, on, route, device):
    settings = {"route": route, "id.column": "id", "on.bad.record": "skip", "split.bytes": 6000}
    given = {f"hadoop_gpu.{name}": value for name, value in settings.items()}
    with hg.Dataset(files, on=on, device=device, settings=given) as data:
        summary = data._write(first_numbers, {}, str(output), 0)
    return sorted(b"".join(read_parts(output).values()).splitlines()), summary.skipped


@pytest.mark.parametrize(
    ("on", "route"), [("streaming", "lines"), ("streaming", "blocks"), ("pipes", "lines")]
)
def test_text_on_the_slower_routes(device, write, tmp_path, on, route):
    found = run(write(text(0)), tmp_path / "out", on, route, device)
    assert found == (sorted(lines(0)), 1)


@pytest.mark.parametrize("on", ["streaming", "pipes"])
def test_every_format_on_the_direct_route(device, write, tmp_path, on):
    numbers = np.arange(ROWS)
    files = [
        write(text(0), "a.csv"),
        write(text(1000).encode("utf-16"), "b.csv"),
        write(gzip.compress(text(2000).encode("utf-16-be")), "c.csv.gz"),
        write(parquet({"id": numbers + 3000, "x": numbers + 3000.5}, row_group_size=50), "000000_0"),
        write(npy(np.array([numbers, numbers]).T + 4000), "e.npy"),
    ]
    expected = lines(0) + lines(1000) + lines(2000) + lines(3000, b"%d") + lines(4000, b"%d")
    if device == "cpu":
        zstd = pytest.importorskip("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
        files.append(write(zstd.compress(text(5000).encode()), "f.csv.zst"))
        expected += lines(5000)
    assert run(files, tmp_path / "out", on, "direct", device) == (sorted(expected), len(files) - 2)


def test_a_route_that_cannot_carry_a_format_says_so(write, tmp_path):
    with pytest.raises(hg.Error, match=r"is Parquet.*--route direct"):
        run(write(parquet({"id": [1], "x": [2]})), tmp_path / "out", "streaming", "blocks", "cpu")
