"""A task's map phase and reduce phase."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from hadoop_gpu.task.failure import fail_task
from hadoop_gpu.task.host import COUNTER_GROUP, JOB_COUNTER_GROUP, Heartbeat, Host
from hadoop_gpu.wsp import text
from hadoop_gpu.wsp.engine import combiner_of, open_engine, usable_cores
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.pieces import Cutter, Piece
from hadoop_gpu.wsp.settings import PARAMETER_PREFIX, read_settings
from hadoop_gpu.wsp.totals import Collector

Route = Callable[[Cutter, Counter[str]], Iterable[Piece]]
# Each thread holds a batch, and a task's memory is bounded.
_MAX_THREADS = 16


def run_map(job: Job, configuration: Mapping[str, str], host: Host, route: Route) -> None:
    settings = read_settings(configuration)
    settings = settings._replace(threads=settings.threads or min(usable_cores(), _MAX_THREADS))
    counters: Counter[str] = Counter()
    with Heartbeat(host, configuration, settings.batch_timeout, fail_task) as heartbeat:
        parameters = job._bind(_given_parameters(job, configuration))
        engine = open_engine(job, parameters, settings)
        if settings.device == "auto":
            host.status(f"running on {engine.describe()}")
        cutter = Cutter(settings, configuration, job._takes_rows, engine.piece_bytes())
        outcome = engine.map(job, parameters, route(cutter, counters), heartbeat.advance)
        is_last = configuration.get("mapreduce.job.reduces") == "0"
        host.emit((text.final_pairs if is_last else text.partial_pairs)(outcome.totals))
    counters[f"records on {engine.device.kind}"] = outcome.records
    counters["records skipped"] = outcome.skipped
    if engine.why_no_gpu:
        counters["tasks with no usable gpu"] = 1
    for group, counts in ((COUNTER_GROUP, counters), (JOB_COUNTER_GROUP, outcome.counters)):
        for name, amount in counts.items():
            host.count(group, name, amount)


def run_reduce(
    job: Job,
    configuration: Mapping[str, str],
    host: Host,
    batches: Iterable[tuple[Sequence[bytes], Sequence[bytes]]],
) -> None:
    """Needs no device, and no order in its input, so it also serves as Hadoop's combiner."""
    combiner = combiner_of(job)
    collector = Collector(combiner)
    with Heartbeat(host, configuration, read_settings(configuration).batch_timeout, fail_task) as heartbeat:
        for keys, values in batches:
            collector.add(text.parse_pairs(combiner, job._is_vector, keys, values))
            heartbeat.advance(sum(map(len, values)))
        is_combiner = configuration.get("mapreduce.task.ismap") == "true"
        host.emit((text.partial_pairs if is_combiner else text.final_pairs)(collector.result()))


def _given_parameters(job: Job, configuration: Mapping[str, str]) -> dict[str, Any]:
    # Streaming's environment cannot be listed by name, so the declared ones are looked up too.
    listed = [
        name.removeprefix(PARAMETER_PREFIX) for name in configuration if name.startswith(PARAMETER_PREFIX)
    ]
    names = [name for name in (*job._parameters, *listed) if PARAMETER_PREFIX + name in configuration]
    return {name: configuration[PARAMETER_PREFIX + name] for name in names}
