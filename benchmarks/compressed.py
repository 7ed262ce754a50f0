"""Compressed text, beside only inflating it and beside DuckDB."""

import functools
import shutil
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import zstandard
from isal import igzip, isal_zlib

from benchmarks.everyday import _JOBS, _VISIT_COLUMNS, _VISITS
from benchmarks.generated import generate
from benchmarks.measuring import TOOLKIT, Bench, conclude, timed
from hadoop_gpu.devices.sizing import usable_cores
from hadoop_gpu.plan.job import bind
from hadoop_gpu.settings import Settings
from hadoop_gpu.storage import Split
from hadoop_gpu.storage.decompressors import DECOMPRESSORS
from hadoop_gpu.task.job_files import load_job
from hadoop_gpu.wsp.executor import open_executor

CASES = ("gzip", "zstd", "one-gzip")
# Every file holds the same 250 MB, and the large one holds them 16 times over.
_FILES, _ROWS = 16, 3_300_000
_JOB, _STEP_BYTES, _WINDOW_BYTES = _JOBS / "by_country.py", 1 << 20, 32 << 10
_FORM = f"header=false, auto_detect=false, columns={{{_VISIT_COLUMNS}}}"


def compressed_text(bench: Bench) -> None:
    """A sum for each of 200 keys over 4 GB of text: in 16 files of gzip or zstd, and in one of gzip."""
    unit = generate(bench, "visits-unit", _VISITS, _ROWS, "HEADER false")
    totals = duckdb.execute(_query([unit])).fetchall()
    expected = sorted(f"{country}\t{_FILES * seconds}" for country, seconds in totals)
    if bench.wants("one-gzip"):
        _one_file(bench, unit, expected)
    sets = {codec: _files(unit, codec) for codec in ("gzip", "zstd") if bench.wants(codec)}
    for codec, files in sets.items() if bench.device == "cpu" else ():
        script = [sys.executable, "-c", f"import duckdb; duckdb.execute({_query(files)!r}).fetchall()"]
        own, peer = bench.in_turns(
            {
                f"hadoop-gpu: 16 {codec} files": functools.partial(_command, bench, files, expected),
                "DuckDB": functools.partial(lambda words: timed(words)[0], script),
            }
        )
        conclude(f"16 {codec} files on the CPU", f"{peer / own:.2f}x as fast as DuckDB", "1.7x on 2 cores")
    # These come last, since a CUDA context in this process would speed up the start of every other.
    for codec, files in sets.items():
        own = bench.median(f"one pass over 16 {codec} files", _pass(bench, files, expected))
        peer = _only_inflating(bench, codec, files, _FILES * unit.stat().st_size)
        rate = f"{_FILES * unit.stat().st_size / own / 1e9:.1f} GB/s of text"
        target = "75%" * (bench.device == "gpu")
        conclude(
            f"16 {codec} files, against only inflating them", f"{rate}, {peer / own:.0%} of that rate", target
        )


def _one_file(bench: Bench, unit: Path, expected: list[str]) -> None:
    path, size = (
        _made(unit.with_suffix(".all.gz"), lambda: _one_member(unit, _FILES)),
        _FILES * unit.stat().st_size,
    )
    own = bench.median(
        f"hadoop-gpu: one gzip file, {size / 1e9:.1f} GB", lambda: _command(bench, [path], expected)
    )
    peer = _only_inflating(bench, "gzip", [path], size, repeats=1)
    conclude(
        "One gzip file, against one thread of isal",
        f"{peer / own:.2f}x as fast",
        "3x" * (bench.device == "gpu"),
    )


def _query(files: list[Path]) -> str:
    return f"SELECT country, sum(seconds) FROM read_csv({list(map(str, files))}, {_FORM}) GROUP BY 1"


def _command(bench: Bench, files: list[Path], expected: list[str]) -> float:
    seconds = timed(
        [*TOOLKIT, "run", _JOB, *files, "-o", output := bench.new_path(), "--device", bench.device]
    )[0]
    assert sorted((output / "part-00000").read_text().splitlines()) == expected
    shutil.rmtree(output)
    return seconds


def _pass(bench: Bench, files: list[Path], expected: list[str]) -> Callable[[], float]:
    """In this process, so that start-up is left out."""
    settings, job = Settings(device=bench.device), bind(load_job(str(_JOB)), {})
    executor, splits = (
        open_executor(job, settings),
        [Split(f"file:{path}", 0, path.stat().st_size) for path in files],
    )

    def once() -> float:
        started, reader = time.perf_counter(), job.input_reader(settings, {}, executor.piece_bytes(job.plan))
        outcome = executor.map(job, (piece for split in splits for piece in reader.split(split)))
        text = b"".join(bytes(part) for _, part in executor.results(job, outcome.runs, outcome.tally).lines())
        seconds = time.perf_counter() - started
        assert sorted(text.decode().splitlines()) == expected
        return seconds

    return once


def _only_inflating(
    bench: Bench, codec: str, files: list[Path], size: int, repeats: int | None = None
) -> float:
    """With the fastest library. Each thread inflates a file into one small buffer, which stays in its cache."""

    def inflate(path: Path) -> int:
        with (igzip.open if codec == "gzip" else zstandard.open)(path, "rb") as file:
            return sum(iter(functools.partial(file.readinto, bytearray(_STEP_BYTES)), 0))

    def once() -> float:
        started = time.perf_counter()
        with ThreadPoolExecutor(usable_cores()) as pool:
            assert sum(pool.map(inflate, files)) == size
        return time.perf_counter() - started

    return bench.median(
        f"only inflating, with {'isal' if codec == 'gzip' else 'zstandard'}", once, repeats, False
    )


def _files(unit: Path, codec: str) -> list[Path]:
    """Hard links, at the codec's usual level."""
    if codec == "gzip":
        first = _made(unit.with_suffix(".gz"), lambda: _one_member(unit, 1))
    else:
        first = _made(
            unit.with_suffix(".zst"), lambda: iter([DECOMPRESSORS[codec].load().compress(unit.read_bytes())])
        )
    links = [first.with_suffix(f".{number}{first.suffix}") for number in range(_FILES)]
    for link in (link for link in links if not link.exists()):
        link.hardlink_to(first)
    return links


def _made(path: Path, parts: Callable[[], Iterator[bytes]]) -> Path:
    if not path.exists():
        with open(draft := path.with_suffix(".draft"), "wb") as file:
            file.writelines(parts())
        draft.rename(path)
    return path


def _one_member(unit: Path, copies: int) -> Iterator[bytes]:
    """gzip at level 6, as one member whose blocks all refer to the text before them."""
    text, crc = memoryview(unit.read_bytes()), 0
    yield b"\x1f\x8b\x08" + bytes(7)
    for copy in range(copies):
        yield from _deflated(unit, copy > 0)
        crc = isal_zlib.crc32(text, crc)
    yield b"\x03\0" + crc.to_bytes(4, "little") + (copies * len(text) % 2**32).to_bytes(4, "little")


@functools.cache
def _deflated(unit: Path, follows_itself: bool) -> list[bytes]:
    text, step = unit.read_bytes(), 8 * _STEP_BYTES

    def share(at: int) -> bytes:
        window = text[at - _WINDOW_BYTES : at or None] if at or follows_itself else b""
        packer = zlib.compressobj(6, wbits=-15, zdict=window)
        return packer.compress(text[at : at + step]) + packer.flush(zlib.Z_SYNC_FLUSH)

    if follows_itself:
        return [share(0), *_deflated(unit, False)[1:]]
    with ThreadPoolExecutor(usable_cores()) as pool:
        return list(pool.map(share, range(0, len(text), step)))
