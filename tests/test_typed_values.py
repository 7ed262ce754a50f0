"""Text, dates, decimals and lists in compiled code, held against plain Python."""

import datetime as dt
import decimal
import random
from datetime import date, datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas import isna
from support import dataset
from typed_tables import rows_of

import hadoop_gpu as hg
from hadoop_gpu.kernels import dates, letters


def in_python(function, records, **parameters):
    """Returns what the undecorated function emits, and on how many records it raises."""
    found, raised = [], 0
    for record in records:
        own = []
        try:
            with decimal.localcontext(prec=76):
                row = SimpleNamespace(**record) if isinstance(record, dict) else record
                function(row, SimpleNamespace(emit=lambda **fields: own.append(fields)), **parameters)  # noqa: B023
            found += own
        except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError):
            raised += 1
    return found, raised


def check(function, records, device, tmp_path, schema=None, most_interpreted=0.0, **parameters):
    if isinstance(records[0], dict):
        pq.write_table(pa.Table.from_pylist(records, schema), path := tmp_path / "table")
    else:
        (path := tmp_path / "lines").write_bytes(b"".join(line + b"\n" for line in records))
    job = hg.mapper(input=hg.Table() if isinstance(records[0], dict) else hg.Lines())(function)
    expected, raised = in_python(function, records, **parameters)
    names = list(dict.fromkeys(name for row in expected for name in row))
    for where in (device, "python"):
        result = dataset(path, where, on_bad_record="skip", encoding="bytes" * (path.name == "lines")).run(
            job, **parameters
        )
        assert rows_of(result) == [{name: row.get(name) for name in names} for row in expected]
        assert result.skipped == raised < len(records) // 2
        assert result.interpreted <= most_interpreted * len(records)


def random_texts(count, pieces):
    draw = random.Random(5)
    return ["".join(draw.choices(pieces, k=draw.randrange(7))) for _ in range(count)]


PIECES = ["a", "b", "ab", "Z", " ", " ", ",", "é", "Ж", "日", "\t", "\xa0", "\u2003", "😀", "\x1f"]


def on_strings(row, out, mark=","):
    s, t, n = row.s, row.t, row.n
    out.emit(
        same=s == t, less=s < t, at_least=s >= t, has=t in s, size=len(s), joined=s + "/" + t, front=s[:n], back=s[n:],
        middle=s[1:-1], starts=s.startswith(t), ends=s.endswith((t, "日"), 1), found=s.find(t), later=s.find(t, n, -1),
        stripped=s.strip(), left=s.lstrip(t), right=s.rstrip("a日"), lower=s.lower(), upper=s.upper(), full=bool(s),
        words=len(s.split()), last=s.split(mark)[-1], listed=s in ("a", "é"), among=t in s.split(mark),
        either=s or "none",
    )  # fmt: skip
    for number, word in enumerate(s.split(None, n)):
        out.emit(size=number, joined=word)
    for letter in t:
        out.emit(joined=letter)
    if mark in s:
        head, tail = s.split(mark, maxsplit=1)
        out.emit(front=head, back=tail, middle=s[n])


def test_strings(device, tmp_path):
    texts, draw = random_texts(1200, PIECES), random.Random(1)
    records = [{"s": s, "t": draw.choice(texts)[:2], "n": draw.randrange(-4, 6)} for s in texts]
    check(on_strings, records, device, tmp_path)


def on_lines(line, out):
    first = line[:2]
    out.emit(
        same=first == b"ab", less=line < b"b", has=b"ab" in line, joined=first + b"!" + line[-1:],
        found=line.find(b" ", 1),
        starts=line.startswith(b"a"), stripped=line.strip(), lower=line.lower(), parts=len(line.split(b",")),
    )  # fmt: skip
    for word in line.upper().split():
        out.emit(joined=word, found=word[0])


def test_lines_have_the_methods_of_bytes(device, tmp_path):
    check(on_lines, [text.encode() for text in random_texts(600, PIECES)], device, tmp_path)


def on_rare_text(row, out):
    if row.kind == 0:
        out.emit(text=row.s.lower() + row.s.upper())
    elif row.kind == 1:
        out.emit(whole=int(row.s))
    else:
        out.emit(real=float(row.s))


def test_what_compiled_code_cannot_do_with_text_is_left_to_python(device, tmp_path):
    numbers = [
        "7",
        " -12 ",
        "+3",
        "1_000",
        "١٢",
        "1.5",
        "1e3",
        "inf",
        "-Infinity",
        "1e999",
        "",
        "x",
        "\u20037",
        "0x1",
    ]
    words = ["straße", "ΟΔΟΣ", "İ", "ǅ", "ẞ", "Ⓐ", "𐐀", "ſ", "ÿ", "A" * 40_000]  # noqa: RUF001
    records = [{"kind": 0, "s": s} for s in words] + [{"kind": k, "s": s} for k in (1, 2) for s in numbers]
    check(on_rare_text, records, device, tmp_path, most_interpreted=0.7)


def test_the_characters_taken_to_have_no_case_have_none():
    for code in (*range(0x800, 0xD800), *range(0xE000, 0x20000)):
        if letters._has_no_case(chr(code).encode(), 0):
            assert chr(code).lower() == chr(code) == chr(code).upper()


def test_the_calendar():
    for days in (*range(dates.FIRST_DAY, dates.LAST_DAY, 211), *range(10_900, 11_400), dates.LAST_DAY):
        day = date(1970, 1, 1) + timedelta(days)
        assert dates.calendar_date(days) == (day.year, day.month, day.day)
        assert dates.days_of(day.year, day.month, day.day) == days and dates.is_day(
            day.year, day.month, day.day
        )
        assert dates.is_day(day.year, day.month, day.day + 1) == (
            days < dates.LAST_DAY and (day + timedelta(1)).day > 1
        )


CUTOFF, NOON = date(1998, 12, 1) - timedelta(days=90), datetime(2000, 1, 1, 12, tzinfo=dt.UTC)


def on_moments(row, out, since=date(1990, 1, 1)):
    d, t, gap = row.d, row.t, row.t - row.u
    out.emit(
        parts=d.year * 10_000 + d.month * 100 + d.day, clock=t.hour * 3600 + t.minute * 60 + t.second + t.microsecond,
        weekday=d.weekday() * 10 + t.isoweekday(), ordinal=d.toordinal(), early=d <= CUTOFF, late=d > since,
        before=t < row.u,
        days=(d - t.date()).days, seconds=gap.total_seconds(), rest=gap.seconds + gap.microseconds, size=abs(gap).days,
        is_long=gap > timedelta(minutes=30), hours=gap // timedelta(hours=1), ratio=gap / timedelta(weeks=row.n),
        shifted=d + timedelta(days=row.n, hours=-5), back=d - timedelta(hours=row.n),
        moved=t - 2 * timedelta(seconds=row.n),
        first=d.replace(day=1), made=date(t.year, d.month, d.day), hour=datetime(t.year, 1, 1, hour=t.hour),
        latest=max(t, row.u), zoned=row.z + timedelta(1), after=row.z > NOON, epoch=row.z.timestamp(),
        naive=row.z.replace(tzinfo=None),
    )  # fmt: skip


def test_dates_and_times(device, tmp_path):
    draw = random.Random(2)

    def moment():
        return datetime.min + timedelta(
            days=draw.choice([draw.randrange(3_652_058), 730_119]), seconds=draw.random() * 86399
        )

    records = [
        {
            "d": moment().date(),
            "t": moment(),
            "u": moment(),
            "z": moment().replace(tzinfo=dt.UTC),
            "n": draw.randrange(-40, 40),
        }
        for _ in range(800)
    ]
    edges = [
        records[0] | {"d": day, "n": n}
        for day in (date.min, date.max, date(2024, 2, 29), None)
        for n in (-9, 9)
    ]
    check(on_moments, records + edges, device, tmp_path, since=date(2000, 1, 1))


def on_decimals(row, out, rate=Decimal("0.075")):
    a, b, total = row.a, row.b, 0
    for _ in range(3):
        total += b
    out.emit(
        net=a * (1 - b), charge=a * (1 - b) * (1 + rate), total=total, sum=a + b - row.n, negative=-a, size=abs(b),
        less=a < b, equal=b == Decimal("0.1"), above=b >= 0.1, whole=a > row.n, cents=a / 100, real=float(a),
        cut=int(a),
        nearest=round(a), rounded=round(a * b, 2), up=(a * b).quantize(Decimal("0.01"), rounding=ROUND_HALF_UP),
        most=max(a, 0), made=Decimal(row.n), full=bool(b),
    )  # fmt: skip
    if row.n == 7:
        out.emit(rounded=round(a / b, 2), real=float(a % 3))
    if row.n == 8:
        out.emit(less=row.w * row.w * row.w > a, sum=row.w + a)


def test_decimals(device, tmp_path):
    draw = random.Random(3)
    records = [
        {
            "a": Decimal(draw.choice([draw.randrange(-(10**12), 10**12), draw.randrange(-9, 9) * 50])).scaleb(
                -2
            ),
            "b": Decimal(draw.choice([draw.randrange(-999, 999), 100, 0, 500])).scaleb(-3),
            "w": Decimal(draw.randrange(-(10**27), 10**27)).scaleb(-1),
            "n": draw.randrange(-5, 25),
        }
        for _ in range(800)
    ]
    schema = pa.schema(
        {"a": pa.decimal128(15, 2), "b": pa.decimal128(4, 3), "w": pa.decimal128(28, 1), "n": pa.int8()}
    )
    check(on_decimals, records, device, tmp_path, schema, most_interpreted=0.1, rate=Decimal("0.19"))


def on_lists(row, out):
    if row.tags is not None:
        out.emit(
            size=len(row.tags), has="é" in row.tags, tags=row.tags, last=row.tags[-1] if row.tags else None
        )
        for place, tag in enumerate(row.tags, 1):
            out.emit(size=place, last=tag)
    out.emit(
        size=sum(row.numbers),
        most=max(row.numbers),
        third=row.numbers[2] if len(row.numbers) > 2 else None,
        days=row.days,
    )


def test_lists(device, tmp_path):
    draw = random.Random(4)
    records = [
        {
            "tags": None
            if draw.random() < 0.1
            else draw.choices(["a", "é", "", None, "long " * 9], k=draw.randrange(4)),
            "numbers": draw.choices([*range(-20, 20), 2**40, None], k=draw.randrange(9)),
            "days": draw.choices([date(2020, 2, 29), None], k=draw.randrange(3)),
        }
        for _ in range(400)
    ]
    check(on_lists, records, device, tmp_path)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda row, out: out.emit(x=row.pirce), "has no column 'pirce'; the nearest is 'price'"),
        (
            lambda row, out: out.emit(x=row.user.nmae),
            "the struct user has no column 'nmae'; the nearest is 'name'",
        ),
        (lambda row, out: out.emit(x=row.code == 7), "== does not take a string and int"),
        (lambda row, out: out.emit(x=row.price * 0.5), "cannot mix a Decimal with a float"),
        (lambda row, out: out.emit(x=row.price / 3), r"emit round\(x, 2\) or float\(x\)"),
        (lambda row, out: out.emit(x=row.day - row.day), "no type for a timedelta"),
        (
            lambda row, out: out.emit(x=row.day > "2020-01-01"),
            "> does not take a date and a string. Write a date as",
        ),
        (
            lambda row, out: (out.emit(x=row.code), out.emit(x=1)),
            "the field x cannot hold both string and bigint",
        ),
        (lambda row, out: out.emit(row.code, 1), "emits named fields"),
        (lambda row, out: out.emit({"x": row.code}), "`emit` takes no dict"),
        (lambda row, out: out.emit(x=row.get("code")), r'write row\["name"\]'),
        (lambda row, out: out.emit(x=isna(row.code)), "`isna` of pandas cannot be compiled.*`is None`"),
    ],
)
def test_a_mistake_is_named_at_its_line(function, message):
    record = {"price": Decimal("1.50"), "code": "007", "day": date.min, "user": {"name": "x"}}
    with pytest.raises(
        hg.Error, match=f"test_typed_values.py:{function.__code__.co_firstlineno}: .*{message}"
    ):
        hg.try_job(hg.mapper(input=hg.Table())(function), [record])


def test_ordinary_python_is_not_offered_for_a_misspelt_column():
    with pytest.raises(hg.Error, match="no column") as raised:
        hg.try_job(hg.mapper(input=hg.Table())(lambda row, out: out.emit(x=row.b)), [{"a": 1}])
    assert "compile=False" not in str(raised.value)


@hg.mapper(input=hg.Table())
def late(row, out):
    known = row.note is None
    out.emit(total=row["Dep delay"] + row.ARR + row.user.id, known=known)


@pytest.mark.parametrize("where", ["cpu", "python"])
def test_a_null_in_arithmetic_names_its_column_and_line(where):
    records = [{"Dep delay": 1, "arr": 2, "note": "x", "user": {"id": 4}}]
    assert hg.try_job(late, records, device=where) == [{"total": 7, "known": False}]
    line = late._functions.map.__code__.co_firstlineno + 3
    with pytest.raises(
        hg.Error, match=rf"row 1 .*values.py:{line} raised TypeError: .* the column arr is null"
    ):
        hg.try_job(late, [*records, records[0] | {"arr": None, "note": None}], device=where)
