"""Word count and sort as whole commands."""

import functools
import shutil
import sys
from pathlib import Path

from benchmarks.beside_duckdb import Times
from benchmarks.corpus import DRAWS, Corpus
from benchmarks.hadoop import every_core
from benchmarks.measuring import PEERS, TOOLKIT, Bench, conclude, timed
from hadoop_gpu.devices.sizing import usable_cores
from hadoop_gpu.runners.installation import find_hadoop

_UNITS, _SWEPT_UNITS = 4, {"wordcount": 1, "sort": 0.25}


def _check(corpus: Corpus, job: str, output: Path, is_total: bool) -> None:
    parts = output.glob("part-*")
    corpus.check_sorted(parts, is_total) if job == "sort" else corpus.check_counts(parts)
    shutil.rmtree(output)


def _ours(bench: Bench, job: str, draw: str, *flags: object) -> float:
    output = bench.new_path()
    seconds, _ = timed([*TOOLKIT, "run", job, bench.corpus(draw, _UNITS).path, "-o", output, *flags])
    _check(bench.corpus(draw, _UNITS), job, output, is_total=True)
    return seconds


def warm_up(bench: Bench, job: str, *flags: object) -> None:
    timed([*TOOLKIT, "run", job, bench.workload.centers, "-o", bench.new_path(), *flags])


def against_duckdb(bench: Bench) -> None:
    """Word count of four units, whole local command."""

    def theirs(draw: str) -> float:
        corpus, output = bench.corpus(draw, _UNITS), bench.new_path()
        seconds, _ = timed([sys.executable, PEERS / "duckdb_wordcount.py", corpus.path, output])
        corpus.check_counts([output])
        return seconds

    timed([sys.executable, "-c", "import duckdb"])
    ours = {}
    for draw in DRAWS:
        peer = bench.median(f"DuckDB, {draw}", functools.partial(theirs, draw), warm_up=False)
        for device in dict.fromkeys(["cpu", bench.device]):
            warm_up(bench, "wordcount", "--device", device)
            once = functools.partial(_ours, bench, "wordcount", draw, "--device", device)
            ours[draw] = bench.median(
                f"hadoop-gpu run wordcount --device {device}, {draw}", once, warm_up=False
            )
            if device == "gpu":
                Times(f"Word count, {draw}, 4 GB", ours[draw], peer).conclude(bench, "5x")
            else:
                conclude(
                    f"Word count on the CPU, {draw}", f"{peer / ours[draw]:.2f}x as fast as DuckDB", "1x"
                )
    conclude(
        "Word count, skewed against even", f"{ours['zipf'] / ours['even']:.2f}x the time", "at most 1.3x"
    )


def time_stock(bench: Bench, program: list[str], source: Path, slots: int, arguments: list[str]) -> float:
    """Runs a jar under LocalJobRunner, with the settings that serve stock Hadoop best."""
    cores = usable_cores()
    settings = {
        "io.file.buffer.size": 1 << 20,
        "mapreduce.task.io.sort.mb": 512,
        "mapreduce.task.io.sort.factor": 100,
        "mapreduce.job.reduces": slots,
        "mapreduce.local.reduce.tasks.maximum": slots,
        "mapreduce.reduce.memory.totalbytes": (cores << 30) // slots,
        "mapreduce.reduce.input.buffer.percent": 1.0,
    }
    words = [*every_core(source.stat().st_size, slots=slots), *(f"-D{n}={v}" for n, v in settings.items())]
    heap = f"-XX:+UseParallelGC -XX:+UseTransparentHugePages -Xms{3 * cores}g -Xmx{3 * cores}g"
    # Unbuffered output, which some machines set for every Python, would slow scripts several times over.
    environment = {"HADOOP_CLIENT_OPTS": heap, "PYTHONUNBUFFERED": ""}
    command = find_hadoop().command("hadoop", "jar", *program, *words, *arguments)
    return timed(command, environment, cwd=bench.scratch)[0]


def _example(bench: Bench, job: str, draw: str, slots: int, units: float = _UNITS) -> float:
    """Its sort shares keys out by hash, which spares it the sampling that a total order needs."""
    source, output, words = bench.corpus(draw, units).path, bench.new_path(), []
    if job == "sort":
        text, formats = "org.apache.hadoop.io.Text", "org.apache.hadoop.mapreduce.lib"
        words += ["-r", str(slots), "-outKey", text, "-outValue", text]
        words += [
            "-inFormat",
            f"{formats}.input.KeyValueTextInputFormat",
            "-outFormat",
            f"{formats}.output.TextOutputFormat",
        ]
    seconds = time_stock(
        bench, [bench.jar("examples"), job], source, slots, [*words, str(source), str(output)]
    )
    _check(bench.corpus(draw, units), job, output, is_total=False)
    return seconds


def _best_slots(bench: Bench, job: str) -> int:
    units, cores = _SWEPT_UNITS[job], usable_cores()

    @functools.cache
    def seconds(slots: int) -> float:
        once = functools.partial(_example, bench, job, "zipf", slots, units)
        return bench.median(f"Hadoop's {job}, {units} units, {slots} slots", once, 1, warm_up=False)

    best = min((max(cores // 2, 1), cores, 2 * cores), key=seconds)
    while best > 1 and seconds(best // 2) < seconds(best):
        best //= 2
    return best


def wordcount_example(bench: Bench) -> None:
    """Word count of four units under Streaming, against Hadoop's own example at its best slot count."""
    _against_example(bench, "wordcount", 1)


def sort_example(bench: Bench) -> None:
    """Sort of four units under Streaming, against Hadoop's own example at its best slot count."""
    _against_example(bench, "sort", max(usable_cores() // 2, 1))


def _against_example(bench: Bench, job: str, reducers: int) -> None:
    flags, ours = ["--on", "streaming", "--device", bench.device, "--reducers", reducers], {}
    warm_up(bench, job, *flags)
    slots = _best_slots(bench, job)
    for draw in DRAWS:
        ours[draw] = bench.median(
            f"hadoop-gpu run {job}, {draw}",
            functools.partial(_ours, bench, job, draw, *flags),
            warm_up=False,
        )
        java = bench.median(
            f"Hadoop's {job}, {draw}",
            functools.partial(_example, bench, job, draw, slots),
            1,
            warm_up=False,
        )
        conclude(f"{job} under Hadoop, {draw}", f"{java / ours[draw]:.1f}x faster", "5x")
    conclude(
        f"{job} under Hadoop, skewed against even",
        f"{ours['zipf'] / ours['even']:.2f}x the time",
        "at most 1.3x",
    )
