"""The kernels that only Hadoop's tasks and the writers launch, in this process so that a memory checker sees them."""

import bisect

import numpy as np
import pytest
from batches import as_batch, as_rows
from support import open_device

from hadoop_gpu import Error
from hadoop_gpu.columns import strings
from hadoop_gpu.columns.batch import Batch
from hadoop_gpu.columns.types import BYTES, FLOAT, INT
from hadoop_gpu.formats import pairs
from hadoop_gpu.formats.pieces import Source
from hadoop_gpu.formats.records import find_records
from hadoop_gpu.operators.mapper import MapStep
from hadoop_gpu.operators.partitioning import Partitioner


def lines_of(device, text, keyed=False):
    data = open_device(device).from_host(np.frombuffer(text, np.uint8))
    return strings.within(*find_records(data, Source("", keyed=keyed)).arrays)


def test_offsets_are_taken_off_keyed_lines(device):
    lines = lines_of(device, b"0\ta\tb\n6\t\n9\n11\tlast", keyed=True)
    assert as_rows(Batch({"key": lines})) == [(b"a\tb",), (b"",), (b"",), (b"last",)]


@pytest.mark.parametrize(
    ("key", "value", "text"),
    [
        (BYTES, BYTES, b"a\tb\tc\n\t\nlong key\tx\n"),
        (INT, INT, b"-1\t9223372036854775807\n7\t0\n"),
        (BYTES, FLOAT, b"a\t0.1\nb\t-2.5e-300\n"),
    ],
)
def test_pairs_are_written_as_they_were_read(device, key, value, text):
    batch = pairs.from_lines(lines_of(device, text), MapStep("compiled", BYTES, key, value), value, False)
    assert pairs.to_lines(batch, False, True).tobytes() == text


def test_a_key_with_a_tab_cannot_cross_the_text_shuffle(device):
    with pytest.raises(Error, match="TAB"):
        pairs.to_lines(as_batch(open_device(device), key=[b"a", b"b\t"]), False, True)


def test_keys_go_to_the_part_of_their_range(device):
    cuts, keys = (b"b", b"bb", b"\xff"), [b"", b"a", b"b", b"ba", b"bb", b"c" * 20, b"\xff\xff"]
    split = Partitioner(4, cuts).split(as_batch(open_device(device), key=keys))
    found = {key: number for number, share in split for (key,) in as_rows(share)}
    assert found == {key: bisect.bisect_right(cuts, key) for key in keys}
