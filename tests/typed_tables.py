"""Random tables of every type, the files that hold them, and jobs over them."""

import csv
import datetime as dt
import json
import random
from decimal import Decimal

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
from support import dataset

import hadoop_gpu as hg

WORDS = [
    "a",
    "b",
    "",
    "é",
    "Zürich",
    "x,y",
    'say "hi"',
    "two\nlines",
    " pad ",
    "NA",
    "日本",
    "\\",
    "a\0b",
    "\x01",
    "😀",
]
WORDS += ["a word that is longer than a key's first fourteen bytes"]
SCHEMA = pa.schema(
    [
        ("word", pa.string()),
        ("small", pa.int64()),
        ("id", pa.int64()),
        ("real", pa.float64()),
        ("price", pa.decimal128(12, 2)),
        ("wide", pa.decimal128(32, 6)),
        ("day", pa.date32()),
        ("time", pa.timestamp("us")),
        ("flag", pa.bool_()),
    ]
)
# Text files cannot say that a number is a decimal.
DECIMALS = "price decimal(12,2), wide decimal(32,6)"


def random_rows(seed, count):
    draw = random.Random(seed)
    makers = {
        "word": lambda: draw.choice(WORDS),
        "small": lambda: draw.choice([-300, -256, -1, 0, 1, 255, 256, 70_000]),
        "id": lambda: draw.randrange(-(2**63), 2**63),
        "real": lambda: draw.choice([draw.gauss(0, 1e3), draw.randrange(-4, 4) / 2]),
        "price": lambda: Decimal(draw.randrange(-(10**7), 10**7)).scaleb(-2),
        "wide": lambda: Decimal(f"{draw.randrange(-(10**31), 10**31)}e-6"),
        "day": lambda: dt.date(1900, 1, 1) + dt.timedelta(draw.randrange(70_000)),
        "time": lambda: dt.datetime(1960, 1, 1) + dt.timedelta(microseconds=draw.randrange(3 * 10**15)),
        "flag": lambda: draw.random() < 0.5,
    }
    return [
        {name: None if draw.random() < 0.1 and name != "id" else make() for name, make in makers.items()}
        for _ in range(count)
    ]


def save(rows, path, group_rows=97):
    """The suffix says how."""
    table = pa.Table.from_pylist(rows, SCHEMA)
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=group_rows)
    elif path.suffix == ".orc":
        pyarrow.orc.write_table(table, path, stripe_size=1 << 10, batch_size=group_rows)
    elif path.suffix == ".avro":
        _save_avro(rows, path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))
    else:
        lines = [SCHEMA.names, *([_cell(value) for value in row.values()] for row in rows)]
        path.write_bytes("".join(",".join(line) + "\n" for line in lines).encode())
    return path


def _cell(value):
    if isinstance(value, str):
        return value if value.isalpha() else '"' + value.replace('"', '""') + '"'
    return "" if value is None else str(value)


def _save_avro(rows, path):
    import fastavro

    kinds = ["string", "long", "long", "double"]
    kinds += [
        {"type": "bytes", "logicalType": "decimal", "precision": p, "scale": s} for p, s in ((12, 2), (32, 6))
    ]
    kinds += [
        {"type": "int", "logicalType": "date"},
        {"type": "long", "logicalType": "local-timestamp-micros"},
        "boolean",
    ]
    fields = [{"name": name, "type": ["null", kind]} for name, kind in zip(SCHEMA.names, kinds, strict=True)]
    with open(path, "wb") as file:
        fastavro.writer(file, {"type": "record", "name": "row", "fields": fields}, rows, "deflate", 2000)


def rows_of(result):
    columns = {name: values.tolist() for name, values in result.columns.items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def run(job, inputs, device="cpu", parameters=None, **settings):
    with dataset(inputs, device, **settings) as data:
        return rows_of(data.run(job, **parameters or {}))


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@hg.mapper(input=hg.Table())
def copy_all(row, out):
    out.emit(
        word=row.word, small=row.small, id=row.id, real=row.real, price=row.price, wide=row.wide, day=row.day,
        time=row.time, flag=row.flag,
    )  # fmt: skip
