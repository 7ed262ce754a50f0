"""Every kernel compiles for a GPU with none at hand; mistakes get short messages; the cache is sound."""

import os
import re
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import chains
import numpy as np
import pytest
from example_jobs import extremes
from support import COMMAND, JOBS, cli, dataset, kernels_of
from typed_tables import DECIMALS, random_rows, save

import hadoop_gpu as hg
from hadoop_gpu.columns import arrays
from hadoop_gpu.devices import cpu, cuda
from hadoop_gpu.devices.base import Device
from hadoop_gpu.formats import records
from hadoop_gpu.formats.typed import numeric
from hadoop_gpu.kernels import cache
from hadoop_gpu.kmeans import cloud, passes, resident, running_sums
from hadoop_gpu.operators import grouping, radix
from hadoop_gpu.operators.nearest import tracking
from hadoop_gpu.runners.chains.running import Stages
from hadoop_gpu.task.job_files import load_job

TEMPLATE = """\
import math, re
import numpy as np
import hadoop_gpu as hg
{}
@hg.mapper(input=hg.Lines(), key=int, value=int, combine="sum", counters=["seen"])
def job(line, out):
    size = len(line)
    {}
"""


def kernel_of(write, body, above=""):
    return kernels_of(load_job(write(TEMPLATE.format(above, body), "job.py")), "cpu")[0]


def jobs_of_chains(tmp_path):
    """Runs every kind of step, with both kinds of join, and returns the job of each stage."""
    tables, jobs, run = chains.Tables(tmp_path, 0), [], Stages.run

    def note(stages, stage, job, *rest):
        jobs.extend([job, *([stage.second.job()] if stage.second else [])])
        return run(stages, stage, job, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Stages, "run", note)
        for limit in (0, 1 << 30):
            left, right = (dataset(path, "cpu", broadcast_bytes=limit) for path in tables.paths)
            joined = (
                left.join(right, ["k", "w"], "left")
                .map(chains.merged)
                .join(right, {"x": "k"})
                .sort("id", limit=9)
            )
            ranked = joined.map(chains.looked_up, best=left.map(chains.totals)).map(chains.ranked)
            ranked.map(chains.totals).map(chains.thinned).write(tmp_path / f"chain-{limit}")
    return jobs


@pytest.mark.slow
def test_every_kernel_of_a_chain_is_shipped(tmp_path, monkeypatch):
    launched, launch = set(), Device.launch
    monkeypatch.setattr(
        Device, "launch", lambda *given, **named: (launched.add(given[1]), launch(*given, **named))
    )
    jobs = jobs_of_chains(tmp_path)
    assert (
        set()
        < launched
        <= {each for job in jobs for each in (*job.map_kernels("cpu", b""), *job.result_kernels("cpu"))}
    )


@pytest.mark.slow
def test_every_kernel_compiles_for_old_and_new_gpus(tmp_path):
    kernels = [
        *records.kernels(b"||"),
        *cloud.KERNELS,
        *resident.KERNELS,
        *running_sums.KERNELS,
        *tracking.KERNELS,
    ]
    kernels += [radix._scatter_kernel(False), grouping._drop_nulls, arrays._take_kernel(1, 8)]
    jobs = [
        *map(
            load_job,
            ["kmeans", "wordcount", "sort", "histogram", "inverted_index", "page_views", "grep", "matmul"],
        )
    ]
    jobs += [passes.weighted_survey, passes.farthest, passes.label, passes.pick_label, extremes.own_least]
    for job in (*jobs, load_job(f"{JOBS.parent}/test_general_jobs.py:with_helpers")):
        any_value = {"ndarray": np.ones((1, 1)), "bytes": b""}
        kernels += kernels_of(
            job, "gpu", {name: any_value.get(kind, 1) for name, kind in job._plan.parameters}
        )
    (folder := tmp_path / "year=2026").mkdir()
    tables = [save(random_rows(0, 50), folder / name) for name in ("t.csv", "t.jsonl")]
    typed = dataset(tables, "cpu", schema=DECIMALS)._prepare(load_job(f"{JOBS / 'typed_summary.py'}"), {})
    kernels += [*typed.map_kernels("gpu", b""), *typed.result_kernels("gpu"), *numeric.kernels()]
    for job in jobs_of_chains(tmp_path):
        kernels += [*job.map_kernels("gpu", b""), *job.result_kernels("gpu")]
    for kernel in set(kernels):
        (_, ptx), *binaries = cuda.entries(kernel, [75, 90])
        # The host passes one 64-bit word for each parameter, and looks for the entry in the linked binary.
        parameters = re.search(rb"\.entry\s+[\w$]+\(([^)]*)\)", ptx.image)[1]
        assert re.findall(rb"\.param \.[ub](\d+)", parameters) == [b"64"] * kernel.__code__.co_argcount
        for _, code in binaries:
            assert code.image.startswith(b"\x7fELF")
            assert f".text.{ptx.entry}\0".encode() in code.image


@hg.mapper(input=hg.Rows(), key=int, value=float, combine="sum")
def row_sums(row, out):
    out.emit(0, row[0] + row[1])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["typed.csv", "typed.jsonl", "typed.parquet", "rows.csv", "rows.jsonl"])
def test_every_kernel_that_runs_is_shipped(name, write, tmp_path, monkeypatch):
    """Workers may have no compiler."""
    texts = {"rows.csv": 'x,y\n"$2,889.10",12%\n', "rows.jsonl": '{"x": 1, "p": {"v": [2.5, 3]}}\n'}
    (folder := tmp_path / "year=2026").mkdir()
    path = write(texts[name], name) if name in texts else save(random_rows(0, 50), folder / name)
    job = row_sums if name in texts else load_job(f"{JOBS / 'typed_summary.py'}")
    data, launched, launch = dataset(path, "cpu", schema=DECIMALS * (name not in texts)), set(), Device.launch
    monkeypatch.setattr(
        Device, "launch", lambda *given, **named: (launched.add(given[1]), launch(*given, **named))
    )
    data._write(job, {}, str(tmp_path / "out"), 1)
    bound = data._prepare(job, {})
    assert set() < launched <= {*bound.map_kernels("cpu", b""), *bound.result_kernels("cpu")}


@pytest.mark.parametrize("target", ["CPU", "GPU"])
@pytest.mark.parametrize(
    ("body", "above", "line", "reason"),
    [
        ("out.emit(size, missing)", "", 8, "`missing` is not defined"),
        ("out.emit(size, 0.5)", "", 8, "declares integer values, but emits a float"),
        ("out.emit('word', 1)", "", 8, "an integer is needed here, not bytes"),
        ("out.count('sene')", "", 8, "one of those declared: ['seen']"),
        ("out.write(size)", "", 8, "`out` has `emit` and `count`, but no `write`"),
        ("out.emit(len(line.expandtabs()), 1)", "", 8, "has no method `expandtabs`"),
        ("line[0] = 1", "", 8, "read-only"),
        ("out.emit(np.zeros(size).size, 1)", "", 8, "cannot allocate"),
        ("out.emit(helper(size), 1)", "def helper(size): return open(size)", 4, "`open` is not available"),
        ("out.emit(TABLE[size], 1)", "TABLE = {1: [2]}", 8, "uses `TABLE`, a dict"),
        ("out.emit(size, hg.field(line, 0))", "", 8, "a number is needed here, not text"),
        ("out.emit(line[:1] == '#', 1)", "", 8, 'A line is bytes, so write b"..."'),
        ("out.emit(len(hg.lower(line)), 1)", "", 8, "len does not take the result of hg.lower"),
        ("out.emit(size is not size + 0, 1)", "", 8, "`is` compares only with None"),
        ("out.emit(int(np.random.random() * 9), 1)", "", 8, "is not available in job code"),
        ("out.emit(f(size), 1)", "def f(n): return f(n - 1) if n else 0", 4, "cannot be recursive"),
        ("out.emit(0, (line if size else 1) + size * size - size)", "", 8, "one variable cannot hold"),
    ],
)
def test_a_mistake_is_shown_at_the_users_line(write, tmp_path, target, body, above, line, reason):
    with pytest.raises(hg.Error) as caught:
        kernel = kernel_of(write, body, above)
        cpu.entries(kernel) if target == "CPU" else cuda.entries(kernel, [])
    message = str(caught.value)
    assert message.startswith(f"{tmp_path}/job.py:{line}: ")
    assert reason in message
    assert len(message.splitlines()) <= 3


def test_the_revision_covers_the_whole_compiler():
    folder = Path(cache.__file__).parent
    modules = {str(path.relative_to(folder).with_suffix("")) for path in folder.glob("compiler/**/[a-z]*.py")}
    assert modules - {"compiler/messages"} <= set(cache.COMPILER_MODULES)


def test_many_processes_build_an_entry_once_and_a_damaged_one_again(tmp_path):
    script = """
        import time
        from hadoop_gpu.kernels import cache
        def build():
            print("built", end=" ")
            time.sleep(0.3)
            return cache.Code("entry", b"code")
        print(cache.fetch("name", build).image.decode())
    """

    def fetch(_=None):
        env = os.environ | {"HADOOP_GPU_CACHE": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", textwrap.dedent(script)], env=env, text=True)

    assert sorted(ThreadPoolExecutor(8).map(fetch, range(8))) == ["built code\n"] + ["code\n"] * 7
    (entry,) = tmp_path.glob("kernels/*/name")
    entry.write_bytes(entry.read_bytes()[:-1] + b"X")
    assert [fetch(), fetch()] == ["built code\n", "code\n"]


@pytest.mark.slow
def test_tasks_that_start_together_on_a_cold_cache(device, tmp_path):
    def task(_):
        env = {"HADOOP_GPU_CACHE": str(tmp_path)}
        return cli("map", JOBS / "line_lengths.py", "--device", device, stdin=b"ab\n", env=env).stdout

    assert list(ThreadPoolExecutor(4).map(task, range(4))) == [b"2\t1\n"] * 4


def test_a_warm_task_imports_no_compiler_and_no_command_line_library(device, write):
    words = ["map", "kmeans", "--device", device, "--param", "centers=" + write("0,0\n")]
    cli(*words, stdin=b"1,2\n")
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *words], input=b"1,2\n", capture_output=True
    )
    assert done.stdout == b"0\t1.0,5.0,1.0,2.0\n"
    imported = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.decode().splitlines()}
    assert "numpy" in imported
    assert not imported & {
        "numba",
        "cupy",
        "argparse",
        "pyarrow",
        "subprocess",
        *["llvmlite"] * (device == "gpu"),
    }


def test_a_job_that_needs_numbas_runtime_runs_from_the_cache(write):
    job = write(
        TEMPLATE.format("", "out.emit(int(math.ldexp(math.gamma(size), 1)), line[1:].sum())"), "job.py"
    )
    for _ in range(2):
        assert cli("map", job, "--device", "cpu", stdin=b"abcd\n").stdout == b"12\t297\n"


def test_the_environment_does_not_change_while_the_driver_starts():
    script = """
        import os, sys, time
        from hadoop_gpu.devices import driver
        def slow_start(self, passed_over):
            time.sleep(1)
            print("ADDED" in os.environ, "numpy" in sys.modules)
            raise driver.DeviceError("none")
        driver.Driver.__init__ = slow_start
        driver.start_opening()
        import numpy
        os.environ["ADDED"] = "1"
    """
    assert subprocess.check_output([sys.executable, "-c", textwrap.dedent(script)]) == b"False True\n"


def test_a_dataset_opens_the_context_while_it_plans_and_leaves_the_environment_alone(write, tmp_path):
    script = """
        import sys
        import hadoop_gpu as hg
        from hadoop_gpu.devices import driver

        @hg.mapper(input=hg.Table())
        def doubled(row, out):
            out.emit(k=row.k, v=2 * row.v)

        rows, events = hg.Dataset(sys.argv[1], device="gpu").map(doubled), []
        def no_card(self, passed_over):
            raise driver.DeviceError("none")
        driver.Driver.__init__ = no_card
        begin = driver.begin_opening
        driver.begin_opening = lambda: events.append(sys._getframe(1).f_code.co_name) or begin()
        sys.addaudithook(lambda event, _: event in ("os.putenv", "os.unsetenv") and events.append(event))
        try:
            rows.to_arrow()
        except hg.Error:
            print(events[0] != "open_driver", [each for each in events if each.startswith("os.")])
    """
    command = [sys.executable, "-c", textwrap.dedent(script), write("k,v\na,1\nb,2\n", "rows.csv")]
    cold = os.environ | {"HADOOP_GPU_CACHE": str(tmp_path / "cache")}
    assert subprocess.check_output(command, env=cold) == b"True []\n"
