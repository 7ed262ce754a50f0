"""An output is one run's own, whole or absent, and in the same order on every host."""

import itertools
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from commands import killed_at, status_of
from faults import TEXT, Gated, answer
from hadoop_gpu.jobs.grep import grep
from storage_fixtures import ATOMIC, HADOOP, S3, VIEWFS
from submitting import AWKWARD, LENGTHS
from support import read_parts

import hadoop_gpu as hg
from hadoop_gpu.runners.installation import find_hadoop
from hadoop_gpu.runners.output_folder import OutputFolder

pytest_plugins = ["cluster_fixtures", "storage_fixtures"]


def visible(folder):
    return sorted(name for name in os.listdir(folder) if not name.endswith(".crc"))


@pytest.mark.parametrize("on", ["local", pytest.param("streaming", marks=HADOOP)])
def test_the_second_of_two_runs_is_refused(write, tmp_path, monkeypatch, capsys, on):
    source, out = write(TEXT), tmp_path / "both/out"
    first = Gated(tmp_path, source, "-o", out, "--on", on, env={})
    try:
        first.wait_for_arrivals(1)
        for is_early in (False, True):
            if is_early:  # As if it had looked just before the first made the folder.
                monkeypatch.setattr(OutputFolder, "require_absent", lambda _: None)
            assert status_of("run", "wordcount", source, "-o", out, "--on", on) == 1
            assert "already" in capsys.readouterr().err
        assert status_of("kmeans", write("1\n", "a"), "-k", 1, "-o", out, "--resume") == 1
        assert "another run may still be writing it" in capsys.readouterr().err
    finally:
        first.release()
    assert first.wait() == 0 and read_parts(out) == answer(1)
    assert (visible(out.parent), visible(out)) == (["out"], ["_SUCCESS", "part-00000"])


def test_a_run_whose_folder_was_replaced_leaves_the_new_one_alone(write, tmp_path):
    out = tmp_path / "out"
    first = Gated(tmp_path, write(TEXT), "-o", out, env={})
    first.wait_for_arrivals(1)
    shutil.rmtree(out)
    assert status_of("run", "wordcount", write("new\n", "other"), "-o", out) == 0
    first.release()
    assert first.wait() == 1 and "taken by another run" in first.stderr
    assert read_parts(out) == {"part-00000": b"new\t1\n"}
    assert len(list(out.rglob("part-*"))) == 1


@pytest.mark.parametrize("store", ATOMIC, indirect=True)
def test_one_of_many_claims_a_folder_and_one_takes_it_over(store):
    files, root = store.files, store.root

    def winner_of(step):
        rivals = [OutputFolder(files, f"{root}/out", "out", is_resumable=True) for _ in range(8)]
        with ThreadPoolExecutor(8) as pool:
            attempts = {rival: pool.submit(step, rival) for rival in rivals}
        (winner,) = (rival for rival in rivals if not isinstance(attempts[rival].exception(), hg.Error))
        attempts[winner].result()
        for loser in set(rivals) - {winner}:
            loser.remove()
        return winner

    first = winner_of(OutputFolder.claim)
    with pytest.raises(hg.Error, match="another run is writing it"):
        OutputFolder(files, f"{root}/out", "out", is_resumable=True).take_over()
    first.give_up()
    winner_of(OutputFolder.take_over).finish()
    assert [entry.url for url in (root, f"{root}/out") for entry in files.list(url)] == [
        f"{root}/out",
        f"{root}/out/_SUCCESS",
    ]


@pytest.mark.parametrize("store", [VIEWFS, S3], indirect=True)
def test_no_two_runs_hold_a_folder_where_renaming_is_not_exclusive(store):
    def holders_after(step, url):
        rivals = [OutputFolder(store.files, url, "out", is_resumable=True) for _ in range(4)]
        with ThreadPoolExecutor(4) as pool:
            failures = [attempt.exception() for attempt in [pool.submit(step, rival) for rival in rivals]]
        assert all(failure is None or isinstance(failure, hg.Error) for failure in failures)
        winners = [rival for rival, failure in zip(rivals, failures, strict=True) if not failure]
        assert winners == [rival for rival in rivals if rival._is_held()] and len(winners) <= 1
        for winner in winners:
            winner.give_up()

    for round_ in range(3):
        holders_after(OutputFolder.claim, f"{store.root}/claimed [{round_}]")
        (first := OutputFolder(store.files, f"{store.root}/{round_}", "out", is_resumable=True)).claim()
        first.give_up()
        holders_after(OutputFolder.take_over, first.url)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_at_any_step_leaves_whole_parts_in_a_folder_that_is_complete_or_refused(write, tmp_path):
    words = ["run", LENGTHS, write(TEXT), "--reducers", 2, "-q", "-o"]
    assert status_of(*words, tmp_path / "unbroken") == 0
    expected, states = read_parts(tmp_path / "unbroken"), set()
    for step in itertools.takewhile(lambda n: killed_at(n, *words, tmp_path / str(n)), itertools.count()):
        out = tmp_path / str(step)
        assert all(part.read_bytes() == expected[part.name] for part in out.glob("part-*"))
        if (out / "_SUCCESS").exists():
            assert read_parts(out) == expected and not (out / "unfinished").exists()
        elif out.exists():
            # Stock Hadoop fails on the subfolder, or else finds every part.
            assert (out / "unfinished").is_dir() or len(list(out.glob("part-*"))) == 2
            with pytest.raises(hg.Error, match="_temporary"):
                hg.Dataset(out)
        states.add((out.exists(), len(list(out.glob("part-*")))))
    assert states == {(False, 0), (True, 0), (True, 1), (True, 2)}


@pytest.mark.hadoop
@pytest.mark.slow
def test_stock_hadoop_fails_on_the_folder_of_a_killed_run(write, tmp_path):
    run = Gated(tmp_path, write(TEXT), "-o", tmp_path / "out", env={})
    run.wait_for_arrivals(1)
    run.process.kill()
    run.wait()
    hadoop = find_hadoop()
    words = ["-input", "out", "-output", "next", "-mapper", "cat", "-reducer", "NONE"]
    command = hadoop.command("hadoop", "jar", hadoop.streaming_jar, *words)
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode and f"Not a file: file:{tmp_path}/out/unfinished" in done.stderr


@pytest.fixture
def logs(write, tmp_path):
    """Files that grow from first to last, in a folder that will hold the output, and all their lines."""
    texts = {f"{n:03}{AWKWARD * (n % 100 == 0)}": f"line {n}\n" * (1 + n // 50) for n in range(301)}
    for name in reversed(texts):
        write(texts[name], f"logs/{name}")
    return tmp_path / "logs", "".join(texts.values()).encode()


@pytest.mark.parametrize("on", ["local", *(pytest.param(on, marks=HADOOP) for on in ("streaming", "pipes"))])
def test_parts_follow_the_inputs_order(logs, on):
    folder, lines = logs
    flags = ["--param=pattern=line", "--split-size", 3150, "--on", on]
    assert status_of("run", "grep", folder, "-o", folder / "out", *flags) == 0
    parts = read_parts(folder / "out")
    assert b"".join(parts.values()) == lines
    # Each task takes as many whole files as fit. Left to itself, Hadoop would number the largest first.
    sizes = list(map(len, parts.values()))
    assert 3150 - 63 < min(sizes[:-1]) <= max(sizes) <= 3150 and sizes != sorted(sizes, reverse=True)


@pytest.mark.hadoop
@pytest.mark.slow
def test_the_lines_route_gives_back_the_inputs_order(write):
    paths = [write("b\n", "b"), write("a\na\n", "a")]
    with hg.Dataset(paths, on="streaming", device="cpu", settings={"hadoop_gpu.route": "lines"}) as data:
        assert data.run(grep, pattern=b"").keys.tolist() == [b"b", b"a", b"a"]


def test_many_small_files_make_one_part(logs, tmp_path):
    assert status_of("run", "grep", logs[0], "-o", tmp_path / "out", "--param=pattern=line") == 0
    assert read_parts(tmp_path / "out") == {"part-00000": logs[1]}
