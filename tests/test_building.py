"""A first run builds few kernels, builds them side by side where it can, and is none the worse where it cannot."""

import io
import os
import pickle
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from decimal import Decimal
from typing import NamedTuple

import pytest
from support import JOBS, dataset, kernels_of, read_parts

import hadoop_gpu as hg
from hadoop_gpu.columns import arrays
from hadoop_gpu.devices import builders, building, cpu
from hadoop_gpu.kernels import cache, references
from hadoop_gpu.plan.job import bind
from hadoop_gpu.runners.console import Console
from hadoop_gpu.scripts.description import Script
from hadoop_gpu.settings import Settings

CPU = building.Target("cpu")
SMALL = arrays.kernels()


@pytest.fixture
def compiled_here(monkeypatch):
    """The names of the kernels that this process compiles for the CPU."""
    from hadoop_gpu.kernels.compiler import cpu as compiler

    names, compile_kernel = [], compiler.compile_to_bitcode
    monkeypatch.setattr(
        compiler, "compile_to_bitcode", lambda kernel: names.append(kernel.__name__) or compile_kernel(kernel)
    )
    return names


@pytest.fixture
def many_cores(monkeypatch, tmp_path):
    """With an empty cache."""
    monkeypatch.setenv("HADOOP_GPU_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(building, "usable_cores", lambda: 2)
    monkeypatch.setattr(building, "_FEWEST_BUILDERS", 2)
    monkeypatch.setattr(building, "_builders", started := {})
    yield started
    for each in started.values():
        if each.is_running:
            os.killpg(each._process.pid, signal.SIGKILL)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(group):
    listed = subprocess.run(["ps", "-e", "-o", "pgid=,stat="], capture_output=True, text=True, check=True)
    return not any(line.split()[0] == str(group) and "Z" not in line for line in listed.stdout.splitlines())


def grouping_job(key, amount, number):
    """No earlier run has left its kernel in the cache."""
    lowest = -time.time_ns()
    source = f"def job(row, out): out.emit(k=row.{key}, v=row.{amount}, n=max(row.{number}, {lowest}))"
    exec(source, scope := {"__name__": "new_job"})
    return hg.mapper(input=hg.Table(), key=["k"], combine={"v": "sum", "n": "max"})(scope["job"])


def test_a_second_job_with_another_schema_compiles_only_its_own_kernel(
    write, tmp_path, compiled_here, monkeypatch
):
    monkeypatch.setattr(building, "usable_cores", lambda: 1)
    first = dataset(write("a,b,c\nx,1.50,3\ny,2.25,4\n", "first.csv"), "cpu", schema="b decimal(9,2)")
    first.map(grouping_job("a", "b", "c")).write(tmp_path / "first")
    compiled_here.clear()
    rows = write("n,other,price,town\n7,-,0.00125,Oslo\n9,-,-1.50000,Rome\n8,-,2.00000,Oslo\n", "second.csv")
    second = dataset(rows, "cpu", schema="price decimal(12,5)").map(grouping_job("town", "price", "n"))
    second.write(tmp_path / "second")
    assert compiled_here == ["map_records"]
    (part,) = (tmp_path / "second").glob("part-*")
    assert part.read_text() == f"k,v,n\nOslo,{Decimal('0.00125') + 2},8\nRome,-1.50000,9\n"


def test_without_builders_only_what_is_launched_is_compiled(many_cores, compiled_here, monkeypatch):
    monkeypatch.setenv("CONTAINER_ID", "container_1")
    (device := cpu.CpuDevice()).expected = SMALL
    assert arrays.row_numbers(device, 3).to_host().tolist() == [0, 1, 2]
    assert (compiled_here, many_cores) == (["_count_up"], {})


@hg.mapper(input=hg.Lines(), key=int, value=int)
def spaces(line, out):
    out.emit(len(line), int(hg.is_space(line[0])))


@hg.mapper(input=hg.Lines(), key=int, value=int)
def mistaken(line, out):
    out.emit(len(line.shout()), 1)


@pytest.mark.parametrize("target", [CPU, building.Target("gpu", (75, 90))], ids=["cpu", "ptx"])
def test_builders_compile_the_toolkits_kernels_and_a_jobs(many_cores, target, monkeypatch):
    building.start(target.kind)
    kernels, shown = [kernels_of(spaces, target.kind)[0], *SMALL], []
    monkeypatch.setattr(cache, "_write", lambda *_: pytest.fail("this process has built a kernel"))
    with building.watched(shown.append):
        entries = building.all_entries(target, kernels)
    assert len(entries) == len(kernels) * (1 + max(len(target.architectures), 1))
    assert f"Compiling kernels, {len(kernels)} to go" in shown
    assert shown[-1] == ""


def test_a_mistake_is_raised_here_and_idle_builders_end(many_cores, monkeypatch):
    monkeypatch.setattr(builders, "_IDLE_SECONDS", 0.2)
    (device := cpu.CpuDevice()).expected = SMALL
    device.prepare(SMALL[:1])
    with pytest.raises(hg.Error, match=r"test_building.py:\d+: .* has no method `shout`") as caught:
        device.prepare(kernels_of(mistaken, "cpu")[:1])
    assert not isinstance(caught.value.__context__, cache.Missing)
    wait_until(lambda: is_gone(many_cores["cpu"]._process.pid))
    assert many_cores["cpu"].has_retired


@pytest.mark.parametrize("fault", ["killed", "missing", "broken", "embedded"])
def test_a_run_outlives_its_builders(many_cores, compiled_here, monkeypatch, tmp_path, fault):
    (tmp_path / "python").symlink_to(shutil.which("false"))
    programs = {
        "missing": "/no/such/python",
        "broken": str(tmp_path / "python"),
        "embedded": shutil.which("true"),
    }
    monkeypatch.setattr(sys, "executable", programs.get(fault, sys.executable))
    started = building.start("cpu")
    if fault == "killed":
        started.order(CPU, SMALL)
        started._process.kill()
    (device := cpu.CpuDevice()).expected = SMALL
    assert arrays.row_numbers(device, 3).to_host().tolist() == [0, 1, 2]
    assert compiled_here == ["_count_up"]
    assert bool(many_cores) == (fault in ("killed", "broken"))
    assert not building.start("cpu")


@pytest.mark.slow
def test_a_script_with_threads_and_no_main_guard_runs_once_and_leaves_no_process(write, tmp_path):
    script = """
        import os, sys, threading
        import hadoop_gpu as hg
        from hadoop_gpu.columns import arrays
        from hadoop_gpu.devices import building, cpu
        from hadoop_gpu.plan.job import bind

        with open(sys.argv[1], "a") as runs:
            runs.write("ran\\n")
        building.usable_cores, building._FEWEST_BUILDERS = lambda: 2, 2

        @hg.mapper(input=hg.Lines(), key=int, value=int)
        def lengths(line, out):
            out.emit(len(line), 1)

        started, kernels = building.start("cpu"), bind(lengths, {}).map_kernels("cpu", b"")
        threads = [threading.Thread(target=cpu.CpuDevice().prepare, args=([each],)) for each in kernels[:2]]
        [each.start() for each in threads], [each.join() for each in threads]
        if not os.fork():  # It has no builders, and must not wait for its parent's.
            os._exit(bool(building._running("cpu")))
        started.order(building.Target("cpu"), kernels)
        print(started._process.pid, os.wait()[1], "numba" in sys.modules, flush=True)
        os.kill(os.getpid(), 9)
    """
    done = subprocess.run(
        [sys.executable, write(textwrap.dedent(script), "queue_up.py"), tmp_path / "runs"],
        env=os.environ | {"HADOOP_GPU_CACHE": str(tmp_path / "cache")},
        capture_output=True,
        text=True,
    )
    group, *found = done.stdout.split()
    assert found == ["0", "False"], done.stderr
    wait_until(lambda: is_gone(group))
    assert (tmp_path / "runs").read_text() == "ran\n"


class Span(NamedTuple):
    size: int


@hg.mapper(input=hg.Lines(), key=int, value=int)
def with_a_class(line, out):
    out.emit(Span(len(line)).size, 1)


def test_no_order_makes_a_builder_import_a_module_of_the_users():
    assert builders._pickled(kernels_of(with_a_class, "cpu")[0]) is None
    imported = set()

    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            imported.add(module)
            return super().find_class(module, name)

    kernel = kernels_of(spaces, "cpu")[0]
    copy = Unpickler(io.BytesIO(builders._pickled(kernel))).load()
    assert references.fingerprint(copy) == references.fingerprint(kernel)
    assert imported and __name__ not in imported


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_the_console_shows_that_kernels_are_compiling(monkeypatch, tmp_path):
    monkeypatch.setenv("HADOOP_GPU_CACHE", str(tmp_path))
    monkeypatch.setattr(sys, "stderr", written := Terminal())
    with (console := Console(True)).running():
        console.say("Reading")
        arrays.row_numbers(cpu.CpuDevice(), 3)
        assert console._status == "Reading"
        drawn = written.getvalue()
        arrays.row_numbers(cpu.CpuDevice(), 3)
        assert written.getvalue() == drawn == "Reading\n\rCompiling kernels\r"


def _doubled(number):
    return 2 * number


@hg.mapper(input=hg.Lines(), key=int, value=int)
def with_a_lambda(line, out):
    for size in map(lambda each: _doubled(each), (len(line),)):  # noqa: C417
        out.emit(size, 1)


def test_a_function_that_numba_compiles_itself_may_call_a_helper(write):
    rows = dataset(write("abc\n"), "cpu", checked=False).map(with_a_lambda).to_arrow()
    assert rows.to_pylist() == [{"key": 6, "value": 1}]


def test_builders_work_while_a_script_is_compiled(many_cores, write, monkeypatch):
    from hadoop_gpu.task import script_jobs

    path = write("import sys\nfor line in sys.stdin:\n    print(len(line), 1, sep='\\t')\n", "mapper.py")
    script, settings = Script((str(path),)), Settings(device="cpu")
    job, shown = bind(script_jobs.compiled_job(script, True), {}, settings=settings), []
    with building.watched(shown.append):
        script_jobs.require_kernel(job, settings)
    assert shown == ["Compiling kernels", ""]
    orders = {*many_cores["cpu"]._numbers, *many_cores["cpu"]._waiting}
    assert {(CPU, kernel) for kernel in job.map_kernels("cpu", b"")} <= orders


def test_each_part_has_its_own_reducer_process_on_a_first_run_too(write, tmp_path):
    """The thread that listens to the builders must not be taken for one of the job's."""
    program = """
from hadoop_gpu import cli
from hadoop_gpu.devices import builders, building
building.usable_cores, building._FEWEST_BUILDERS, builders._IDLE_SECONDS = lambda: 2, 2, 600
assert building.start("cpu")
cli.main()
"""
    words = ["run", JOBS / "ranking.py", write("a\nb\nc\n"), "-o", tmp_path / "out", "--reducers", "3"]
    subprocess.run([sys.executable, "-c", program, *words, "--device", "cpu"], check=True)
    lines = [line for part in read_parts(tmp_path / "out").values() for line in part.splitlines()]
    assert len({line.rpartition(b",")[2] for line in lines}) == len(lines) == 3
