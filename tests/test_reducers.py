"""Reducers in Python: their values, and their parts."""

import itertools
import random

import pytest
from support import JOBS, cli, dataset, read_parts

import hadoop_gpu as hg
from hadoop_gpu.operators.partitioning import hash_partition

WORDS = [b"w%d" % number for number in range(3000)]


@pytest.mark.parametrize("reducers", [3, 70])
def test_each_part_is_reduced_in_order_by_its_own_process(device, reducers, write, tmp_path):
    flags = ["--reducers", reducers, "--device", device, "-Dhadoop_gpu.memory.bytes=256k"]
    cli("run", JOBS / "ranking.py", write(b"\n".join(WORDS * 2)), "-o", tmp_path / "out", *flags)
    processes = set()
    for number, part in enumerate(read_parts(tmp_path / "out").values()):
        lines = [line.rpartition(b",") for line in part.splitlines()]
        own = sorted(word for word in WORDS if hash_partition(word, reducers) == number)
        assert [line[0] for line in lines] == [b"%b\t%d,2" % (word, rank) for rank, word in enumerate(own)]
        processes |= {line[2] for line in lines}
    assert len(processes) == reducers


@pytest.mark.parametrize(
    ("word", "message"), [("fail", "ValueError: no rank for this"), ("die", "ended before it had")]
)
def test_a_part_that_fails_leaves_no_output(word, message, write, tmp_path):
    path = write(b"\n".join([*WORDS * 50, word.encode()]))
    flags = ["--reducers", 2, "--device", "cpu", "-Dhadoop_gpu.memory.bytes=256k"]
    assert (
        message in cli("run", JOBS / "ranking.py", path, "-o", tmp_path / "out", *flags, check=False).stderr
    )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("taken", [0, 2, None])
def test_a_keys_values_may_span_many_ranges_and_be_left_unread(device, taken, write):
    rng = random.Random(26)
    pairs = [(rng.choice([1, 20, 20, 20, 3, rng.randrange(4000)]), rng.randrange(50)) for _ in range(20_000)]

    def some(key, values):
        yield key, list(itertools.islice(values, taken))

    @hg.mapper(input=hg.Lines(), key=int, value=bytes, reduce=some)
    def job(line, out):
        out.emit(hg.to_int(hg.field(line, 0)), hg.field(line, 1))

    result = dataset(
        write("".join(f"{k} {v}\n" for k, v in pairs)), device, memory_bytes="256k", batch_bytes="20k"
    ).run(job)
    groups = {}
    for key, value in pairs:
        groups.setdefault(b"%d" % key, []).append(b"%d" % value)
    assert list(zip(result.keys, result.values, strict=True)) == [
        (k, b",".join(v[:taken])) for k, v in sorted(groups.items())
    ]


@pytest.mark.parametrize("uses", ["nothing", "generator", "threads"])
def test_parts_keep_the_jobs_files_threads_and_random_numbers(uses, write, tmp_path):
    path, env = write(b"\n".join(WORDS[:30])), {"LOG": str(tmp_path / "log"), "USES": uses}
    for name in "ab":
        cli(
            "run",
            JOBS / "stateful.py",
            path,
            "-o",
            tmp_path / name,
            "--reducers",
            3,
            "--device",
            "cpu",
            env=env,
        )
    parts = read_parts(tmp_path / "a")
    assert parts == read_parts(tmp_path / "b")
    rows = [line.split(b"\t")[1].split(b",") for part in parts.values() for line in part.splitlines()]
    assert [len(set(column)) for column in zip(*rows, strict=True)] == [30, 30, 1]
    assert sorted((tmp_path / "log").read_bytes().split()) == sorted([b"start", *WORDS[:30]])


JOB = """
import functools, numpy as np, hadoop_gpu as hg
{}
job = hg.mapper(input=hg.Lines(), key=bytes, value=int, reduce=reducer)(lambda line, out: out.emit(line, 1))
"""


@pytest.mark.parametrize(
    "source",
    [
        "def reducer(key, _, rng=np.random.default_rng()): yield key, rng.random()",
        "reducer = functools.partial(lambda rng, key, _: [(key, rng.random())], np.random.default_rng())",
        "class Files: own = open(__file__, 'rb', 0)\n"
        "def reducer(key, _): yield key, Files.own.read(1) and Files.own.tell()",
    ],
)
def test_a_generator_or_file_that_the_reducer_reaches_keeps_it_in_one_process(source, write, tmp_path):
    job = write(JOB.format(source), "job.py")
    cli("run", job, write(b"\n".join(WORDS[:9])), "-o", tmp_path / "out", "--reducers", 3, "--device", "cpu")
    values = [float(value) for value in b"".join(read_parts(tmp_path / "out").values()).split()[1::2]]
    assert len(set(values)) == 9
    assert "Files" not in source or values == list(range(1, 10))


def test_a_reducer_that_runs_out_of_values_fails_the_job():
    def pair(key, values):
        return [(key, next(values) + next(values))]

    job = hg.mapper(input=hg.Lines(), key=bytes, value=int, reduce=pair)(lambda line, out: out.emit(line, 1))
    with pytest.raises(RuntimeError, match="StopIteration"):
        hg.try_job(job, ["a", "a", "b", "c", "c"])
