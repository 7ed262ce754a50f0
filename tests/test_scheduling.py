"""Several devices on one queue, the choice among them, and a GPU that runs out of memory."""

import gzip
import math
import subprocess
import time
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hadoop_gpu.jobs.grep import grep
from hadoop_gpu.jobs.kmeans import kmeans
from hadoop_gpu.jobs.sort import sort
from hadoop_gpu.jobs.wordcount import wordcount
from support import COMMAND, GPU, as_csv, cluster, dataset, read_parts

import hadoop_gpu as hg
from hadoop_gpu.devices import cpu
from hadoop_gpu.errors import OutOfDeviceMemory
from hadoop_gpu.kmeans.passes import label, stacked
from hadoop_gpu.plan.job import bind
from hadoop_gpu.settings import Settings
from hadoop_gpu.wsp import executor, scheduling

RANDOM = np.random.default_rng(17)
LINES = [b"w%d x%d" % tuple(pair) for pair in RANDOM.zipf(1.3, (60_000, 2)) % 5000]
TEXT, POINTS = b"\r\n".join(LINES), RANDOM.normal(size=(30_000, 3)).round(3)


class StandIn(cpu.CpuDevice):
    """Is scheduled and budgeted as a GPU, but runs the CPU's kernels, so that it can take large inputs."""

    name, role = "stand-in", "gpu"

    def __init__(self, place=0):
        super().__init__()

    def download(self, array):
        """A copy, as from a GPU. A view would keep the memory of every run that has left."""
        return super().download(array).copy()

    def fill(self, array, read, offset):
        read(offset, super().download(array).data)

    def free_bytes(self):
        """Budgets must not depend on what else the machine is running."""
        return 10 << 30


@pytest.fixture(params=["stand-in", GPU])
def gpu(request, monkeypatch):
    monkeypatch.setattr(scheduling, "_FIRST_BYTES", {"cpu": 4000, "gpu": 9000})
    monkeypatch.setattr(scheduling, "_LEAST_BYTES", {"cpu": 1000, "gpu": 5000})
    monkeypatch.setattr(scheduling, "_GPU_PART", 0.1)
    if request.param == "gpu":
        from hadoop_gpu.devices.cuda import CudaDevice

        return CudaDevice
    monkeypatch.setattr("hadoop_gpu.devices.cuda.CudaDevice", StandIn)
    monkeypatch.setattr("hadoop_gpu.devices.driver.is_installed", lambda: True)
    return StandIn


@pytest.fixture
def chunks(monkeypatch):
    """For each chunk, the device that took it and its size. A pause lets every device get some."""
    from hadoop_gpu.wsp.worker import Worker

    taken, take = [], Worker.take_piece

    def noting(worker, piece, text, keep):
        taken.append((text.device, piece.size))
        time.sleep(0.004)
        return take(worker, piece, text, keep)

    monkeypatch.setattr(Worker, "take_piece", noting)
    return taken


def pairs(result):
    return list(zip(result.keys.tolist(), result.values.tolist(), strict=True))


TEAMS = {"hybrid": ("hybrid", {}), "two GPUs": ("gpu", {"gpus": 2, "batch_bytes": 20_000})}


@pytest.mark.parametrize("team", TEAMS)
def test_devices_together_give_one_devices_pairs_in_order(gpu, team, chunks, write):
    device, settings = TEAMS[team]
    data = dataset(write(TEXT), device, resident_bytes=0, **settings)
    assert dict(pairs(counted := data.run(wordcount))) == Counter(TEXT.split())
    assert (counted.records, counted.device) == (len(LINES), "gpu+cpu" if team == "hybrid" else "gpu")
    assert len({device for device, _ in chunks}) == 2
    assert data.run(grep, pattern=b"7").keys.tolist() == [line for line in LINES if b"7" in line]
    assert data.run(sort).keys.tolist() == sorted(LINES)


@pytest.mark.parametrize("team", TEAMS)
def test_kmeans_is_the_same_bytes_whoever_draws_a_chunk(gpu, team, chunks, write, small_summary):
    device, settings = TEAMS[team]
    expected = cluster(path := write(as_csv(POINTS)), "cpu", 7)
    chunks.clear()
    model = cluster(path, device, 7, **settings)
    assert (model.centers.tobytes(), model.history) == (expected.centers.tobytes(), expected.history)
    assert len({device for device, _ in chunks}) == 2


@pytest.mark.parametrize("form", ["utf-16", "npy", "fortran", "parquet"])
def test_chunks_are_cut_from_every_format(gpu, form, chunks, tmp_path):
    table, path = np.column_stack([np.arange(len(POINTS)), POINTS]), tmp_path / "table"
    with open(path, "wb") as file:
        if form == "utf-16":
            file.write("".join(f"{n},{x},{y},{z}\n" for n, (x, y, z) in enumerate(POINTS)).encode(form))
        elif form == "parquet":
            columns = {"n": np.arange(len(POINTS)), "x": POINTS[:, 0], "v": list(POINTS[:, 1:])}
            pq.write_table(pa.table(columns), file)
        else:
            np.save(file, np.asfortranarray(table) if form == "fortran" else table)
    centers = np.eye(3)
    result = dataset(path, "hybrid", id_column=0).run(label, **stacked([centers]), scales=np.ones(3))
    nearest = np.square(POINTS[:, None] - centers).sum(axis=2).argmin(axis=1)
    clear = np.diff(np.sort(POINTS)[:, 1:])[:, 0] > 0
    assert result.keys.tolist() == [b"%d" % n for n in range(len(POINTS))]
    assert (result.values[:, 0] == nearest)[clear].all() and len(chunks) > 3


def test_the_first_bad_record_is_reported_whoever_meets_it(gpu, chunks, write):
    good = as_csv(POINTS[:9000])
    with pytest.raises(hg.Error, match=f"byte {len(good)}: .*'first,1,1'"):
        dataset(write(good + "first,1,1\n" + (good[:999] + "later\n") * 99), "hybrid").run(
            kmeans, centers=np.eye(3)
        )


def test_chunks_follow_the_rate_and_shrink_towards_the_end():
    slow, quick = scheduling.Pace("cpu", 1 << 30), scheduling.Pace("cpu", 1 << 30)
    slow.note(10**6, 1, 1)
    quick.note(10**7, 1, 1)
    assert quick.next_size(math.inf) == 10 * slow.next_size(math.inf) == 2_500_000
    assert slow.next_size(0.3) == pytest.approx(100_000, abs=1) and slow.next_size(0) == 4096


def test_a_gpu_takes_few_chunks_unless_it_waits_for_its_input():
    pace = scheduling.Pace("gpu", 1 << 40)
    for _ in range(2):
        pace.note(10**9, 1, 0.99)
    assert (pace.reads_ahead, pace.next_size(8), pace.next_size(0.01)) == (False, 7 * 10**9, 10**7)
    pace.note(10**9, 1, 0.5)
    assert (pace.reads_ahead, pace.next_size(6)) == (True, 10**9)


def test_a_large_input_leaves_one_gpu_all_of_the_hosts_budget(gpu, monkeypatch):
    monkeypatch.setattr("hadoop_gpu.devices.driver.Driver.count", 1, raising=False)
    if gpu is StandIn:
        monkeypatch.setattr("hadoop_gpu.devices.driver.open_driver", lambda: executor.driver.Driver)
    settings = Settings(device="gpu", memory_bytes=1 << 30)
    small, large = (executor.open_executor(bind(sort, {}), settings, size) for size in (1, 1 << 40))
    assert large.piece_bytes(sort._plan) == small.piece_bytes(sort._plan) or len(large.gpus) > 1


def test_auto_leaves_the_gpu_shut_for_a_small_input(gpu, write, monkeypatch):
    monkeypatch.setattr(executor, "_GPU_PAYS_SECONDS", math.inf)
    data = dataset(write("1,2\n"), "auto")
    assert data.run(kmeans, centers=[[0, 0]]).device == "cpu"
    assert data.run(halves).device == "gpu"  # Its result must not depend on the clock.


def test_auto_calls_in_the_gpu_once_the_work_proves_long(gpu, chunks, write, monkeypatch):
    monkeypatch.setattr(executor, "_GPU_PAYS_SECONDS", 0)
    data = dataset(write(TEXT), "auto", threads=1, batch_bytes=4000)
    assert dict(pairs(data.run(wordcount))) == Counter(TEXT.split())
    assert (data.run(wordcount).device, chunks[0][0].role) == ("gpu", "cpu")


@pytest.mark.parametrize("job", ["exact", "floats"])
def test_auto_adds_the_cpu_to_a_busy_gpu_only_for_exact_jobs(gpu, job, chunks, write, monkeypatch):
    for name, value in (("_CPU_PAYS_SECONDS", 0), ("_COMPUTE_BOUND", 0), ("wants_gpu", lambda *_: True)):
        monkeypatch.setattr(executor, name, value)
    chosen, parameters = (kmeans, {"centers": np.eye(3)}) if job == "exact" else (halves, {})
    dataset(path := write(as_csv(POINTS)), "cpu").run(chosen, **parameters)
    result = dataset(path, "auto", batch_bytes=1200, resident_bytes=0).run(chosen, **parameters)
    assert (result.device, result.records) == ("gpu+cpu" if job == "exact" else "gpu", len(POINTS))


@hg.mapper(input=hg.Rows(), key=int, value=float, combine="sum")
def halves(row, out):
    out.emit(0, row[0] * 0.5 + row[1])


def twice(number):
    return number * 2


def root(number):
    return int(math.sqrt(number))


@pytest.mark.parametrize(
    ("function", "parameters", "expected"),
    [
        (lambda line, out: out.emit(hg.field(line, 0), twice(len(line)) // 3), {}, True),
        (lambda line, out: out.emit(line, int(len(line) / 3)), {}, False),
        (lambda line, out: out.emit(line, int(len(line) * 0.1)), {}, False),
        (lambda line, out: out.emit(line, root(len(line))), {}, False),
        (lambda line, out: out.emit(line, int(hg.to_float(line))), {}, False),
        (lambda line, out, scale=np.ones(1): out.emit(line, scale), {"scale": np.ones(2)}, False),  # noqa: B008
    ],
)
def test_a_job_is_exact_if_it_has_no_floats(function, parameters, expected):
    job = hg.mapper(input=hg.Lines(), key=bytes, value=int)(function)
    assert bind(job, parameters).plan.is_exact == expected


def fill_up(monkeypatch, gpu, room):
    allocate = gpu._allocate

    def within(device, size):
        if device._held > room:
            raise OutOfDeviceMemory("it is full")
        return allocate(device, size)

    monkeypatch.setattr(gpu, "_allocate", within)
    monkeypatch.setattr(executor, "wants_gpu", lambda *_: True)


@pytest.mark.parametrize("name", ["input.txt", "input.txt.gz"])
@pytest.mark.parametrize(("room", "device"), [(12 << 20, "gpu"), (1000, "cpu")])
def test_no_room_means_smaller_batches_and_then_the_cpu(gpu, name, room, device, write, monkeypatch):
    fill_up(monkeypatch, gpu, room)
    text = (TEXT + b"\n") * 12
    data = dataset(write(gzip.compress(text, 1) if name.endswith("gz") else text, name), "auto")
    result = data.run(sort)
    assert (result.device, result.records) == (device, 12 * len(LINES))
    assert result.keys.tolist() == sorted(LINES * 12)
    assert data._runner._executor.times_shrunk


def test_no_room_fails_a_job_that_insists_on_the_gpu(gpu, write, monkeypatch):
    fill_up(monkeypatch, gpu, 1000)
    with pytest.raises(hg.Error, match="no usable GPU: it is full"):
        dataset(write(TEXT), "gpu").run(wordcount)


@pytest.mark.gpu
def test_eight_tasks_share_a_gpu_with_budgets_under_their_input(write, tmp_path):
    path = write((TEXT + b"\n") * 250)
    words = [*COMMAND, "run", "wordcount", path, "--device", "gpu", "-Dhadoop_gpu.gpu.bytes=64m", "-q", "-o"]
    tasks = [subprocess.Popen([*words, tmp_path / str(number)]) for number in range(8)]
    assert [task.wait() for task in tasks] == [0] * 8 and 250 * len(TEXT) > 64 << 20
    expected = b"".join(b"%b\t%d\n" % (word, 250 * n) for word, n in sorted(Counter(TEXT.split()).items()))
    assert [read_parts(tmp_path / str(number)) for number in range(8)] == [{"part-00000": expected}] * 8
