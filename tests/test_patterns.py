"""The `re` module in compiled code, held against plain Python."""

import json
import random
import re
from datetime import UTC, datetime

import pytest
from lines_in_python import check, compile_for_gpu, function_of, job_of, on_request
from random_patterns import random_pattern, random_text
from test_matcher import APACHE

import hadoop_gpu as hg
from hadoop_gpu.errors import CompileError
from hadoop_gpu.kernels.references import fingerprint

LOG, FIND_WORDS = re.compile(APACHE), re.compile(r"\w+").findall
PAIR, NUMBER = (
    re.compile(r"(?P<key>\w+)=(?P<value>\d+)?(;)?"),
    re.compile(r"(?P<value>\d+)|(?P<word>[ab]+)(=)?"),
)
KINDS = (PAIR, NUMBER)
LOG_LINE = '10.0.0.{} - é [10/Oct/2000:13:55:36 -0700] "GET /{} HTTP/1.0" 200 {} "-" "a \\"b\\" c"'


def texts(count, pieces):
    draw = random.Random(2)
    return ["".join(draw.choices(pieces, k=draw.randrange(8))) for _ in range(count)]


def on_matches(line, out):
    if entry := LOG.match(line):
        host, _, _, _, _, path, _, status, size, _, agent = entry.groups()
        out.emit(host + path + agent, int(status) + (0 if size == "-" else int(size)))
    match = PAIR.search(line) or NUMBER.match(line, 1, 4)
    if match is None:
        return
    out.emit(match.group(), f"{match['value']} {match.start('value')} {match.end()} {match.lastgroup}")
    out.emit(match[1] or "none", f"{match.span(2)[0]} {match.lastindex} {match.group(len(line) % 3)}")
    fields = match.groupdict()
    out.emit(fields["value"] or "", f"{fields.get('key', 'other')} {'word' in fields} {match.groups('-')[1]}")
    for pattern in KINDS:
        out.emit(line, str(re.fullmatch(pattern, line) is not None))
    if re.match(r"A \s* B", line, re.I | re.X):
        out.emit(line, int(match.group("value")))


def on_series(line, out):
    words = FIND_WORDS(line)
    out.emit("|".join(words), f"{len(words)} {words[-1] if words else ''}")
    for key, value, _ in PAIR.findall(line):
        out.emit(key, value)
    for piece in re.split(r"(;)|\s*", line, maxsplit=len(line) % 4):
        out.emit(line, "none" if piece is None else piece)
    out.emit(PAIR.sub(r"<\g<value>\t\1>", line), re.sub("b*", line[:1], line, count=2))
    changed, count = NUMBER.subn(lambda match: match[0] + match[0], line)
    out.emit(changed, count)


def on_both(line, out):
    on_matches(line, out)
    on_series(line, out)


def test_methods_and_groups(device, write):
    lines = texts(800, ["a", "b", "ab=", "=", "1", "23", ";", " ", "é", "日="])
    check(on_both, lines + [LOG_LINE.format(each, each, each or "-") for each in range(9)], device, write)


@on_request
def test_random_patterns_on_bytes_and_records_past_the_limits(device, write):
    """A GPU gets more patterns, since `test_matcher` runs only on the CPU."""
    draw, count = random.Random(3), 24 if device == "gpu" else 3
    uses = [
        "for m in P{}.finditer(text): out.emit(line, m.start())",
        "for piece in P{}.split(text): out.emit(line, SPACE if piece is None else piece)",
        "out.emit(line, P{}.sub(SPACE, text))",
    ]
    bodies = [uses[number % 3].format(number) for number in range(count)]
    bodies.append("out.emit(line[:9], re.match(b'(?:a+)+b|a|(?:x|xy)*z', text).end())")
    patterns = {f"P{number}": random_pattern(draw, bytes) for number in range(count)}
    lines = [
        b"%d %b" % (at, random_text(draw, bytes).replace(b"\n", b""))
        for at in range(count)
        for _ in range(200)
    ]
    lines += [b"%d %b" % (count, text) for text in (b"aab", b"a" * 23, b"xy" * 9000 + b"z")]
    function = function_of(bodies, SPACE=b" ", re=re, **patterns)
    assert check(function, lines, device, write, 0.05).interpreted >= 2


@hg.reducer
def first_logins(key, rows, out):
    for row in rows:
        if row.note and (match := re.search(r"(?i)\bat (?P<time>.*?) with ((?:\S+ ?)+)$", row.note)):
            when = datetime.strptime(match["time"], "%d %b %Y %H:%M%z")
            out.emit(id=key.id, when=when, day=f"{when:%a %d}", user=json.loads(match[2])["user"].strip())


@hg.mapper(input=hg.Table(), key=["id"], reduce=first_logins)
def notes(row, out):
    out.emit(id=row.id, note=row.note)


@on_request
def test_a_reducer_has_them_too(device):
    rows = [
        {"id": 1, "note": 'AT 31 Dec 2020 23:30-0100 with {"user": " Zo\\u00eb"}'},
        {"id": 1, "note": None},
    ]
    when = datetime(2021, 1, 1, 0, 30, tzinfo=UTC)
    assert hg.try_job(notes, rows, device=device) == [{"id": 1, "when": when, "day": "Thu 31", "user": "Zoë"}]


@pytest.mark.site
def test_they_compile_for_a_gpu():
    def job(line, out):
        if match := re.search(r"(?i)\bat (.*?) with ((?:\S+ ?)+)$", line):
            day = datetime.strptime(match[1], "%d %b %Y%z").strftime("%a %d")
            out.emit(re.sub(r"\d", "", day), json.loads(match[2])["tags"][0].strip())

    assert compile_for_gpu(job)


def test_a_changed_pattern_is_another_kernel():
    long = "a" * 300  # A pattern's repr is cut short.
    patterns = [re.compile(long), re.compile(long + "b"), re.compile(long, re.I), re.compile(long.encode())]
    values = [*patterns, patterns[0].match, patterns[0].search, patterns[1].match]
    assert len({fingerprint(function_of(["P"], P=each)) for each in values}) == len(values)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("re.match(text, line)", "must be known when the job is compiled"),
        ("re.match('(', text)", "the pattern is not valid: missing \\)"),
        ("re.match(b'a', text)", "this pattern takes bytes, not a string"),
        ("re.match('(?!(a))', text)", "cannot capture; write it as"),
        ("re.match('(a)', text).group('b')", "the pattern has no group b"),
        ("re.sub('a', r'\\1', text)", "the replacement is not valid"),
    ],
)
def test_refusals_name_the_line(body, message):
    with pytest.raises(CompileError, match=f":5: cannot compile.*{message}"):
        hg.try_job(job_of(function_of([body], re=re)), ["0 a"])
