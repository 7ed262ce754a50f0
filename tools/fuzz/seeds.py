"""Each target, with sound inputs to start from."""

import struct
from collections.abc import Callable

import numpy as np

from hadoop_gpu.columns.block import Block, Stored, encode
from hadoop_gpu.columns.types import INT, INT128, Type
from hadoop_gpu.operators.summaries import to_values
from hadoop_gpu.pipes.fields import encode_vlong
from tools.fuzz import parquet, text, wire


def _message(code: int, *fields: int | bytes) -> bytes:
    encoded = (encode_vlong(f) if isinstance(f, int) else encode_vlong(len(f)) + f for f in fields)
    return bytes([code]) + b"".join(encoded)


_TABLES = (
    b"x,y\r\n1.5,2\r\n3,-4e1\r\n\r\n5,n/a\r\n",
    b'Sales, by region\n\nname;x;y\n"a; ""b""";1,5;"2"\nc;3;-40\n',
    b"# x y\n 1.5  2\n3\t-40\n",
    b'"x" "y"\n"1" 1.5 2\n"2" 3 -40\n',
    b"\xef\xbb\xbfsep=|\n|0|1\n0| 1.5 |2\n1|3|-40|\n",
    b"a\t1\t2\n\t3\t4\nb\x011\x012\n",
)
_NUMBERS = (
    b"-12.5e-3",
    b"9007199254740993.000000000000000000001",
    b"2.4703282292062327208828439643411068e-324",
    b"1.797693134862315807937289714053e308",
    b"-9223372036854775808",
)
_KEYS = Stored.of_bytes([b"a", b"", b"bcd"])
_VALUES = (_KEYS, Stored.of_numbers(Type(INT.name, 2), range(6)), Stored.of_numbers(INT128, [-1, 0, 2**70]))
(_STATE,) = to_values({"a": (np.ones((2, 2)), np.array(7)), "b": (np.zeros((0, 2), np.int32),)})
_OPENING = b"\2" + _message(10, b"digest", b"challenge") + _message(0, 0) + _message(1, 2, b"name", b"value")
_TASKS = (
    _message(3, b"\6file:a" + struct.pack(">qq", 0, 9), 1, 0),
    _message(3, b"", 1, 1)
    + _message(2, b"K", b"V")
    + _message(4, b"k", b"v")
    + _message(4, b"", b"v" * 300)
    + b"\10",
    _message(5, 0, 1) + _message(6, b"k") + _message(7, b"v") + _message(7, b"v" * 130) + b"\10",
)

TARGETS: dict[str, tuple[Callable[[bytes], None], list[bytes]]] = {
    "records": (text.records, [bytes([n, 5]) + b"a\r\nb\rab||a|a|\n\n\n\naaab" * 4 for n in range(8)]),
    "tables": (text.tables, [b"\0" + table for table in _TABLES]),
    "numbers": (text.numbers, list(_NUMBERS)),
    "parquet": (parquet.pages, parquet.seeds()),
    "blocks": (wire.blocks, [encode(Block({"key": _KEYS, "value": values})) for values in _VALUES]),
    "states": (wire.states, [bytes(8) + _STATE[8:], _STATE[16:]]),
    "frames": (
        wire.frames,
        [b"head 0 9 2 file:a%20b\ta\n\nblock -1 9 3 file:a\tb\tc\nrange 0 9 0 file:a\t\n"],
    ),
    "pipes": (wire.pipes, [_OPENING + task for task in _TASKS]),
}
