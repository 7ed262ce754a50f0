"""The model against sums worked by hand, and the search against trying everything."""

import dataclasses

import numpy as np
import pytest
from hadoop_gpu.jobs.sort import sort
from hadoop_gpu.jobs.wordcount import wordcount

import hadoop_gpu as hg
from benchmarks.exhaustive import least_seconds
from hadoop_gpu.tuning import advice, search, shape
from hadoop_gpu.tuning.model import NEW_MEMORY, SHUFFLE, SPILLS, START_UP, Model
from hadoop_gpu.tuning.problem import MB, Knobs, Problem
from hadoop_gpu.tuning.ranges import seconds_range
from hadoop_gpu.tuning.rates import Growth, HadoopRates, Line, Rates, Start, TaskRates, Work, growth_through
from hadoop_gpu.tuning.shape import Shape

GB = 1 << 30
CLUSTER = Shape(True, 4, 16, 2, 64 * GB)
PLAIN = Knobs(4, 1, 1, 2047, 1.0, 10, 256 * MB, False, "direct", "gpu")


def make_model(job=sort, cluster=CLUSTER, total=4 * GB, given=(), site=(), scale=lambda: 1):
    """Every phase takes whole seconds for each GiB. `scale` draws a factor for each rate."""

    def work(gpu_share, **seconds):
        return Work(
            {name: Line(0, each * scale() / GB) for name, each in seconds.items()}, 4, 1, 0, gpu_share
        )

    def tasks(gpu_share, slowness, batch):
        start = Start(0.5 * scale(), 0.25)
        phases = work(gpu_share, read=1, map=slowness), work(gpu_share, sort=slowness, emit=1)
        reducing = work(gpu_share, reduce=slowness, emit=1)
        return TaskRates(
            start, *phases, batch, 0.001 * scale(), start, reducing, 0, 0, 0.25 * bool(gpu_share)
        )

    hadoop = HadoopRates(0, 0, scale() / GB, 2 * scale() / GB, 0.5, 10, Start(2 * scale(), 2), 3)
    rates = Rates(
        Line(1),
        Growth(GB, GB, 1, 0) if job is sort else Growth(GB, 20 * MB, 0.5, 0.3),
        {"gpu": tasks(0.25, 1, 256 * MB), "cpu": tasks(0, 20 * scale(), 8 * MB)},
        {"direct": Start(0, 0), "lines": Start(10 / GB, 10 / GB)},
        hadoop,
    )
    given = {"hadoop_gpu.memory.bytes": "64g", **dict(given)} if scale() == 1 and not site else dict(given)
    return Model(
        Problem(job, job._plan, "streaming", cluster, total, 1, False, False, dict(site), given), rates
    )


def test_one_wave_worked_by_hand():
    phases = make_model().phases(PLAIN)
    # A GiB on each node: it is spilled once, then all four are fetched, merged twice on disk, and reduced.
    maps = {"launching tasks": 2, START_UP: 0.5, "read": 1, "map": 1, "sort": 1, "emit": 1, SPILLS: 1}
    reduces = {SHUFFLE: 3 + 4 * 5, "reduce tasks": 0.5 + 8 + 3 * 0.001}
    assert phases == pytest.approx(
        {"the command itself": 1, "starting and ending the job": 10, NEW_MEMORY: 0, **maps, **reduces}
    )


@pytest.mark.parametrize(
    ("changes", "phase", "seconds"),
    [
        ({"tasks": 12}, START_UP, 3 * 0.5),
        ({"tasks": 12, "slots": 2}, "launching tasks", 2 * 2),
        ({"tasks": 32, "slots": 8}, START_UP, 0.5 + 3 * 0.25),
        ({"tasks": 64, "slots": 16}, "map", 16 * (1 / 16) * 0.25 / 2),
        ({"sort_mb": 128}, SPILLS, 3),
        ({"sort_mb": 64}, SPILLS, 5),
        ({"sort_mb": 64, "merge_factor": 16}, SPILLS, 3),
        ({"compress": True}, SPILLS, 1 + 0.5 * 2),
        ({"route": "lines"}, "read", 10 / 2),
    ],
)
def test_waves_spills_and_sharing(changes, phase, seconds):
    assert make_model().phases(PLAIN._replace(**changes))[phase] == pytest.approx(seconds, rel=0.01)


def test_a_slow_network_or_disk_is_the_limit():
    slow = make_model(cluster=CLUSTER._replace(network=GB / 100))
    assert slow.phases(PLAIN)[SHUFFLE] == pytest.approx(3 + 3 * 100)
    assert search.best_settings(slow, advice.default_settings(slow)).compress
    uncached = make_model(cluster=CLUSTER._replace(memory=2 * GB, disk=GB / 50), total=16 * GB).phases(PLAIN)
    assert uncached["read"] + uncached["map"] == pytest.approx(4 * 50)


@pytest.mark.parametrize(("keys", "expected"), [(lambda n: n, 1000e6), (lambda n: 5, 5), (np.sqrt, 31_623)])
def test_output_grows_as_the_sample_suggests(keys, expected):
    assert growth_through([(size, keys(size)) for size in (1e6, 4e6, 16e6)])(1e9) == pytest.approx(
        expected, rel=0.01
    )


def test_the_output_of_a_fixed_vocabulary_levels_off():
    sizes = np.array([0.5e6, 2e6, 8e6])
    assert growth_through(list(zip(sizes, -np.expm1(-sizes / 1e6), strict=True)))(1e12) == pytest.approx(
        1, rel=0.1
    )


@pytest.mark.parametrize("seed", range(6))
def test_the_search_is_as_good_as_trying_everything_and_fits_the_containers(seed):
    random = np.random.default_rng(seed)
    cluster = Shape(bool(seed % 3), 1 + seed % 3, 4, 1, 12 * GB)
    job, total = (sort, wordcount)[seed % 2], int(random.uniform(0.3, 3) * GB)
    model = make_model(job, cluster, total, scale=lambda: random.lognormal(0, 1))
    best = search.best_settings(model, defaults := advice.default_settings(model))
    assert model.seconds(best) <= min(1.02 * least_seconds(model, defaults)[0], model.seconds(defaults))
    if cluster.on_yarn:  # A container has 2048 MB, of which a third is the task's budget.
        assert best.sort_mb + 368 + 682 + 384 <= 2048 and best.slots * 2048 <= 12 * 1024
    else:
        assert best.slots * best.sort_mb <= model.problem.heap_mb / 2


def test_given_settings_stay_and_yarn_gives_a_task_a_whole_gpu():
    given = {
        "mapreduce.job.reduces": "3",
        "hadoop_gpu.split.bytes": "100m",
        "mapreduce.map.output.compress": "true",
    }
    model = make_model(given=given, site={"yarn.resource-types": "yarn.io/gpu"})
    found = advice.advise(model, model)
    assert given.items() <= found.settings.items() and found.gpu_pays and not found.what_if
    by_meaning = {change.meaning: change for change in found.changes}
    assert (by_meaning["map tasks"].after, by_meaning["reducers"].why) == (41, "given")
    assert (by_meaning["device"].after, by_meaning["tasks at once on a node"].after) == ("gpu", 2)


def test_what_if_is_marked_and_scales():
    measured = make_model(wordcount)
    small, large = (
        advice.advise(
            advice.imagine(measured, shape.read_what_if(f"nodes={nodes},gpus=4,input=100t")), measured
        )
        for nodes in (10, 100)
    )
    assert "What if (a prediction" in large.as_text() and "100 nodes with 16 cores, 4 GPUs" in large.cluster
    assert 5 < small.predicted_s / large.predicted_s < 11 and large.predicted_s > 2**40 / 500e6
    assert (
        "hadoop_gpu.route" not in large.settings
    )  # The disk hides a slower route, which is no reason for it.
    tiny = advice.advise(
        Model(dataclasses.replace(measured.problem, total_bytes=MB), measured.rates), measured
    )
    assert tiny.gpu_pays is False


@pytest.mark.parametrize("text", ["", "racks=2", "nodes=0", "nodes=1.5", "input=lots", "disk=0", "memory=64"])
def test_a_bad_what_if_is_refused(text):
    with pytest.raises(hg.Error, match="--what-if"):
        shape.read_what_if(text)


def test_node_managers_on_one_host_are_one_node():
    entry = "{}\t RUNNING\t h:8042\t 0\nDetailed Node Information :\n\tConfigured Resources : <memory:{}, vCores:8{}>\n"
    listing = entry.format("a:1", 1024, ", yarn.io/gpu: 2") * 2 + entry.format("b:1", 4096, "")
    assert shape.from_listing(listing, "")[:5] == (True, 2, 2, 2, 3 * GB)
    with pytest.raises(hg.Error, match="no running node: refused"):
        shape.from_listing("", "refused")


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("mapreduce.task.io.sort.factor", "1", "from 2 to"),
        ("mapreduce.map.sort.spill.percent", "half", "from 0.01 to 1"),
        ("mapreduce.task.io.sort.mb", "0", "from 1 to 2047"),
        ("mapreduce.map.memory.mb", "999999", "cannot hold a container"),
    ],
)
def test_settings_that_hadoop_could_not_run_are_refused(name, value, message):
    with pytest.raises(hg.Error, match=message):
        advice.default_settings(make_model(given={name: value}))


def test_a_total_order_in_text_keeps_one_reducer_and_a_tiny_sample_is_owned_up_to():
    model = make_model(given={"hadoop_gpu.shuffle": "text"})
    model = model._replace(rates=model.rates._replace(output=Growth(1000, 1000, 1, 0)))
    found = advice.advise(model, model)
    assert (found.settings["mapreduce.job.reduces"], found.gpu_pays) == (
        "1",
        None,
    ) and "guesses" in found.as_text()


def test_a_gain_within_the_error_of_a_prediction_leaves_the_defaults():
    model = make_model(wordcount)
    defaults = advice.default_settings(model)
    gain = model.seconds(defaults) - model.seconds(search.best_settings(model, defaults))
    for overhead, is_kept in ((10 * gain, False), (40 * gain, True)):
        slow = model._replace(rates=model.rates._replace(command=Line(overhead)))
        assert (search.recommended(slow, defaults) == defaults) == is_kept


def test_memory_that_a_virtual_machine_must_get_back_adds_to_the_time_and_widens_the_range():
    warm = make_model()
    cold = warm._replace(rates=warm.rates._replace(reclaim_seconds=2 / GB))
    # One task on each node has a buffer, and a GiB of output in its memory, in a file and in a reducer.
    assert cold.seconds(PLAIN) - warm.seconds(PLAIN) == pytest.approx(2 * (2047 / 1024 + 3))
    (low, high), (cold_low, cold_high) = (seconds_range(each, PLAIN) for each in (warm, cold))
    assert cold_low < low < warm.seconds(PLAIN) < high < cold_high


def test_the_range_widens_with_noise_and_with_the_input_and_an_imagined_cluster_has_none():
    def width(model):
        low, high = seconds_range(model, PLAIN)
        return high / low

    model = make_model()
    assert width(model._replace(rates=model.rates._replace(scatter=0.2))) > 1.3 * width(model)
    larger = advice.imagine(model, {"input": 400 * GB})
    assert width(larger) > width(model) and "nine times in ten" in advice.advise(larger, model).as_text()
    assert advice.advise(advice.imagine(model, {"nodes": 9}), model).range_s is None
