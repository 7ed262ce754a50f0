"""What a finished Hadoop job leaves: its part files and its counters."""

from collections import Counter

from hadoop_gpu.errors import Error
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.runners.base import Counts, Runner
from hadoop_gpu.runners.submit.client import Counters
from hadoop_gpu.runners.submit.staging import FileSystems
from hadoop_gpu.storage.urls import name_of
from hadoop_gpu.task import job_counters
from hadoop_gpu.task.host import COUNTER_GROUP, INTERPRETED_GROUP

_NOT_OF_SCRIPTS = (COUNTER_GROUP, "org.apache.hadoop.", "Shuffle Errors")


def list_parts(file_system: FileSystems, folder: str) -> dict[str, str]:
    """Returns each one's url by its path inside the folder, which may lead through the folders of partitions."""
    found: dict[str, str] = {}
    for file in file_system(folder).list(folder):
        name = name_of(file.url)
        if file.is_dir and "=" in name:
            found |= {f"{name}/{inner}": url for inner, url in list_parts(file_system, file.url).items()}
        elif name.startswith("part-"):
            found[name] = file.url
    return found


def take_parts(file_system: FileSystems, folder: str) -> list[bytes]:
    """Reads an output, and removes it."""
    parts = [file_system(url).read_bytes(url) for url in list_parts(file_system, folder).values()]
    file_system(folder).delete(folder)
    return parts


def count(runner: Runner, job: BoundJob, groups: Counters) -> Counts:
    own = groups.get(COUNTER_GROUP, {})
    if not own:
        raise Error("the job ended, but Hadoop gave no counters; is its history server running?")
    listed = ", ".join(f"{name}: {own[name]:,}" for name in sorted(own) if own[name])
    runner.console.say(f"Hadoop job done, with these counters: {listed}")
    by_device = {kind: own[f"records on {kind}"] for kind in ("gpu", "cpu") if f"records on {kind}" in own}
    steps = (*job.steps, *(runner.second.job.steps if runner.second else ()))
    counters = {name: job_counters.total(groups, name) for each in steps for name in each.plan.map.counters}
    if job.plan.script:
        theirs = (group for group in groups if not group.startswith(_NOT_OF_SCRIPTS))
        counters = {f"{group},{name}": amount for group in theirs for name, amount in groups[group].items()}
    interpreted = own.get("records interpreted", 0)
    runner.note_interpreted(interpreted, Counter(groups.get(INTERPRETED_GROUP, {})))
    return Counts(
        sum(by_device.values()), own.get("records skipped", 0), counters, "+".join(by_device), interpreted
    )
