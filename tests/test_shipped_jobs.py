"""Each shipped job against an independent answer, on every host."""

import random
import re
import subprocess
from collections import Counter

import numpy as np
import pytest
from support import COMMAND, cli, read_parts

from hadoop_gpu.operators.partitioning import hash_partition

HADOOP = [pytest.mark.hadoop, pytest.mark.slow]
STREAMING, PIPES = pytest.param("streaming", marks=HADOOP), pytest.param("pipes", marks=HADOOP)
HOSTS = ["local", STREAMING, PIPES]
SMALL_MEMORY = ["-Dhadoop_gpu.memory.bytes=1m", "-Dhadoop_gpu.gpu.bytes=4m", "-Dhadoop_gpu.batch.bytes=30k"]


@pytest.fixture
def run(device, write, tmp_path):
    def run_job(job, content, *flags):
        cli("run", job, write(content), "-o", tmp_path / "out", "--device", device, *flags)
        return list(read_parts(tmp_path / "out").values())

    return run_job


def as_lines(pairs):
    return b"".join(
        b"%b\t%b\n" % (key, value if isinstance(value, bytes) else b"%d" % value)
        for key, value in sorted(pairs)
    )


def odd_lines(count):
    rng = random.Random(25)
    return [bytes(rng.choices(b"\0\t ab\xc3\xff", k=rng.choice([0, 2, 9, 40]))) for _ in range(count)]


@pytest.mark.parametrize("host", HOSTS)
def test_wordcount(run, shared, host):
    book = (shared / "data/text/alice.txt").read_bytes()
    assert len(book.split()) == 29_465
    text = book + b"\xff\xfe \x0b\x0c caf\xe9\x00\n"
    parts = run("wordcount", text, "--on", host, "--reducers", 3, "--split-size", "100k", *SMALL_MEMORY)
    counts = Counter(text[3:].split()).items()
    assert parts == [
        as_lines(pair for pair in counts if hash_partition(pair[0], 3) == number) for number in range(3)
    ]


@pytest.mark.parametrize("host", HOSTS)
def test_sort(run, host):
    lines = [*odd_lines(20_000), b"x" * 5_000_000]
    parts = run("sort", b"\n".join(lines), "--on", host, "--reducers", 3, "--split-size", "2m", *SMALL_MEMORY)
    assert b"".join(parts) == b"".join(line + b"\n" for line in sorted(lines))
    assert all(4000 < part.count(b"\n") < 10_000 for part in parts)


@pytest.mark.parametrize("host", HOSTS)
def test_grep(run, host):
    lines = [*odd_lines(20_000), b"a.*$b,", b"a.*$b"]
    pattern = b"\xffa\t" if host == "local" else b".*$b,"
    parts = run(
        "grep",
        b"\r\n".join(lines),
        "--on",
        host,
        "--param",
        "pattern=" + pattern.decode(errors="surrogateescape"),
        *SMALL_MEMORY,
    )
    assert parts == [b"".join(line + b"\n" for line in lines if pattern in line)]
    assert parts != [b""]


def test_histogram(run):
    values = np.random.default_rng(26).normal(size=5000).round(6)
    counts, edges = np.histogram(values, np.arange(-8, 8.1, 0.25))
    parts = run(
        "histogram",
        "id,x\n" + "".join(f"a,{x}\n" for x in values),
        "--param",
        "start=1",
        "--param",
        "width=0.25",
    )
    assert parts == [
        as_lines(
            (b"%d" % ((edge - 1) * 4), count) for edge, count in zip(edges, counts, strict=False) if count
        )
    ]


@pytest.mark.parametrize("host", ["local", PIPES])
def test_inverted_index(run, host):
    rng, index = random.Random(27), {}
    documents = [
        (b"doc %d" % number, rng.choices([b"The", b"the", b"\xc9A", b"w%d" % (number % 70)], k=5))
        for number in range(3000)
    ]
    for name, word in ((name, word) for name, words in documents for word in words):
        index.setdefault(word.lower(), set()).add(name)
    text = b"\n".join(name + b"\t" + b" ".join(words) for name, words in documents)
    expected = as_lines((word, b",".join(sorted(names))) for word, names in index.items())
    assert run("inverted_index", text, "--on", host, "--split-size", "60k", *SMALL_MEMORY) == [expected]


def test_page_views(run):
    rng = random.Random(28)
    line = '192.0.2.1 - - [01/Jan/2026:00:00:00 +0000] "GET /articles/2026/{}{} HTTP/1.1" 200 5 "http://a/b" "x y"\n'
    log = "".join(
        line.format(int(rng.paretovariate(0.5)), rng.choice(["", "?q=1"])) for _ in range(9000)
    ).encode()
    assert run("page_views", log + b'192.0.2.1 - - [x] "-" 408 0\n') == [
        as_lines(Counter(re.findall(rb'"GET ([^? ]+)', log)).items())
    ]


def test_page_views_keeps_odd_paths_apart(run):
    paths = [rb"/a\"b", rb"/a\"c", rb"/a\\", b"/a b", b"/a c"]
    log = b"".join(rb'192.0.2.1 - o\"x [x] "GET %b HTTP/1.1" 200 5 "-" "y"' % path + b"\n" for path in paths)
    assert run("page_views", log + b'192.0.2.1 - - [x] "GET /old" 200 5\n') == [
        as_lines((path, 1) for path in [*paths, b"/old"])
    ]


@pytest.mark.parametrize(
    ("host", "shuffle"), [("local", "blocks"), pytest.param("streaming", "text", marks=HADOOP)]
)
def test_matmul(run, tmp_path, host, shuffle):
    rng = np.random.default_rng(29)
    left, right, product = rng.normal(size=(60, 40)), rng.normal(size=(40, 30)), np.full((60, 30), np.nan)
    np.save(tmp_path / "right.npy", right)
    entries = "".join(f"{i},{j},{left[i, j]}\n" for j in range(40) for i in range(60))
    flags = [
        "--param",
        f"right={tmp_path}/right.npy",
        "--on",
        host,
        f"-Dhadoop_gpu.shuffle={shuffle}",
        "--split-size",
        "30k",
    ]
    for line in run("matmul", entries, *flags, *SMALL_MEMORY)[0].splitlines():
        i, k, value = re.split(rb"[,\t]", line)
        assert np.isnan(product[int(i), int(k)])
        product[int(i), int(k)] = float(value)
    np.testing.assert_allclose(product, left @ right, atol=1e-12)


@pytest.mark.parametrize(
    ("mapper", "reducer"),
    [
        ("{map}", "{reduce}"),
        ("tr ' ' '\\n' | sed 's/$/\\t1/'", "{reduce}"),
        ("{map}", "awk '{{n[$1] += $2}} END {{for (w in n) print w \"\\t\" n[w]}}'"),
    ],
    ids=["ours", "their mapper", "their reducer"],
)
def test_the_text_form_works_with_other_programs(device, mapper, reducer):
    ours = {kind: f"{' '.join(COMMAND)} {kind} wordcount --device {device}" for kind in ("map", "reduce")}
    pipeline = f"echo 'b a b c b' | {mapper} | sort | {reducer} | sort".format(**ours)
    assert subprocess.check_output(pipeline, shell=True) == b"a\t1\nb\t3\nc\t1\n"


def test_the_text_shuffle_refuses_what_it_would_cut():
    assert "holds a TAB or a line break" in cli("map", "sort", stdin=b"a\tb\n", check=False).stderr
    assert (
        r"needs a key, a TAB and 1 int, but got 'a\tone'"
        in cli("reduce", "wordcount", stdin=b"a\tone\n", check=False).stderr
    )


@pytest.mark.parametrize("job", ["wordcount", "sort", "grep"])
def test_an_empty_input_gives_empty_parts(run, job):
    assert run(job, "", *["--param", "pattern=a"] * (job == "grep")) == [b""]
