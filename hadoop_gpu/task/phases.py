"""A task's map phase and reduce phase."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from hadoop_gpu import profiling
from hadoop_gpu.devices.sizing import usable_cores
from hadoop_gpu.formats.pieces import InputReader, Piece, Read, Source
from hadoop_gpu.formats.readers import peek_names
from hadoop_gpu.plan.parameters import has_text_table
from hadoop_gpu.settings import PARAMETER_PREFIX, Settings, read_settings, refuse_unknown
from hadoop_gpu.task import job_counters
from hadoop_gpu.task.failure import fail_task
from hadoop_gpu.task.host import COUNTER_GROUP, Heartbeat, Host
from hadoop_gpu.wsp import text
from hadoop_gpu.wsp.aggregate import Aggregate, State, from_pairs, to_pairs
from hadoop_gpu.wsp.crew import combiner_of
from hadoop_gpu.wsp.engine import Engine, open_engine
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.totals import Collector

Route = Callable[[InputReader, Counter[str]], Iterable[Piece]]
Batches = Iterable[tuple[Sequence[bytes], Sequence[bytes]]]
# Each thread holds a batch, and a task's memory is bounded.
_MAX_THREADS, _MEMORY_BYTES = 16, 640 << 20


def run_map(job: Job, configuration: Mapping[str, str], host: Host, route: Route) -> None:
    settings, is_last = (
        _task_settings(configuration),
        job._order == "input" or configuration.get("mapreduce.job.reduces") == "0",
    )
    counters: Counter[str] = Counter()
    if job._makes_runs:
        from hadoop_gpu.task import shuffle

        shuffle.check_map(job, configuration, settings, host)
    with Heartbeat(host, configuration, settings.batch_timeout, fail_task) as heartbeat:
        given = _given_parameters(job, configuration)
        parameters = job._bind(given, None, settings)
        engine = open_engine(job, parameters, settings)
        if settings.device in ("auto", "hybrid"):
            host.status(f"running on {engine.describe()}")
        reader = InputReader(settings, configuration, job._takes_rows, engine.piece_bytes(job))
        sorts = settings.shuffle == "blocks" and not is_last
        pieces = route(reader, counters)
        if job._takes_rows and has_text_table(job._parameters, given):
            # In a hand-written command, no submitter has matched the table's columns with the input's.
            names, pieces = peek_names(pieces)
            parameters = job._bind(given, names, settings)
        outcome = engine.map(job, parameters, pieces, heartbeat.advance, sorts=sorts)
        if engine.times_shrunk:
            host.status(f"ran out of GPU memory, and went on with {engine.describe()}")
        with profiling.phase("emit"):
            if isinstance(job, Aggregate):
                host.emit(to_pairs(outcome.totals, int(configuration.get("mapreduce.task.partition") or 0)))
            elif job._is_tabular:
                host.emit((text.final_pairs if is_last else text.partial_pairs)(outcome.totals))
            else:
                shuffle.send_map_output(
                    engine.output(job, outcome.runs, heartbeat.advance), configuration, settings, host
                )
                counters["bytes spilled"] = outcome.runs.spilled_bytes
    for kind, records in outcome.records_by_device.items():
        counters[f"records on {kind}"] = records
    counters["records skipped"] = outcome.skipped
    if engine.why_no_gpu:
        counters["tasks with no usable gpu"] = counters[f"fell back as {engine.why_no_gpu.cause}"] = 1
    if engine.times_shrunk:
        counters["restarts with smaller batches"] = engine.times_shrunk
    for name, amount in counters.items():
        host.count(COUNTER_GROUP, name, amount)
    job_counters.report(host, outcome.counters, "mapreduce.task.partition" in configuration)
    engine.add_to_profile()
    _report_profile("map", configuration, host)


def run_reduce(
    job: Job, configuration: Mapping[str, str], host: Host, batches: Batches, read: Read | None = None
) -> None:
    """Needs no order in its input, and also serves as Hadoop's combiner. `read` gives the batches as lines."""
    settings, is_combiner = _task_settings(configuration), configuration.get("mapreduce.task.ismap") == "true"
    batches = profiling.steps("read", batches)
    with Heartbeat(host, configuration, settings.batch_timeout, fail_task) as heartbeat:
        if job._makes_runs:
            from hadoop_gpu.task import shuffle

            # A combiner is a new process for every spill, which could not repay a CUDA context.
            engine = open_engine(job, None, settings._replace(device="cpu") if is_combiner else settings)
            output = engine.output(
                job, _gather_runs(job, engine, configuration, batches, read, heartbeat), heartbeat.advance
            )
            with profiling.phase("emit"):
                send = shuffle.send_map_output if is_combiner else shuffle.send_reduce_output
                send(output, configuration, settings, host)
        else:
            profiling.end_start_up()
            with profiling.phase("reduce"):
                pairs = _fold(job, batches, heartbeat, is_combiner)
            with profiling.phase("emit"):
                host.emit(pairs)
    if not is_combiner:
        _report_profile("reduce", configuration, host)


def _fold(
    job: Job, batches: Batches, heartbeat: Heartbeat, is_combiner: bool
) -> Iterable[tuple[bytes, bytes]]:
    """For a job whose result is a state, or a table."""
    batches = _noting(batches, heartbeat)
    if isinstance(job, Aggregate):
        state: State = {}
        for more in from_pairs(pair for batch in batches for pair in zip(*batch, strict=True)):
            state = job._merge([state, more])
        return to_pairs(state, 0)
    collector = Collector(combiner_of(job))
    for keys, values in batches:
        collector.add(*text.parse_pairs(combiner_of(job), job._is_vector, keys, values))
    return (text.partial_pairs if is_combiner else text.final_pairs)(collector.result())


def _gather_runs(
    job: Job,
    engine: Engine,
    configuration: Mapping[str, str],
    batches: Batches,
    read: Read | None,
    heartbeat: Heartbeat,
) -> Any:
    if engine.settings.shuffle != "blocks":
        reader = InputReader(engine.settings, configuration, False, engine.piece_bytes(job))
        pieces = reader.rest(Source("the shuffle"), None, b"", read or _as_lines(batches))
        return engine.map(job, None, pieces, heartbeat.advance).runs
    from hadoop_gpu.wsp.pairs.runs import decode_block

    profiling.end_start_up()
    store = engine.new_store()
    with profiling.phase("read"):
        for block in (block for _, values in _noting(batches, heartbeat) for block in values):
            store.add(0, decode_block(block))
    return store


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


def _given_parameters(job: Job, configuration: Mapping[str, str]) -> dict[str, Any]:
    # Streaming's environment cannot be listed by name, so the declared ones are looked up too.
    listed = [
        name.removeprefix(PARAMETER_PREFIX) for name in configuration if name.startswith(PARAMETER_PREFIX)
    ]
    names = [name for name in (*job._parameters, *listed) if PARAMETER_PREFIX + name in configuration]
    return {name: configuration[PARAMETER_PREFIX + name] for name in names}
