"""A task's map phase and reduce phase."""

import itertools
from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping, Sequence

from hadoop_gpu import profiling
from hadoop_gpu.devices.sizing import usable_cores
from hadoop_gpu.errors import StartAgain
from hadoop_gpu.formats.pieces import InputReader, Read, Source
from hadoop_gpu.formats.readers import peek_names
from hadoop_gpu.operators.chaining import Tally
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.settings import OF_INPUT, Settings, read_settings, refuse_unknown
from hadoop_gpu.task import job_counters, routes, shuffle
from hadoop_gpu.task.failure import fail_task
from hadoop_gpu.task.host import COUNTER_GROUP, INTERPRETED_GROUP, Heartbeat, Host
from hadoop_gpu.task.routes import Route
from hadoop_gpu.task.task_job import TaskJob
from hadoop_gpu.wsp.executor import Executor, open_executor
from hadoop_gpu.wsp.worker_pool import Outcome

Batches = Iterable[tuple[Sequence[bytes], Sequence[bytes]]]
# Each thread holds a batch, and a task's memory is bounded.
_MAX_THREADS, _MEMORY_BYTES = 16, 640 << 20


def run_map(task_job: TaskJob, configuration: Mapping[str, str], host: Host, route: Route) -> None:
    settings, counters = _task_settings(configuration), Counter[str]()
    reducers = shuffle.reducers_of(task_job.plan, configuration)
    shuffle.check_map(task_job.plan, reducers, settings, host)
    with Heartbeat(host, configuration, settings.batch_timeout, fail_task) as heartbeat:
        job = task_job.for_mapper(configuration, settings)
        _watch_programs(job, heartbeat)
        executor = open_executor(job, settings)
        if settings.device in ("auto", "hybrid"):
            host.status(f"running on {executor.describe()}")
        if task_job.second:
            outcome = _map_both_sides(task_job, job, executor, configuration, route, counters, heartbeat)
        else:
            reader = job.input_reader(settings, configuration, executor.piece_bytes(job.plan))
            pieces = route.pieces(reader, counters)
            if job.plan.script and job.plan.map.kind == "none":
                pieces = reader.all_mapped(pieces)  # type: ignore[attr-defined]
            if task_job.needs_names(configuration):
                # In a hand-written command, no submitter has matched the table's columns with the input's.
                names, pieces = peek_names(pieces)
                job = task_job.for_mapper(configuration, settings, names)
            if not reducers or settings.shuffle != "blocks":
                job = job.with_plan(job.plan.map_only())
            outcome = executor.map(job, pieces, heartbeat.advance)
        if executor.times_shrunk:
            host.status(f"ran out of GPU memory, and went on with {executor.describe()}")
        results = executor.results(job, outcome.runs, outcome.tally, heartbeat.advance)
        with profiling.phase("emit"):
            if reducers:
                shuffle.send_to_reducers(results, configuration, settings, host)
            else:
                shuffle.send_output(results, configuration, host)
    for kind, records in outcome.records_by_device.items():
        counters[f"records on {kind}"] = records
    counters["bytes spilled"] = outcome.runs.spilled_bytes
    if executor.why_no_gpu:
        counters["tasks with no usable gpu"] = counters[f"fell back as {executor.why_no_gpu.cause}"] = 1
    if executor.times_shrunk:
        counters["restarts with smaller batches"] = executor.times_shrunk
    _report(counters, outcome.tally, configuration, host)
    _report_programs(job, host)
    executor.add_to_profile()
    _report_profile("map", configuration, host)


def _map_both_sides(
    task_job: TaskJob, job: BoundJob, executor: Executor, configuration: Mapping[str, str], route: Route,
    counters: Counter[str], heartbeat: Heartbeat,
) -> Outcome:  # fmt: skip
    """The splits of a join's two sides follow each other, so one task may get some of each."""
    assert task_job.second and route.frames
    other, given = task_job.second
    own = ChainMap(given, dict.fromkeys(OF_INPUT, ""), configuration)  # type: ignore[arg-type]
    second = other.for_mapper(own, _task_settings(own))
    sides = {path: each is second for each in (job, second) for path in each.plan.read.paths}
    whole = executor.map(job, [])
    for is_second, frames in itertools.groupby(route.frames(), routes.side_finder(sides)):
        reading, used = (second, own) if is_second else (job, configuration)
        settings = _task_settings(used)
        reader = reading.input_reader(settings, used, executor.piece_bytes(job.plan))
        pieces = routes.framed(reader, frames, counters)
        try:
            whole.absorb(executor.with_settings(**settings._asdict()).map(reading, pieces, heartbeat.advance))
        except StartAgain as error:
            raise error.of_second_input() if is_second else error from None
    return whole


def _report(counters: Counter[str], tally: Tally, configuration: Mapping[str, str], host: Host) -> None:
    counters["records skipped"] = tally.skipped
    for cause, count in tally.interpreted.most_common(1):
        counters["records interpreted"] = tally.interpreted.total()
        host.count(INTERPRETED_GROUP, cause, count)
    for name, amount in counters.items():
        host.count(COUNTER_GROUP, name, amount)
    job_counters.report(host, tally.counters, "mapreduce.task.partition" in configuration)


def _watch_programs(job: BoundJob, heartbeat: Heartbeat) -> None:
    if job.plan.script:
        from hadoop_gpu.scripts.reporting import watchers

        watchers[:] = [lambda: heartbeat.advance(0)]


def _report_programs(job: BoundJob, host: Host) -> None:
    if job.plan.script:
        from hadoop_gpu.scripts.reporting import of_programs

        job_counters.report(host, of_programs, True)


def run_reduce(
    task_job: TaskJob,
    configuration: Mapping[str, str],
    host: Host,
    batches: Batches,
    read: Read | None = None,
) -> None:
    """Needs no order in its input, and also serves as Hadoop's combiner. `read` gives the batches as lines."""
    settings, is_combiner = _task_settings(configuration), configuration.get("mapreduce.task.ismap") == "true"
    if is_combiner:  # It is a new process for every spill, which could not repay a CUDA context.
        settings = settings._replace(device="cpu")
    elif task_job.plan.shuffles_totals and settings.device == "gpu":  # YARN was not asked for one.
        settings = settings._replace(device="auto")
    batches = profiling.steps("read", batches)
    with Heartbeat(host, configuration, settings.batch_timeout, fail_task) as heartbeat:
        job = task_job.for_reducer(settings)
        _watch_programs(job, heartbeat)
        executor = open_executor(job, settings)
        if settings.shuffle == "blocks":
            profiling.end_start_up()
            store = executor.new_store()
            with profiling.phase("read"):
                for data in (data for _, values in _noting(batches, heartbeat) for data in values if data):
                    store.add_block(0, shuffle.received(job, data))
        else:
            reader = InputReader(settings, configuration, False, executor.piece_bytes(job.plan))
            pieces = reader.rest(Source("the shuffle"), None, b"", read or _as_lines(batches))
            store = executor.map(job, pieces, heartbeat.advance).runs
        results = executor.results(job, store, tally := Tally(), heartbeat.advance)
        with profiling.phase("emit"):
            if is_combiner:
                shuffle.send_to_reducers(results, configuration, settings, host)
            else:
                shuffle.send_output(results, configuration, host)
    if job.after:
        _report(Counter(), tally, configuration, host)
    _report_programs(job, host)
    if not is_combiner:
        _report_profile("reduce", configuration, host)


def _noting(batches: Batches, heartbeat: Heartbeat) -> Batches:
    for keys, values in batches:
        heartbeat.advance(size := sum(map(len, values)))
        profiling.add("read bytes", size)
        yield keys, values


def _report_profile(side: str, configuration: Mapping[str, str], host: Host) -> None:
    number = int(configuration.get("mapreduce.task.partition") or 0)
    is_last = number + 1 == int(configuration.get(f"mapreduce.job.{side}s") or 1)
    for name, amount in profiling.counters(side, number == 0, is_last).items():
        host.count(profiling.COUNTER_GROUP, name, amount)


def _task_settings(configuration: Mapping[str, str]) -> Settings:
    refuse_unknown(configuration)
    settings = read_settings(configuration)
    return settings._replace(
        threads=settings.threads or min(usable_cores(), _MAX_THREADS),
        memory_bytes=settings.memory_bytes or _MEMORY_BYTES,
    )


def _as_lines(batches: Batches) -> Read:
    texts = (b"".join(map(b"%b\t%b\n".__mod__, zip(*batch, strict=True))) for batch in batches)
    return lambda _: next(texts, b"")
