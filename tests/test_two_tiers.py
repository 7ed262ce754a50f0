"""A record that compiled code cannot finish, but Python can, is run in the interpreter."""

import math
import random

import pytest
from example_jobs.two_tiers import cubes, squares, thirds
from support import JOBS, cli, dataset, read_parts

import hadoop_gpu as hg

RANDOM = random.Random(25)
NUMBERS = [RANDOM.choice([9, 99, 999, 4_000_000_000]) + RANDOM.randrange(9) for _ in range(3000)]
LONG = sum(number > 10**9 for number in NUMBERS)


def text_of(numbers):
    return "".join(f"{number}\n" for number in numbers)


def pairs_of(numbers):
    return [
        pair
        for n in numbers
        for pair in (*((b"%d" % n, [turn, n]) for turn in range(n % 3)), (b"root of %d" % n**3, [n, 0]))
    ]


@pytest.mark.parametrize("numbers", [NUMBERS, [10**18] * 5], ids=["some", "all"])
@pytest.mark.parametrize("budget", ["64k", "64m"])
def test_their_output_takes_its_place_in_order(device, numbers, budget, write):
    result = dataset(write(text_of(numbers)), device, batch_bytes="4k", memory_bytes=budget).run(cubes)
    assert list(zip(result.keys.tolist(), result.values.tolist(), strict=True)) == pairs_of(numbers)
    assert (result.records, result.counters) == (len(numbers), {"records": len(numbers)})
    assert result.interpreted == sum(number > 10**9 for number in numbers)


def test_they_are_combined_and_many_name_their_line(device, write, capsys):
    result = dataset(write(text_of(NUMBERS)), device).run(thirds)
    assert result.values.tolist() == [math.fsum(n * n / 3 for n in NUMBERS if n % 2 == odd) for odd in (0, 1)]
    warning = capsys.readouterr().err
    assert f"{LONG} records were run in Python's interpreter" in warning
    assert "two_tiers.py:26, where the integer does not fit" in warning


def test_one_that_python_cannot_finish_either_is_bad(device, write):
    path = write(text_of([3, 10**10, 4, "x", 5]))
    with pytest.raises(hg.Error, match=r"byte 2: .*two_tiers.py:31 raised OverflowError"):
        dataset(path, device).run(squares)
    result = dataset(path, device, on_bad_record="skip").run(squares)
    assert (result.values.tolist(), result.skipped, result.interpreted) == ([9, 16, 25], 2, 0)
    with pytest.raises(hg.Error, match=r"byte 0: .*ZeroDivisionError"):
        dataset(write(text_of([0, 10**10])), device).run(cubes)


@pytest.mark.hadoop
@pytest.mark.slow
@pytest.mark.parametrize("host", ["streaming", "pipes"])
def test_a_task_imports_the_job_only_if_it_meets_one(device, host, write, tmp_path):
    (imports := tmp_path / "imports").mkdir()
    # On the blocks route, the task is still reading its input when it imports the job.
    plain, mixed = [7] * 200_000, NUMBERS + [8] * 200_000
    inputs = write(text_of(plain), "a"), write(text_of(mixed), "b")
    flags = ["--on", host, "--device", device, "--route", "blocks", "-Dhadoop_gpu.batch.bytes=64k"]
    flags += ["-Dhadoop_gpu.threads=2", "--split-size", len(text_of(mixed))]
    done = cli(
        "run",
        f"{JOBS}/two_tiers.py:cubes",
        *inputs,
        "-o",
        tmp_path / "out",
        *flags,
        env={"IMPORTS": str(imports)},
    )
    parts = list(read_parts(tmp_path / "out").values())
    assert parts == [
        b"".join(b"%b\t%d,%d\n" % (key, *value) for key, value in pairs_of(n)) for n in (plain, mixed)
    ]
    assert len(list(imports.iterdir())) == 2  # By the submitter, and by the second task.
    assert (
        f"{LONG} records were run in Python's interpreter" in done.stderr and "two_tiers.py:20" in done.stderr
    )
