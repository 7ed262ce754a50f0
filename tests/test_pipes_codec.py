import base64
import hmac
import json
import time
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hadoop_gpu.errors import Error
from hadoop_gpu.pipes import codec
from hadoop_gpu.pipes.fields import ProtocolError, decode_vlong, encode_vlong


def message(code, *fields):
    encoded = (encode_vlong(f) if isinstance(f, int) else encode_vlong(len(f)) + f for f in fields)
    return bytes([code]) + b"".join(encoded)


OPENING = (
    message(10, b"digest", b"challenge") + message(0, 0) + message(1, 4, b"a.b", "é".encode(), b"c", b"")
)
MAP = OPENING + message(3, b"split", 200, 1) + message(2, b"K", b"V")
REDUCE = OPENING + message(5, 0, 1)
CLOSE, ABORT = message(8), message(9)

strings = st.binary(max_size=8) | st.builds(
    bytes.__mul__, st.binary(min_size=1, max_size=1), st.sampled_from([127, 128, 255, 256, 65535, 65536])
)


@pytest.fixture(scope="module")
def vectors(shared):
    return json.loads((shared / "hadoop-vectors.json").read_text())


def decode(data, cuts=()):
    decoder, events = codec.Decoder(), []
    edges = [0, *sorted(cuts), len(data)]
    for start, end in pairwise(edges):
        decoder.feed(memoryview(data)[start:end])
        events += decoder.events()
    decoder.end()
    return events


def pairs(events, kind):
    return [pair for event in events if isinstance(event, kind) for pair in zip(*event, strict=True)]


def test_vlongs_are_hadoops(vectors):
    for vector in vectors["vlong"]:
        value, data = int(vector["value"]), bytes.fromhex(vector["hex"])
        assert encode_vlong(value) == data
        assert decode_vlong(b"x" + data + b"y", 1) == (value, 1 + len(data))


@given(st.integers(-(2**63), 2**63 - 1))
def test_vlongs_round_trip(value):
    data = encode_vlong(value)
    assert decode_vlong(data) == (value, len(data))
    with pytest.raises(ProtocolError, match="cut off"):
        decode_vlong(data[:-1])


@pytest.mark.parametrize("value", [2**63, -(2**63) - 1])
def test_vlongs_hold_64_bits(value):
    with pytest.raises(Error, match="64-bit"):
        encode_vlong(value)


def test_file_splits(vectors):
    for vector in vectors["file_split"]:
        data = bytes.fromhex(vector["hex"])
        assert codec.decode_file_split(data)[:3] == (vector["path"], vector["start"], vector["length"])
        for other in (b"", data[:-1], data[:5], data + b"x", b"\xff" + data):
            with pytest.raises(ProtocolError, match="not a FileSplit"):
                codec.decode_file_split(other)


@pytest.mark.parametrize("algorithm", ["sha256", "sha512", "sha3_256"])
def test_the_answer_is_signed_with_hadoops_hash(algorithm):
    digest = base64.b64encode(hmac.digest(b"secret", b"challenge", algorithm))
    answer = base64.b64encode(hmac.digest(b"secret", digest, algorithm))
    assert codec.auth_response(b"secret", codec.AuthRequest(digest, b"challenge")) == message(57, answer)


def test_authentication(vectors):
    for vector in vectors["pipes_auth"]:
        secret = bytes.fromhex(vector["password_hex"])
        request = codec.AuthRequest(vector["request_digest"].encode(), vector["challenge"].encode())
        assert codec.auth_response(secret, request) == message(57, vector["response_digest"].encode())
        with pytest.raises(ProtocolError, match="authentication failed") as failure:
            codec.auth_response(b"hunter2", request)
        assert "hunter2" not in repr(failure.value)


def test_encoders():
    assert codec.output(b"k", b"v" * 300) == b"\x32\x01k\x8e\x01\x2c" + b"v" * 300
    assert codec.status("é\udcff") == message(52, b"\xc3\xa9\\udcff")
    assert codec.progress(0.5) == bytes([53, 0x3F, 0, 0, 0])
    assert codec.done() == message(54)
    assert codec.register_counter(1, "group", "name") == message(55, 1, b"group", b"name")
    assert codec.increment_counter(1, 2**40) == message(56, 1, 2**40)


def test_a_map_task_with_its_items_in_one_event():
    expected = [
        codec.AuthRequest(b"digest", b"challenge"),
        codec.Start(0),
        codec.JobConf({"a.b": "é", "c": ""}),
        codec.RunMap(b"split", 200, True),
        codec.InputTypes("K", "V"),
        codec.MapItems([b"1", b""], [b"x", b"y"]),
        codec.Close(),
    ]
    events = decode(MAP + message(4, b"1", b"x") + message(4, b"", b"y") + CLOSE)
    assert list(map(repr, events)) == list(map(repr, expected))


def test_a_map_task_that_reads_for_itself_gets_no_close():
    data = OPENING + message(3, b"split", 0, 0)
    assert decode(data)[-1] == codec.RunMap(b"split", 0, False)
    assert isinstance(decode(data + ABORT)[-1], codec.Abort)


@given(st.lists(st.tuples(strings, strings), max_size=8), st.data())
def test_map_items_survive_any_cuts(items, draw):
    data = MAP + b"".join(message(4, *item) for item in items) + CLOSE
    cuts = draw.draw(st.lists(st.integers(0, len(data))))
    assert pairs(decode(data, cuts), codec.MapItems) == items


@given(st.lists(st.tuples(strings, st.lists(strings, min_size=1, max_size=3)), max_size=5), st.data())
def test_reduce_pairs_survive_any_cuts(groups, draw):
    body = b"".join(message(6, key) + b"".join(message(7, v) for v in values) for key, values in groups)
    data = REDUCE + body + CLOSE
    events = decode(data, draw.draw(st.lists(st.integers(0, len(data)))))
    assert pairs(events, codec.ReducePairs) == [(key, value) for key, values in groups for value in values]


@pytest.mark.parametrize("kind", [codec.MapItems, codec.ReducePairs])
def test_byte_by_byte_and_truncated(kind):
    items = [(b"k", b""), (b"k" * 130, b"v"), (b"", b"v" * 200), (b"k", b"v" * 300)]
    if kind is codec.MapItems:
        data = MAP + b"".join(message(4, *item) for item in items) + CLOSE
    else:
        data = REDUCE + b"".join(message(6, key) + message(7, value) for key, value in items) + CLOSE
    assert pairs(decode(data, range(len(data))), kind) == items
    for size in range(len(data)):
        with pytest.raises(ProtocolError, match="closed the Pipes connection"):
            decode(data[:size])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (message(0, 0), "out of order"),
        (OPENING + message(4, b"", b""), "out of order"),
        (REDUCE + message(7, b"value with no key"), "out of order"),
        (MAP + message(6, b"k"), "out of order"),
        (MAP + CLOSE + CLOSE, "out of order"),
        (MAP + b"\xc8", "out of order"),
        (message(10, b"", b"") + message(0, 1), "version 1"),
        (message(10, b"", b"") + message(0, 0) + message(1, 1, b"a"), "pairs"),
        (MAP + message(4, b"k", -1), "negative"),
        (MAP + message(4, b"k", 80 << 20), "80 MiB"),
        (REDUCE + message(6, 1 << 62), "80 MiB"),
        (message(10, 1 << 31), "80 MiB"),
    ],
    ids=range(12),
)
def test_illegal_input(data, cause):
    with pytest.raises(ProtocolError, match=cause):
        decode(data)


@given(
    st.sampled_from([b"", OPENING, MAP, REDUCE]),
    st.lists(st.sampled_from([*range(11), 0x80, 0x8E, 0x8F, 255])),
)
def test_noise_is_only_ever_a_protocol_error(opening, noise):
    with pytest.raises(ProtocolError):
        decode(opening + bytes(noise) + b"\x8e")


def test_a_large_value_in_small_pieces_takes_linear_time():
    data = MAP + message(4, b"k", bytes(32 << 20)) + CLOSE
    began = time.process_time()
    events = decode(data, range(0, len(data), 1024))
    assert time.process_time() - began < 5  # joining on every piece would copy 512 GiB
    assert len(events[-2].values[0]) == 32 << 20
