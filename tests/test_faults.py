"""Faults on one machine. Each ends in the right answer or in one clear line, and leaves nothing behind."""

import gzip
import os
import random
import re
import resource
import shutil
import signal
import subprocess

import pytest
from faults import FAULTY, TEXT, Gated, answer, kill, own_scratch, processes_of
from submitting import LENGTHS, wait_for
from support import COMMAND, cli, read_parts

from hadoop_gpu.devices.driver import DriverError
from hadoop_gpu.task.failure import describe

HADOOP = [pytest.mark.hadoop, pytest.mark.slow]
STREAMING, PIPES = (pytest.param(name, marks=HADOOP) for name in ("streaming", "pipes"))
ON_CPU = ["--device", "cpu", "--quiet"]
# In a mount namespace of its own, so nothing can stay mounted. What is left on the disk goes to stdout.
ON_A_SMALL_DISK = 'mount -t tmpfs -o "size=$1" small "$0" || exit; shift; "$@"; s=$?; ls -A "$0"; exit $s'


@pytest.fixture
def scratch(tmp_path):
    with own_scratch(tmp_path / "scratch") as env:
        yield env


def fails_in_one_line(*words, output, env):
    (line,) = cli("run", *words, "-o", output, env=env, check=False).stderr.splitlines()
    assert not output.exists()
    return line


@pytest.mark.parametrize("on", ["local", STREAMING, PIPES])
def test_ctrl_c(write, tmp_path, scratch, on):
    run = Gated(tmp_path, write(TEXT), "-o", tmp_path / "out", "--on", on, "--quiet", env=scratch)
    run.wait_for_arrivals(1)
    run.process.send_signal(signal.SIGINT)
    assert (run.wait(), run.stderr) == (130, "hadoop-gpu: interrupted\n")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("on", [STREAMING, PIPES])
def test_a_killed_task_fails_the_job_where_hadoop_does_not_retry(write, tmp_path, scratch, on):
    run = Gated(tmp_path, write(TEXT), "-o", tmp_path / "out", "--on", on, "--quiet", env=scratch)
    kill(run.wait_for_arrivals(1))
    assert run.wait() == 1
    assert re.fullmatch(r"hadoop-gpu: the Hadoop job failed: a task .*killed.*\n", run.stderr)
    assert not (tmp_path / "out").exists()


@pytest.mark.hadoop
@pytest.mark.slow
def test_a_killed_driver_takes_hadoop_along_and_the_next_run_sweeps_up(write, tmp_path, scratch):
    source, folder = write(TEXT), tmp_path / "scratch"

    def start(name, on):
        env = scratch | {"OWNER": f"{tmp_path}/{name}"}
        run = Gated(tmp_path / name, source, "-o", tmp_path / name / "out", "--on", on, env=env)
        run.wait_for_arrivals(1)
        return run

    cli(
        "run", LENGTHS, source, "-o", tmp_path / "dry", "--on", "streaming", "--dry-run", *ON_CPU, env=scratch
    )
    (rehearsed,) = folder.iterdir()
    alive = start("alive", "pipes")
    spared = set(folder.iterdir())
    doomed = start("doomed", "streaming")
    assert len(processes_of(tmp_path / "doomed")) >= 3  # The driver, the JVM and the task.
    doomed.process.kill()
    doomed.wait()
    wait_for(lambda: not processes_of(tmp_path / "doomed"))
    assert not (tmp_path / "doomed/out/_SUCCESS").exists()
    assert len(spared) == 2 and set(folder.iterdir()) > spared

    cli("run", LENGTHS, source, "-o", tmp_path / "next", "--on", "streaming", *ON_CPU, env=scratch)
    assert set(folder.iterdir()) == spared
    alive.release()
    assert alive.wait() == 0 and read_parts(tmp_path / "alive/out") == answer(1)
    rehearsed.rename(tmp_path / "rehearsed")


@pytest.mark.parametrize(
    ("on", "route"),
    [
        ("local", "direct"),
        pytest.param("streaming", "lines", marks=HADOOP),
        pytest.param("pipes", "direct", marks=HADOOP),
    ],
)
def test_a_cut_off_gzip_file(write, tmp_path, scratch, on, route):
    # Most of it can be read, so the task has pairs in hand when the error comes.
    source = write(gzip.compress(random.Random(1).randbytes(400_000).hex("\n", 8).encode())[:-999], "cut.gz")
    flags = ["--on", on, f"-Dhadoop_gpu.route={route}", *ON_CPU]
    line = fails_in_one_line(LENGTHS, source, *flags, output=tmp_path / "out", env=scratch)
    assert re.search("cut off|end of input", line) and (source in line or route == "lines")


@pytest.mark.parametrize(
    ("on", "full", "megabytes"),
    [
        ("local", "output", 2),
        ("local", "spill", 2),
        pytest.param("streaming", "output", 2, marks=HADOOP),
        pytest.param("pipes", "output", 2, marks=HADOOP),
        pytest.param("streaming", "staging", 0.1, marks=HADOOP),
        pytest.param("streaming", "shuffle", 12, marks=HADOOP),
    ],
)
def test_a_full_disk(write, tmp_path, scratch, on, full, megabytes):
    source, disk = write(random.Random(1).randbytes(8 << 20).hex("\n", 50)), tmp_path / "disk"
    disk.mkdir()
    output, size = (disk if full == "output" else tmp_path) / "out", int(megabytes * 2**20)
    command = [*COMMAND, "run", "sort", source, "-o", output, "--on", on, *ON_CPU]
    command += ["-Dhadoop_gpu.memory.bytes=4m"] * (full == "spill")
    env = os.environ | (scratch if full == "output" else {"TMPDIR": str(disk)})
    options = {"env": env, "capture_output": True, "text": True}
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c", ON_A_SMALL_DISK, disk, str(size)]
    if shutil.which("unshare") and subprocess.run([*mounted, "true"], **options).returncode == 0:
        done = subprocess.run([*mounted, *command], **options)
    else:
        limit = resource.RLIMIT_FSIZE, (size, size)
        done = subprocess.run(command, preexec_fn=lambda: resource.setrlimit(*limit), **options)
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    cause = f"cannot spill to {disk}" if full == "spill" else "No space left|disk is full|File too large"
    assert re.fullmatch(rf"hadoop-gpu: .*({cause}).*\n", done.stderr)
    assert not output.exists() and not list(disk.iterdir())
    wait_for(lambda: not processes_of(disk))


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def test_a_job_ends_well_although_nobody_reads_its_messages(write, tmp_path, scratch, closed_pipe):
    command = [*COMMAND, "run", LENGTHS, write(TEXT), "-o", tmp_path / "out", "--device", "cpu"]
    assert subprocess.run(command, env=os.environ | scratch, stderr=closed_pipe).returncode == 0
    assert read_parts(tmp_path / "out") == answer(1)


def test_a_command_whose_output_nobody_reads_fails_in_one_line(tmp_path, closed_pipe):
    command = [*COMMAND, "cluster", "status", "--data", tmp_path]
    done = subprocess.run(command, stdout=closed_pipe, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "hadoop-gpu: cannot write the output: Broken pipe\n")


def test_only_a_kernels_crash_is_blamed_on_the_job():
    assert "index out of bounds" in describe(DriverError("an illegal memory access", 700))
    assert describe(DriverError("out of memory", 2)) == "out of memory"


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("job", "on"),
    [
        ("wild_index", "local"),
        ("numba_crash", "local"),
        ("cupy_trap", "local"),
        pytest.param("wild_index", "streaming", marks=HADOOP),
        pytest.param("numba_crash", "pipes", marks=HADOOP),
    ],
)
def test_a_cuda_error_in_a_users_kernel(write, tmp_path, scratch, job, on):
    if job == "cupy_trap":
        pytest.importorskip("cupy")
    flags = ["-o", tmp_path / "out", "--on", on, "--device", "gpu", "--quiet"]
    flags += ["-D", "hadoop_gpu.checked=false"] * (job == "wild_index")
    done = cli("run", f"{FAULTY}:{job}", write("a\n"), *flags, env=scratch, check=False, timeout=300)
    # Numba may warn first, and complain again as the process ends.
    assert re.search(r"^hadoop-gpu: .*a kernel crashed on the GPU.*\(CUDA error 7\d\d\)", done.stderr, re.M)
    assert done.returncode == 1 and not (tmp_path / "out").exists()
