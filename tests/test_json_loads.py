"""`json.loads` in compiled code, held against plain Python."""

import json
import random

import pytest
from lines_in_python import check, function_of, job_of, on_request

import hadoop_gpu as hg
from hadoop_gpu.errors import CompileError

BARE = [
    "0",
    "-0",
    "12",
    "-7",
    "1.5",
    "-0.0",
    "1e3",
    "2E-2",
    "1e999",
    "0.1234567890123456789012",
    "9007199254740993",
]
BARE += ["true", "false", "null", "NaN", "Infinity", "-Infinity"]
STRINGS = [
    '""',
    '"a"',
    '"b"',
    '"é"',
    r'"\u00e9"',
    r'"\u0061"',
    r'"x\"]}\\"',
    r'"\ud83d\ude00\n\/"',
    '"日 ,:"',
    '"c"',
]
RARE = ["123456789012345678901234", r'"\ud800"', "[" * 70 + "]" * 70]
DAMAGE = [*'{}[],:"\\ 0-+.eux\t\0\x0b\x1f\ufeff', "", "", "true"]


def random_json(draw, depth):
    kind, gap = draw.random(), draw.choice(["", "", " ", " \t"])
    if kind < 0.004:
        return draw.choice(RARE)
    if kind > depth * 0.3:
        return draw.choice(draw.choice([BARE, STRINGS]))
    items = [random_json(draw, depth - 1) for _ in range(draw.randrange(5))]
    if draw.random() < 0.3:
        return f"[{gap}{f'{gap},{gap}'.join(items)}]"
    pairs = (f"{key}{gap}:{gap}{item}" for key, item in zip(draw.sample(STRINGS, 4), items, strict=False))
    return f"{gap}{{{f',{gap}'.join(pairs)}{gap}}}{gap}"


def random_lines(count, seed=4):
    draw = random.Random(seed)
    for _ in range(count):
        line = random_json(draw, 3)
        at = draw.randrange(len(line) + 1)
        yield (
            line[:at] + draw.choice(DAMAGE) + line[at + draw.randrange(2) :] if draw.random() < 0.4 else line
        )


def described(value):
    return len(value) if isinstance(value, (dict, list)) else value


def walks(line, out):
    try:
        record = json.loads(line)
    except json.JSONDecodeError:
        out.emit(line, "invalid")
        return
    out.emit(line, str(described(record)))
    if not (record and "true"):
        out.emit(line, f"{described(record and 1)} {record is False}")
    if isinstance(record, dict):
        for key, value in record.items():
            out.emit(key, str(described(value)))
    elif isinstance(record, list):
        for item in record:
            out.emit(line, str(described(item)))


def looks_up(line, out):
    try:
        record = json.loads(line)
        out.emit(line, int("é" in record) + 2 * (record.get("b") is None))
        out.emit(line, record["a"][-1] == "a" if record.get("c", 0) else int(record["a"] + 1 > 2))
        out.emit(line, len(record.get("b", {}).get("", [])))
    except ValueError:
        out.emit(line, "invalid")
    except KeyError:
        out.emit(line, "missing")
    except (TypeError, AttributeError):
        out.emit(line, "another type")


def sums(line, out):
    event = json.loads(line)
    if event["type"] == "buy" and "test" not in event.get("tags", []):
        total = sum(item["price"] * item.get("count", 1) for item in event["items"])
        out.emit(event["user"]["name"], int(4 * total))


def test_random_documents(device, write):
    check(walks, ["{}", *random_lines(4000)], device, write, 0.1)


@on_request
def test_lookups_in_bytes(device, write):
    draw, lines = random.Random(6), [b"1 {", b'1 {"type": "buy"}']
    for number in range(200):
        items = [{"price": draw.choice([2, 0.25]), "count": 3}, {"price": number}][: number % 3]
        event = {"type": draw.choice(["buy", "view", 1]), "user": {"name": f"Zoë {number}"}, "items": items}
        event |= draw.choice([{}, {"tags": ["new"]}, {"tags": ["new", "test"]}])
        lines.append(b"1 " + json.dumps(event).encode())
    function = function_of(
        ["looks_up(text, out)", "sums(text, out)"], SPACE=b" ", looks_up=looks_up, sums=sums
    )
    assert check(function, lines, device, write).skipped == 2
    lines = [line.encode() for line in random_lines(4000, 5) if "{" in line[:3]]
    lines += [b'"\xff"', b'"\xed\xa0\x80"', "[1]".encode("utf-16-le"), b"\xef\xbb\xbf{}", b"[]", b"null"]
    check(function, [b"0 " + line for line in lines], device, write, 0.3)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("json.loads(text, parse_int=float)", "does not take `parse_int=`"),
        ("json.loads(body)", "does not take int"),
    ],
)
def test_refusals_name_the_line(body, message):
    with pytest.raises(CompileError, match=f":5: cannot compile.*{message}"):
        hg.try_job(job_of(function_of([body], json=json)), ["0 a"])


def test_a_field_needs_one_type():
    def job(line, out):
        out.emit(user=json.loads(line)["user"])

    with pytest.raises(CompileError, match=r"a field has one type.*write user=str"):
        hg.try_job(hg.mapper(input=hg.Lines())(job), ["{}"])
