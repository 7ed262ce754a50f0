"""The `re` module in compiled code, held against plain Python."""

import random
import re

import pytest
from lines_in_python import check, compile_for_gpu, function_of, job_of
from random_patterns import random_pattern, random_text
from test_matcher import APACHE

import hadoop_gpu as hg
from hadoop_gpu.kernels.references import fingerprint

LOG, FIND_WORDS = re.compile(APACHE), re.compile(r"\w+").findall
PAIR, NUMBER = re.compile(r"(?P<key>\w+)=(?P<value>\d+)?(;)?"), re.compile(r"(?P<value>\d+)|(?P<word>[ab]+)(=)?")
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


@pytest.mark.parametrize("function", [on_matches, on_series])
def test_methods_and_groups(function, device, write):
    lines = texts(800, ["a", "b", "ab=", "=", "1", "23", ";", " ", "é", "日="])
    check(function, lines + [LOG_LINE.format(each, each, each or "-") for each in range(9)], device, write)


@pytest.mark.parametrize("kind", [str, bytes])
def test_random_patterns(kind, device, write):
    draw, names = random.Random(3), {"SPACE": " " if kind is str else b" "}
    uses = [
        "for m in P{}.finditer(text): out.emit(line, (m.start(), SPACE, m.end(), m[0]))",
        "for piece in P{}.split(text): out.emit(line, SPACE if piece is None else piece)",
        "out.emit(line, P{}.sub(SPACE, text))",
    ]
    names |= {f"P{number}": random_pattern(draw, kind) for number in range(6)}
    function = function_of([uses[number % 3].format(number) for number in range(6)], **names)
    lines = [f"{number % 6} {random_text(draw, str)}".replace("\n", "") for number in range(1200)]
    check(function, lines if kind is str else [line.encode() for line in lines], device, write, 0.02)


def backtracks(line, out):
    out.emit(line[:9], "yes" if re.match("(?:a+)+b|a|(?:x|xy)*z", line) else "no")


def test_a_record_past_the_limits_goes_to_the_interpreter(device):
    lines = ["aab", "a" * 23, "xy" * 9000 + "z", "xy"]
    found = hg.try_job(job_of(backtracks), lines, device=device)
    assert [value for _, value in found] == [b"yes", b"yes", b"yes", b"no"]


def test_patterns_compile_for_a_gpu():
    def job(line, out):
        backtracks(line, out)
        if match := LOG.match(line):
            out.emit(match[1], re.sub(r"\b\w", "", match[6]))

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
    with pytest.raises(hg.CompileError, match=f":5: cannot compile.*{message}"):
        hg.try_job(job_of(function_of([body], re=re)), ["0 a"])
