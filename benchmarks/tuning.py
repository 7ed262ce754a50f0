"""The model's predictions against real Hadoop, and the tuner against defaults, chance and exhaustive search."""

import contextlib
import functools
import json
import os
import shutil
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import hadoop_gpu as hg
from benchmarks.exhaustive import least_seconds
from benchmarks.measuring import TOOLKIT, Bench, conclude, timed
from hadoop_gpu import storage
from hadoop_gpu.pseudo_cluster import Cluster
from hadoop_gpu.runners.submit.staging import copy_file
from hadoop_gpu.task.job_files import load_job
from hadoop_gpu.tuning import advice, calibration, ranges, search, trials
from hadoop_gpu.tuning.model import Model
from hadoop_gpu.tuning.problem import NUMBERS, Knobs

JOBS = ("kmeans", "wordcount", "sort")
_UNITS, _OTHER_UNITS = 4, (1, 2, 8)
# As between the commands that a person types. A virtual machine may give its free memory back meanwhile.
_PAUSE_SECONDS = 3
_HADOOPS_DEFAULTS = {
    "hadoop_gpu.split.bytes": "128m",
    "mapreduce.job.reduces": "1",
    "mapreduce.task.io.sort.mb": "100",
}


def _file_system(url: str) -> storage.FileSystem:
    return storage.file_system(url, {})


class _Case:
    """One job, on local files or on HDFS, with the model that `tune` made for it."""

    def __init__(self, bench: Bench, job: str, hdfs: str | None) -> None:
        self._bench, self._job, self._hdfs = bench, job, hdfs
        self._given = {"hadoop_gpu.device": bench.device}
        self._given |= {"hadoop_gpu.param.centers": str(bench.workload.centers)} if job == "kmeans" else {}
        self.rows: list[dict[str, Any]] = []
        source, flags = self._source(_UNITS), [f"-D{name}={value}" for name, value in self._given.items()]
        seconds, answer = timed(
            [*TOOLKIT, "tune", job, source, "--on", "streaming", "--json", "--recalibrate", *flags]
        )
        self.answer = json.loads(answer)
        print(f"  {job}: tuned in {seconds:.0f} s, to {self.answer['settings']}")
        with hg.Dataset(source, on="streaming", settings=self._given) as data:
            loaded = load_job(job)
            self.model = calibration.calibrate(
                data._runner, "streaming", loaded, data._prepare(loaded, {}), False
            )

    def _local(self, units: int) -> Path:
        return (
            self._bench.workload.file(units)
            if self._job == "kmeans"
            else self._bench.corpus("zipf", units).path
        )

    def _source(self, units: int) -> str:
        if not self._hdfs:
            return str(self._local(units))
        url = f"{self._hdfs}/{units}-{self._local(units).name}"
        if not _file_system(url).status(url):
            copy_file(_file_system, f"file:{self._local(units)}", url)
        return url

    def at(self, units: int) -> Model:
        return advice.imagine(self.model, {"input": self._local(units).stat().st_size})

    def once(self, settings: dict[str, str], units: int = _UNITS) -> float:
        output, note = self._bench.new_path(), self._bench.scratch / "profile.json"
        target = f"{self._hdfs}/{output.name}" if self._hdfs else str(output)
        words = [self._job, self._source(units), "-o", target, "--on", "streaming"]
        time.sleep(_PAUSE_SECONDS)
        seconds, _ = trials.run_command(words, self._given | settings, str(note))
        if self._hdfs:
            output.mkdir()
            for file in _file_system(target).list(target):
                copy_file(_file_system, file.url, f"file:{output}/{file.url.rpartition('/')[2]}")
            _file_system(target).delete(target)
        parts = list(output.glob("part-*"))
        if self._job == "kmeans":
            self._bench.workload.check_step("".join(part.read_text() for part in parts), units)
        elif self._job == "sort":
            self._bench.corpus("zipf", units).check_sorted(parts, True)
        else:
            self._bench.corpus("zipf", units).check_counts(parts)
        shutil.rmtree(output)
        return seconds

    def note(self, knobs: Knobs, units: int, measured: float) -> None:
        model = self.at(units)
        found = float(model.seconds(knobs)), *ranges.seconds_range(model, knobs), measured
        names = "predicted_s", "low_s", "high_s", "measured_s"
        times = {name: round(seconds, 2) for name, seconds in zip(names, found, strict=True)}
        self.rows.append({"job": self._job, "bytes": model.problem.total_bytes, **knobs._asdict(), **times})
        print("    " + " ".join(map(str, self.rows[-1].values())), flush=True)

    def draw(self, random: np.random.Generator, units: int) -> tuple[float, dict[str, str]]:
        """Runs with valid settings that chance picks."""
        model = self.at(units)
        defaults = advice.default_settings(model)
        choices = list(search.choices(model, defaults))
        while True:
            knobs, ladders = choices[random.integers(len(choices))]
            knobs = knobs._replace(
                **{name: ladders[name][random.integers(len(ladders[name]))] for name in NUMBERS}
            )
            if np.isfinite(search.valid_seconds(model, knobs, defaults)):
                break
        settings = model.problem.settings(knobs, defaults)
        self.note(knobs, units, seconds := self.once(settings, units))
        return seconds, settings


def _against_defaults(bench: Bench, case: _Case, job: str, rivals: dict[str, dict[str, str]]) -> None:
    contenders = {"tuned": case.answer["settings"], **rivals}
    runs = {f"{job}, {name}": functools.partial(case.once, settings) for name, settings in contenders.items()}
    medians = dict(zip(contenders, bench.in_turns(runs, warm_up=False), strict=True))
    defaults = advice.default_settings(case.model)
    case.note(defaults, _UNITS, medians["the toolkit's defaults"])
    case.note(search.recommended(case.model, defaults), _UNITS, medians["tuned"])
    for name, target in zip(rivals, ("0.7x", "1x, within the spread", "1.1x"), strict=False):
        conclude(f"{job}, tuned against {name}", f"{medians['tuned'] / medians[name]:.2f}x the time", target)


def _against_exhaustive_search(case: _Case, job: str) -> None:
    defaults, began = advice.default_settings(case.model), time.perf_counter()
    found = case.model.seconds(search.best_settings(case.model, defaults))
    seconds, (least, count) = time.perf_counter() - began, least_seconds(case.model, defaults)
    figure = f"{found / least - 1:.1%} over the least of {count:,} settings, in {seconds:.2f} s"
    conclude(f"{job}, conjugate gradient against exhaustive search", figure, "2%, 2 s")


def _measure(bench: Bench, place: str, hdfs: str | None) -> None:
    rows, random = [], np.random.default_rng(11)
    for job in JOBS:
        case = _Case(bench, job, hdfs)
        rivals = {"Hadoop's defaults": _HADOOPS_DEFAULTS, "the toolkit's defaults": {}}
        if drawn := [case.draw(random, _UNITS) for _ in range(bench.draws)]:
            rivals[f"the best of {len(drawn)} at random"] = min(drawn, key=lambda each: each[0])[1]
        for units in _OTHER_UNITS[: 2 + bool(drawn)]:
            case.draw(random, units)
        _against_defaults(bench, case, job, rivals)
        _against_exhaustive_search(case, job)
        rows += case.rows
    bench.keep_table(f"predictions-{place}", rows)
    conclude(f"Prediction error over {len(rows)} settings", spell_errors(rows), "10%; 90%; 9 in 10")


def spell_errors(rows: list[dict[str, Any]]) -> str:
    errors = [abs(float(row["predicted_s"]) / float(row["measured_s"]) - 1) for row in rows]
    close = sum(error <= 0.2 for error in errors) / len(errors)
    inside = sum(float(row["low_s"]) <= float(row["measured_s"]) <= float(row["high_s"]) for row in rows)
    return f"median {statistics.median(errors):.1%}; {close:.0%} within 20%; {inside} of {len(rows)} in the range"


def under_local_job_runner(bench: Bench) -> None:
    """K-means, word count and sort of four units under Streaming, and of other sizes."""
    _measure(bench, bench.device, None)


@contextlib.contextmanager
def _cluster(bench: Bench) -> Iterator[str]:
    cluster = Cluster(bench.new_path())
    try:
        cluster.up(base_port=23600)
        with mock.patch.dict(os.environ, cluster.env):
            yield cluster.hdfs_url
    finally:
        cluster.down()


def under_yarn(bench: Bench) -> None:
    """The same on a one-node HDFS and YARN."""
    with _cluster(bench) as hdfs:
        _measure(bench, "yarn", hdfs)
