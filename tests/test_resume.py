"""K-means killed at every step, and resumed."""

import functools
import itertools
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import killed_at, status_of
from support import as_csv, cli

from hadoop_gpu.kmeans.reading import Reader
from hadoop_gpu.runners.output_folder import OutputFolder

POINTS = np.random.default_rng(16).normal(size=(300, 2)).round(2)
STORED = Path(__file__).parent / "stored"


def kmeans(*words):
    return status_of("kmeans", *words)


def logging_passes(log):
    """Notes each pass that a run could have saved."""
    count = Reader._count
    Reader._count = lambda *given: (count(*given), log.write_text(str(given[0].passes)))


def results(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.suffix == ".html" or path.read_bytes() for path in files}


@pytest.fixture
def passes(monkeypatch):
    made, count = [], Reader._count
    monkeypatch.setattr(Reader, "_count", lambda *given: (count(*given), made.append(given[0].passes)))
    return made


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("kind", ["several k with labels", "an empty cluster, with weights"])
def test_a_kill_at_any_step_is_resumed_to_the_same_bytes(kind, write, tmp_path, passes):
    flags = ["-q", "-Dhadoop_gpu.threads=1"]
    if kind == "several k with labels":
        flags += [write(as_csv(POINTS)), "-k", "2,3", "--standardize", "--labels"]
    else:
        flags += [
            write(as_csv(np.column_stack([POINTS, np.arange(len(POINTS)) % 7 / 3]))),
            "--weight-column",
            2,
        ]
        flags += ["--init", write("0,0\n1,1\n99,99\n", "start.csv"), "--max-iter", 3]
    assert kmeans(*flags, "-o", tmp_path / "unbroken") == 0
    expected, total = results(tmp_path / "unbroken"), len(passes)
    for step in itertools.count():
        output, log = tmp_path / str(step), tmp_path / f"{step}.log"
        if not killed_at(
            step, "kmeans", *flags, "-o", output, prepare=functools.partial(logging_passes, log)
        ):
            break
        for early in output.rglob("centers.csv"):
            assert early.read_bytes() == expected[str(early.relative_to(output))]
            assert int(log.read_text()) == total
        passes.clear()
        assert kmeans(*flags, "-o", output, "--resume") == 0
        assert results(output) == expected
        # Only a pass that was still being saved is made again.
        assert len(passes) <= total - int(log.read_text() if log.exists() else 0) + 1
    assert step > 20


@pytest.fixture
def interrupted(write, tmp_path, monkeypatch, capsys):
    """The flags of a run that Ctrl-C ended in its third pass."""
    flags = [write(as_csv(POINTS)), "--init", write("0,0\n1,1\n", "start.csv"), "-o", tmp_path / "out"]
    count = Reader._count

    def interrupt(reader, summary):
        if reader.passes == 2:
            raise KeyboardInterrupt
        count(reader, summary)

    with monkeypatch.context() as patch:
        patch.setattr(Reader, "_count", interrupt)
        assert kmeans(*flags) == 130
    assert "add --resume" in capsys.readouterr().err
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "_run.json",
        "_checkpoint-000002.npz",
        "_temporary",
        "unfinished",
    }
    return flags


def test_finished_passes_are_not_repeated_and_a_complete_run_stays(interrupted, passes, tmp_path):
    assert kmeans(*interrupted, "--resume", "--split-size", 999) == 0
    done, made = results(tmp_path / "out"), list(passes)
    assert made == list(range(3, json.loads(done["summary.json"])["passes"] + 1))
    assert kmeans(*interrupted, "--resume") == 0
    assert (results(tmp_path / "out"), passes) == (done, made)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (["--tol", 0.5], "--tol changed"),
        (["--standardize"], "--standardize changed"),
        (["--weight-column", 1], "--weight-column and the columns changed"),
        (["--on-bad-record", "skip"], "on.bad.record changed"),
        (lambda at: (at / "input.csv").write_text(as_csv(POINTS[::-1])), "the input changed"),
        (lambda at: (at / "start.csv").write_text("0,0\n2,2\n"), "--init changed"),
        (lambda at: os.truncate(at / "out/_checkpoint-000002.npz", 999), "is damaged"),
        (lambda at: (at / "out/_run.json").write_text('{"format": 2}'), "format 2"),
        (lambda at: (at / "out/_run.json").unlink(), "not the output of"),
    ],
)
def test_refusals_leave_the_folder_alone(interrupted, change, message, tmp_path, capsys):
    flags = change if isinstance(change, list) else (change(tmp_path), [])[1]
    before = results(tmp_path / "out")
    assert kmeans(*interrupted, "--resume", *flags) == 1
    assert message in capsys.readouterr().err
    assert results(tmp_path / "out") == before


def test_a_stored_checkpoint_of_format_1_is_resumed(interrupted, tmp_path, capsys):
    for mark in ("_temporary", "unfinished"):  # The first release made neither.
        shutil.rmtree(tmp_path / "out" / mark)
    assert status_of("label", tmp_path / "out", interrupted[0], "-o", tmp_path / "labels") == 1
    assert "is unfinished" in capsys.readouterr().err
    shutil.copy(STORED / "checkpoint-format-1.npz", tmp_path / "out/_checkpoint-000002.npz")
    assert kmeans(*interrupted, "--resume") == kmeans(*interrupted, "-o", tmp_path / "unbroken") == 0
    assert results(tmp_path / "out") == results(tmp_path / "unbroken")


@pytest.mark.parametrize("resident", [0, "1g"])
def test_an_input_that_changes_between_passes_fails_the_run(resident, write, tmp_path, monkeypatch, capsys):
    path, count = write(as_csv(POINTS)), Reader._count
    monkeypatch.setattr(Reader, "_count", lambda *given: (count(*given), write(as_csv(POINTS[:, ::-1]))))
    os.utime(path, (1, 1))
    assert kmeans(path, "-k", 3, "-o", tmp_path / "out", f"-Dhadoop_gpu.resident.bytes={resident}") == 1
    assert f"{path} changed while" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_resume_with_no_folder_starts_the_run(write, tmp_path):
    cli("kmeans", write("1\n3\n"), "-k", 1, "-o", tmp_path / "out", "--resume")
    assert (tmp_path / "out/centers.csv").read_text() == "2.0\n"


@pytest.mark.parametrize("files", [1, 4])
def test_an_output_inside_the_input_folder_is_no_change(write, tmp_path, files):
    for number in range(files):
        write("1\n3\n", f"data/a {number}%20.csv")
    assert kmeans(tmp_path / "data", "-k", 1, "-o", tmp_path / "data/out") == 0
    assert json.loads((tmp_path / "data/out/summary.json").read_text())["records"] == 2 * files


@pytest.mark.parametrize("recursive", ["true", "false"])
def test_an_output_inside_the_input_folder_is_resumed(write, tmp_path, monkeypatch, recursive):
    write(as_csv(POINTS), "data/a.csv")
    (tmp_path / "link").symlink_to("data")
    flags = [tmp_path / "data", "-k", 2, "--labels", "-o", tmp_path / "link/out", "--resume"]
    flags += [f"-Dmapreduce.input.fileinputformat.input.dir.recursive={recursive}"]
    with monkeypatch.context() as patch:
        patch.setattr("hadoop_gpu.kmeans.reporting.page", lambda *_: 1 / 0)
        assert kmeans(*flags) == 1
    assert (tmp_path / "data/out/labels/_SUCCESS").exists()
    assert kmeans(*flags) == kmeans(*flags) == 0
    assert json.loads((tmp_path / "data/out/summary.json").read_text())["records"] == len(POINTS)


@pytest.mark.parametrize("first", [[], ["--resume"]])
def test_a_live_run_is_neither_resumed_nor_taken_for_a_model(write, tmp_path, monkeypatch, capsys, first):
    path, out, statuses = write(as_csv(POINTS)), tmp_path / "out", []
    flags, finish = [path, "-k", "2,3", "-o", out], OutputFolder.finish

    def with_rivals(folder):
        monkeypatch.undo()
        assert (out / "k=3/centers.csv").exists()
        statuses.extend([kmeans(*flags), kmeans(*flags, "--resume")])
        statuses.append(status_of("label", out / "k=3", path, "-o", tmp_path / "labels"))
        finish(folder)

    monkeypatch.setattr(OutputFolder, "finish", with_rivals)
    assert (kmeans(*flags, *first), statuses) == (0, [1, 1, 1])
    said = capsys.readouterr().err
    assert all(words in said for words in ("exists already", "out: another run is writing", "is unfinished"))
    assert sorted(os.listdir(out)) == ["_SUCCESS", "_run.json", "k=2", "k=3", "report.html"]
    assert status_of("label", out / "k=3", path, "-o", tmp_path / "labels") == 0
