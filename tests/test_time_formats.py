"""`strptime` and `strftime` in compiled code, held against plain Python."""

import random
from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from lines_in_python import check, function_of, job_of, on_request

import hadoop_gpu as hg
from hadoop_gpu.errors import CompileError

INDIA = timezone(timedelta(hours=5, minutes=30))
READ = [
    ["%Y", "%y"],
    ["%m", "%b", "%B"],
    ["%d", "%j"],
    ["%H", "%I"],
    ["%M"],
    ["%S"],
    ["%f"],
    ["%p"],
    ["%z"],
    ["%a", "%A"],
]
WRITTEN = [f"%{each}" for each in [*"YymdHIMSUWVgGCeklwujfBbAapzcxXDFTRrh%", "-d", "-H", "-j"]]
TRY = """\
try:
    out.emit(line, datetime.strptime(text, {!r}).isoformat())
except ValueError:
    out.emit(line, "no time")"""


def random_time(draw):
    start = datetime(draw.choice([1999, 2000, 2020, 2024, 2100, 1001, 9998]), 1, 1)
    days = draw.choice([draw.randrange(-7, 7), draw.randrange(366), 59])
    moment = start + timedelta(days, draw.randrange(86400), draw.choice([0, draw.randrange(10**6)]))
    return moment.replace(tzinfo=timezone(timedelta(minutes=draw.randrange(-1439, 1440))))


def damaged(draw, text):
    at = draw.randrange(len(text) + 1)
    other = draw.choice([*"0011233669  :-Zx", "", "", "", "", "٣"])
    return draw.choice(
        [text, text.upper(), text[:at] + other + text[at + 1 :], text[:at] + other + text[at:]]
    )


def test_random_formats_are_read(device, write):
    draw, formats = random.Random(7), ["%d/%b/%Y:%H:%M:%S %z", "%Y%m%d%H%M"]
    for _ in range(3):
        parts = (draw.choice(each) + draw.choice(["", " ", "-", "T", "年"]) for each in draw.sample(READ, 6))
        formats.append("".join(parts))
    lines = [
        f"{at} {damaged(draw, random_time(draw).strftime(each))}"
        for at, each in enumerate(formats)
        for _ in range(400)
    ]
    iso = "out.emit(str(datetime.fromisoformat(text)), str(date.fromisoformat(text[:10])))"
    for _ in range(100):
        moment = random_time(draw).replace(**draw.choice([{}, {"tzinfo": None}, {"tzinfo": UTC}]))
        text = moment.isoformat(draw.choice("T "), draw.choice(["auto", "minutes", "milliseconds"]))
        text = draw.choice([text, text, text.replace("+00:00", "Z"), text[:10], damaged(draw, text)])
        lines.append(f"{len(formats)} {text}")
    function = function_of([*map(TRY.format, formats), iso], datetime=datetime, date=date)
    check(function, lines, device, write, 0.03)


@on_request
def test_every_directive_is_written(device, write):
    draw = random.Random(8)
    format = " é".join(draw.sample(WRITTEN, len(WRITTEN)))
    body = f"""\
        when = datetime.strptime(text, "%Y-%m-%d %H:%M:%S.%f%z")
        out.emit(line, datetime.strftime(when, {format!r}))
        out.emit(f"{{when}} {{when.date():%a %H %z}} {{when.replace(tzinfo=None)}}", str(when.date()))
        utc, later = when.astimezone(UTC), when.replace(minute=0) + timedelta(hours=30)
        out.emit(f"{{utc:%H %Z}} {{when.astimezone(INDIA)}} {{later}}", int(when.timestamp()))
        out.emit(f"{{utc == when}} {{when < when.replace(tzinfo=UTC)}}", (later - utc).seconds)
        out.emit(line, str(datetime.fromtimestamp(when.timestamp() / 7, INDIA)))
        out.emit(line, str(datetime.utcfromtimestamp(-when.year)))"""
    times = [random_time(draw) for _ in range(1000)] + [datetime(999, 1, 1, tzinfo=UTC)]
    function = function_of([body], datetime=datetime, timedelta=timedelta, UTC=UTC, INDIA=INDIA)
    check(function, [f"0 {each.isoformat(' ', 'microseconds')}" for each in times], device, write, 0.001)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("datetime.strptime(text, line)", "must be known when the job is compiled"),
        ("datetime.strptime(text, '%Q')", "unknown or repeated directive"),
        ("datetime.strptime(text, '%Y %W')", "does not take %W"),
        ("datetime.strptime(text, '%Y').strftime('%s')", "does not take %s"),
    ],
)
def test_refusals_name_the_line(body, message):
    with pytest.raises(CompileError, match=f":5: cannot compile.*{message}"):
        hg.try_job(job_of(function_of([body], datetime=datetime)), ["0 a"])
