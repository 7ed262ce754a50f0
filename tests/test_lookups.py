"""Lookups, global dicts and sets, and the name of a record's file."""

import datetime as dt
import re
from decimal import Decimal

import pyarrow as pa
import pytest
from chains import settings_of, tuples
from support import cli
from typed_tables import DECIMALS, SCHEMA, random_rows, read_csv, save

import hadoop_gpu as hg

PLANES = "Tail Number;Maker;seats\nN1;Boeing;100\nN2;A maker whose name is long;\n;Nobody;1\n;Nobody;2\n"
MILES = """
import hadoop_gpu as hg

@hg.mapper(input=hg.Table(), key=["maker"], combine={"miles": "sum"})
def miles(row, out, planes=hg.Lookup("tail number")):
    plane = planes.get(row.tailnum)
    if plane is not None:
        out.emit(maker=plane.maker, miles=row.distance)
"""


def test_a_lookup_from_the_command_line(write, device, tmp_path):
    flights, planes = write("tailnum,distance\nN1,5\nN3,7\n,9\nN2,1\nN1,6\n"), write(PLANES, "planes.csv")
    cli(
        "run",
        write(MILES, "job.py"),
        flights,
        "-o",
        tmp_path / "out",
        "--param",
        f"planes={planes}",
        "--device",
        device,
    )
    assert read_csv(tmp_path / "out/part-00000.csv")[1:] == [
        ["A maker whose name is long", "1"],
        ["Boeing", "11"],
    ]


@hg.mapper(input=hg.Table())
def by_everything(
    row,
    out,
    table=hg.Lookup("word", "small", "real", "price", "wide", "day", "time", "flag", schema=DECIMALS),
):
    key = row.word, row.small, row.real, row.price, row.wide, row.day, row.time, row.flag
    out.emit(id=table[key].id if key in table else None, rows=len(table))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_key_of_every_type(suffix, table_device, tmp_path):
    rows = random_rows(4, 400)
    path, whole = (
        save(rows[::2], tmp_path / f"table.{suffix}"),
        [row for row in rows[::2] if None not in row.values()],
    )
    expected = [(row["id"] if row in whole else None, len(whole)) for row in rows]
    for device in (table_device, "python"):
        found = hg.Dataset(pa.Table.from_pylist(rows, SCHEMA), device=device).map(by_everything, table=path)
        assert tuples(found.to_arrow()) == expected


@hg.mapper(input=hg.Table())
def is_there(row, out, table=hg.Lookup("k")):
    out.emit(found=row.k in table)


NUMBERS = [
    pa.array([1, 0, -3, 2**53 + 1, 250]),
    pa.array([1.0, -0.0, 2.5, 2.0**53, float("nan"), 1e300, None]),
    pa.array([Decimal("1.00"), Decimal("2.50"), Decimal("-3.00")], pa.decimal128(5, 2)),
    pa.array([Decimal(250), Decimal(2**64 + 1)], pa.decimal128(30, 0)),
]


@pytest.mark.parametrize("asked", NUMBERS, ids=lambda each: str(each.type))
def test_numbers_that_are_equal_are_one_key(asked, device):
    for keys in NUMBERS:
        found = hg.Dataset(pa.table({"k": asked}), device=device).run(is_there, table=pa.table({"k": keys}))
        assert found.columns["found"].tolist() == [
            each in {*keys.to_pylist()} - {None} for each in asked.to_pylist()
        ]


RATES = {"USD": 1, "EUR": 1.25, "a long name for a currency": None}
SINCE = {("a", 1): (dt.date(2020, 1, 2), "one", Decimal("1.50")), ("b", 2): (None, "two", Decimal("0.25"))}
STOP, NOTHING = {b"the", b"of"}, {}


def rate_of(name):
    return RATES.get(name, -1)


@hg.mapper(input=hg.Table())
def with_globals(row, out):
    rate = rate_of(row.name)
    day, word, share = SINCE.get((row.name, row.n), (None, "", Decimal("0.00")))
    is_whole = rate is not None and isinstance(rate, int)
    out.emit(
        rate=rate, whole=is_whole, day=day, word=word, share=share * 2, n=len(RATES) + NOTHING.get(row.n, 0)
    )
    out.emit(n=row.n**70 % RATES["USD"])


def test_global_dicts_mean_what_python_means(table_device, monkeypatch):
    rows = [{"name": name, "n": n} for name in (*RATES, "a", "b", None) for n in (1, 2)]
    for rate in (1, 7):
        monkeypatch.setitem(RATES, "USD", rate)
        expected = []
        for row in rows:
            out = type("Out", (), {"emit": staticmethod(lambda **fields: expected.append(fields))})  # noqa: B023
            with_globals._functions.map(type("Row", (), row), out)
        found = hg.try_job(with_globals, rows, device=table_device)
        assert found == [dict.fromkeys(expected[0]) | each for each in expected]


@hg.mapper(input=hg.Lines(), key=bytes, value=int, combine="sum")
def rare_words(line, out, file=hg.FileName()):
    for word in line.split():
        if word not in STOP:
            out.emit((file[-5:], b" ", word), len(word) ** 40 % 7)


@pytest.mark.parametrize("checked", [True, False])
def test_lines_with_a_set_and_the_name_of_their_file(checked, write, table_device):
    paths = write("the end of it\n", "é.txt"), write("it\n", "b.txt")
    with hg.Dataset(paths, device=table_device, settings=settings_of(checked=checked)) as data:
        for result in (data.run(rare_words), data.run(rare_words)):
            found = dict(zip(map(bytes.decode, result.keys), result.values.tolist(), strict=True))
            assert found == {"é.txt end": 3**40 % 7, "é.txt it": 2**40 % 7, "b.txt it": 2**40 % 7}


def test_a_batch_mapper_gets_both(write):
    @hg.batch_mapper(input=hg.Lines(), key=bytes, value=None)
    def job(batch, out, table=hg.Lookup("k"), file=hg.FileName()):
        out.emit([f"{file} {table[1].v}".encode()])

    assert hg.Dataset(path := write("a\n"), device="cpu").run(job, table=[{"k": 1, "v": "x"}]).keys == [
        f"{path} x".encode()
    ]


def test_a_lookup_has_its_own_settings_and_may_be_empty(write):
    def seats(row, out, table=hg.Lookup("k")):
        found = table.get(row.k)
        out.emit(
            seats=None if found is None else found.seats + 1, name=None if found is None else found.name + "!"
        )

    job, path = hg.mapper(input=hg.Table())(seats), write('k,seats,name\na,"1,500",x\n')
    assert hg.try_job(job, [{"k": "a"}], table=write("k,seats,name\nb,1,\n", "nulls.csv")) == [
        {"seats": None, "name": None}
    ]
    assert hg.try_job(is_there, [{"k": "a"}], table=write("k\n", "empty.csv")) == [{"found": False}]
    with pytest.raises(hg.Error, match=r"in the lookup table, .*hadoop_gpu.decimal.*hg.Lookup\(..., schema"):
        hg.try_job(job, [{"k": "a"}], table=path)
    seats.__defaults__ = (hg.Lookup("k", settings={"hadoop_gpu.decimal": "."}),)
    assert hg.try_job(hg.mapper(input=hg.Table())(seats), [{"k": "a"}], table=path) == [
        {"seats": 1501, "name": "x!"}
    ]


def test_a_lookup_past_its_limit_points_to_join(monkeypatch):
    monkeypatch.setattr("hadoop_gpu.runners.chains.lookups.MOST_LOOKUP_BYTES", 1 << 20)
    with pytest.raises(hg.Error, match=r"lookup table would take more than 1 MiB.*Dataset.join"):
        hg.try_job(is_there, [{"k": 1}], table=pa.table({"k": range(20_000)}))


MIXED = {1: "a", "b": 2}


@pytest.mark.parametrize(
    ("function", "table", "message"),
    [
        (lambda row, out, t=hg.Lookup("k"): out.emit(v=t[row.k].v), [{"k": 2, "v": 1}], "raised KeyError"),
        (
            lambda row, out, t=hg.Lookup("k"): out.emit(v=t[1].w),
            [{"k": 1, "v": 1}],
            "the lookup has no column 'w'",
        ),
        (
            lambda row, out, t=hg.Lookup("k"): out.emit(v=row.k in t),
            [{"k": "1"}],
            "type bigint would match nothing",
        ),
        (
            lambda row, out, t=hg.Lookup("k", "v"): out.emit(v=1 in t),
            [{"k": 1, "v": 1}],
            "is a tuple of 2, not int",
        ),
        (lambda row, out, t=hg.Lookup("j"): out.emit(v=1 in t), [{"k": 1}], "the lookup t has no column 'j'"),
        (
            lambda row, out, t=hg.Lookup("k"): out.emit(v=1),
            [{"k": "a"}, *[{"k": "b"}] * 2],
            "key k='b' more than once",
        ),
        (lambda row, out, t=hg.Lookup("k"): out.emit(v=1), "missing.csv", "missing.csv does not exist"),
        (lambda row, out, t=hg.Lookup("k"): out.emit(v=1), None, "needs --param t=FILE"),
        (lambda row, out, t=hg.FileName(): out.emit(v=t), "a", "so it cannot be given"),
        (lambda row, out: out.emit(v=MIXED[1]), None, "uses `MIXED`, a dict"),
        (lambda row, out: out.emit(v=STOP.add(b"a")), None, "a set has no method `add`"),
    ],
)
def test_mistakes_are_named(function, table, message):
    with pytest.raises(hg.Error, match=re.escape(message)):
        hg.try_job(hg.mapper(input=hg.Table())(function), [{"k": 1}], **({"t": table} if table else {}))
