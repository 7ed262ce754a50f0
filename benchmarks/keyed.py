"""Word count and sort as whole commands."""

import functools
import shutil
import sys
from pathlib import Path

from benchmarks.corpus import DRAWS, write_distinct
from benchmarks.hadoop import every_core
from benchmarks.measuring import PEAK_MEMORY, PEERS, TOOLKIT, Bench, conclude, timed
from hadoop_gpu.runners.installation import find_hadoop
from hadoop_gpu.wsp.engine import usable_cores

_UNITS = 4
_BUDGET = 512 << 20


def _check(bench: Bench, job: str, draw: str, output: Path, is_total: bool) -> None:
    corpus, parts = bench.corpus(draw, _UNITS), output.glob("part-*")
    corpus.check_sorted(parts, is_total) if job == "sort" else corpus.check_counts(parts)
    shutil.rmtree(output)


def _ours(bench: Bench, job: str, draw: str, *flags: object) -> float:
    output = bench.new_path()
    seconds, _ = timed([*TOOLKIT, "run", job, bench.corpus(draw, _UNITS).path, "-o", output, *flags])
    _check(bench, job, draw, output, is_total=True)
    return seconds


def _warm_up(bench: Bench, job: str, *flags: object) -> None:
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
            _warm_up(bench, "wordcount", "--device", device)
            once = functools.partial(_ours, bench, "wordcount", draw, "--device", device)
            ours[draw] = bench.median(
                f"hadoop-gpu run wordcount --device {device}, {draw}", once, warm_up=False
            )
            conclude(
                f"Word count on the {device.upper()}, {draw}",
                f"{peer / ours[draw]:.1f}x faster",
                "5x" if device == "gpu" else "1x",
            )
    conclude(
        "Word count, skewed against even", f"{ours['zipf'] / ours['even']:.2f}x the time", "at most 1.3x"
    )


def _example(bench: Bench, job: str, draw: str) -> float:
    """Its sort shares keys out by hash, which spares it the sampling that a total order needs."""
    source, output, cores = bench.corpus(draw, _UNITS).path, bench.new_path(), usable_cores()
    settings = {
        "mapreduce.task.io.sort.mb": 512,
        "mapreduce.task.io.sort.factor": 100,
        "mapreduce.job.reduces": cores,
        "mapreduce.local.reduce.tasks.maximum": cores,
        "mapreduce.reduce.memory.totalbytes": 1 << 30,
    }
    words = [
        job,
        *every_core(source.stat().st_size),
        *(f"-D{name}={value}" for name, value in settings.items()),
    ]
    if job == "sort":
        text, formats = "org.apache.hadoop.io.Text", "org.apache.hadoop.mapreduce.lib"
        words += ["-r", str(cores), "-outKey", text, "-outValue", text]
        words += [
            "-inFormat",
            f"{formats}.input.KeyValueTextInputFormat",
            "-outFormat",
            f"{formats}.output.TextOutputFormat",
        ]
    heap = f"-XX:+UseParallelGC -Xms{2 * cores}g -Xmx{2 * cores}g"
    command = find_hadoop().command("hadoop", "jar", bench.jar("examples"), *words, str(source), str(output))
    seconds, _ = timed(command, {"HADOOP_CLIENT_OPTS": heap}, cwd=bench.scratch)
    _check(bench, job, draw, output, is_total=False)
    return seconds


def against_examples(bench: Bench) -> None:
    """Word count and sort of four units under Streaming, against Hadoop's own examples with a slot per core."""
    for job, reducers in (("wordcount", 1), ("sort", max(usable_cores() // 2, 1))):
        flags, ours = ["--on", "streaming", "--device", bench.device, "--reducers", reducers], {}
        _warm_up(bench, job, *flags)
        for draw in DRAWS:
            ours[draw] = bench.median(
                f"hadoop-gpu run {job}, {draw}",
                functools.partial(_ours, bench, job, draw, *flags),
                warm_up=False,
            )
            java = bench.median(
                f"Hadoop's {job}, {draw}", functools.partial(_example, bench, job, draw), 1, warm_up=False
            )
            conclude(f"{job} under Hadoop, {draw}", f"{java / ours[draw]:.1f}x faster", "5x")
        conclude(
            f"{job} under Hadoop, skewed against even",
            f"{ours['zipf'] / ours['even']:.2f}x the time",
            "at most 1.3x",
        )


def scaling(bench: Bench) -> None:
    """Word count of ten and of a hundred million distinct words, with 512 MiB each of host and GPU memory."""
    flags = [
        "--device",
        bench.device,
        f"-Dhadoop_gpu.memory.bytes={_BUDGET}",
        f"-Dhadoop_gpu.gpu.bytes={_BUDGET}",
    ]
    _warm_up(bench, "wordcount", *flags)

    def run(source: Path) -> tuple[float, int, Path]:
        output = bench.new_path()
        seconds, peak = timed([*PEAK_MEMORY, *TOOLKIT, "run", "wordcount", source, "-o", output, *flags])
        return seconds, int(peak) * 1024, output / "part-00000"

    idle, times = run(bench.workload.centers)[1], []
    for count in (int(words * bench.scale) // 12 * 12 for words in (10**7, 10**8)):
        write_distinct(source := bench.new_path(), count)
        seconds, peak, part = run(source)
        # Every word once, each with `TAB 1` added.
        assert part.stat().st_size == source.stat().st_size + 2 * count
        assert timed(["sort", "--check", "--unique", part], {"LC_ALL": "C"})[1] == ""
        times.append(seconds)
        conclude(
            f"{count:,} keys in {seconds:.2f} s",
            f"{(peak - idle) / 2**20:.0f} MiB above an idle run",
            "512 MiB",
        )
    conclude("Ten times the keys", f"{times[1] / times[0]:.1f}x the time", "at most 12x")
