"""The fuzzers' targets, on seeded changes to their seeds, and what the fuzzers have found."""

import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hadoop_gpu as hg
from hadoop_gpu.operators import summaries
from tools.fuzz import wire
from tools.fuzz.seeds import TARGETS

TELLING = [*(bytes([sign]) for sign in b'\0\x7f\x8c\xff\r\n\t ",;.-e019'), b"\xff" * 8, b"9" * 20]
EDITS = st.tuples(st.integers(0, 500), st.integers(0, 4), st.binary(max_size=3) | st.sampled_from(TELLING))


@pytest.mark.parametrize("name", TARGETS)
@settings(max_examples=200)
@given(st.integers(0, 7), st.lists(EDITS, max_size=4))
def test_changed_seeds_give_the_right_value_or_an_error(name, seed, edits):
    """Each target holds its own assertions."""
    target, seeds = TARGETS[name]
    data = bytearray(seeds[seed % len(seeds)])
    for place, length, new in edits:
        at = place % (len(data) + 1)
        data[at : at + length] = new
    target(bytes(data))


@pytest.mark.parametrize(
    "state",
    [
        b'{"a": 1}\n\x93NUMPY\x01\x00\x02\x00{(',
        b'{"a": [["<f8", [1000000000]]]}\n',
        b'{"a": [["<f8", [0, 99999999999999999999]]]}\n',
        b'{"a": [["<f8", [-1]]]}\n' + bytes(8),
        b'{"a": [["<f8", []]]}\n' + bytes(9),
        b'{"a": [["<f1", []]]}\n\0',
        b"[" * 5000 + b"\n",
        b"7\n",
    ],
    ids=range(8),
)
def test_a_states_layout_is_not_believed(state):
    tracemalloc.start()
    try:
        with pytest.raises(hg.Error, match="damaged"):
            summaries.from_values([wire.as_value(state)])
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_pieces_of_two_tasks_make_no_state():
    first, second = (summaries.to_values({"a": ([task] * 10_000,)}) for task in range(2))
    with pytest.raises(hg.Error, match="damaged"):
        summaries.from_values([first[0], second[1]])
