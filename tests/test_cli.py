"""The commands, on this machine."""

import gc
import importlib.metadata
import os
import pkgutil
import re
import subprocess
import sys

import hadoop_gpu.jobs
import pytest
from support import COMMAND, JOBS, cli, read_model, read_parts

from hadoop_gpu.cli.common import JOB_HELP
from hadoop_gpu.cli.parser import build_parser

LENGTHS = JOBS / "line_lengths.py"
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.mark.parametrize("form", ["command", "job file"])
def test_cat_map_sort_reduce(device, write, form):
    task = f"{' '.join(COMMAND)} %s {LENGTHS}" if form == "command" else f"{sys.executable} {LENGTHS} %s"
    mapper = (
        f"cat {write('a' * 10 + chr(10) + 'bb' + chr(10))} | {task % 'map'} --device {device} --param scale=2"
    )
    done = subprocess.run(
        f"({mapper}; {mapper}) | sort | {task % 'reduce'}", shell=True, capture_output=True, check=True
    )
    assert done.stdout == b"10\t4\n2\t4\n"


def test_on_bare_stdin_a_bad_record_is_named_by_number(device, write):
    words = [
        "map",
        "kmeans",
        "--device",
        device,
        "--param",
        "centers=" + write("0,0\n"),
        "-Dhadoop_gpu.batch.bytes=100",
    ]
    stdin = b"\xef\xbb\xbfx,y\n" + b"1,2\n" * 500 + b"3,oops\n"
    done = cli(*words, stdin=stdin, check=False)
    assert done.stdout == b""
    assert "standard input at record 502: column y holds 'oops'" in done.stderr
    done = cli(*words, "--on-bad-record=skip", stdin=stdin)
    assert done.stdout == b"0\t500.0,2500.0,500.0,1000.0\n"
    assert "records skipped: 1" in done.stderr


def test_printing_cannot_corrupt_the_output(device, write):
    done = cli("map", f"{JOBS}/misbehaving.py:noisy", "--device", device, stdin=b"a\nb\n")
    assert done.stdout == b"0\t2\n"
    for text in ("printed on import", "printed by the job", "written to descriptor 1"):
        assert text in done.stderr
    job = write(
        LENGTHS.read_text().replace("    out.emit(", '    print("size", len(line), 0.5)\n    out.emit('),
        "job.py",
    )
    done = cli("map", job, "--device", device, stdin=b"abc\n")
    assert done.stdout == b"3\t1\n"
    assert "size 3 0.5" in done.stderr


def test_run_writes_hadoops_layout(device, write, tmp_path):
    done = cli(
        "run",
        LENGTHS,
        write("\nx\nxx\nxx\n" + "x" * 10),
        "-o",
        tmp_path / "out",
        "--reducers",
        2,
        "--device",
        device,
    )
    assert read_parts(tmp_path / "out") == {"part-00000": b"1\t1\n10\t1\n", "part-00001": b"0\t1\n2\t2\n"}
    assert "empty lines: 1" in done.stderr


def test_with_no_reducers_each_split_has_a_part(write, tmp_path):
    cli("run", LENGTHS, write("aaa\nbb\nc\ndd\n"), "-o", tmp_path / "out", "--reducers", 0, "--split-size", 6)
    assert read_parts(tmp_path / "out") == {"part-00000": b"2\t1\n3\t1\n", "part-00001": b"1\t1\n2\t1\n"}


@pytest.mark.parametrize("command", [["run", LENGTHS], ["kmeans", "-k", 1]])
def test_an_existing_output_is_never_touched(write, tmp_path, command):
    write("mine", "out/file")
    assert "exists already" in cli(*command, write("1,2\n"), "-o", tmp_path / "out", check=False).stderr
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["mine"]


def test_a_failure_shows_the_users_traceback_and_leaves_no_output(device, write, tmp_path):
    done = cli(
        "run",
        f"{JOBS}/misbehaving.py:fails_last",
        write("a\n"),
        "-o",
        tmp_path / "out",
        "--device",
        device,
        check=False,
    )
    assert 'misbehaving.py", line' in done.stderr
    assert "RuntimeError: the last batch broke" in done.stderr
    assert "engine.py" not in done.stderr
    assert not (tmp_path / "out").exists()


def test_without_a_gpu_auto_says_so_and_gpu_fails(write, tmp_path):
    words = ["kmeans", write("1,2\n3,4\n"), "-k", 1, "-o", tmp_path / "out"]
    assert (
        "no usable GPU: CUDA_VISIBLE_DEVICES is empty"
        in cli(*words, "--device", "gpu", env=NO_GPU, check=False).stderr
    )
    assert "threads), because CUDA_VISIBLE_DEVICES is empty" in cli(*words, env=NO_GPU).stderr
    centers, summary = read_model(tmp_path / "out")
    assert centers.tolist() == [[2, 3]]
    assert {
        "k": 1,
        "inertia": 4,
        "converged": True,
        "records": 2,
        "skipped": 0,
        "device": "cpu",
    }.items() <= summary.items()


@pytest.mark.gpu
def test_auto_takes_the_gpu_unless_the_input_is_small(write, tmp_path):
    small, large = write("1,2\n"), write(("1.5," * 99 + "2\n") * 12_000 * os.cpu_count(), "large.csv")
    assert "the input is small" in cli("kmeans", small, "-k", 1, "-o", tmp_path / "small").stderr
    assert "Running on the GPU (" in cli("kmeans", large, "-k", 1, "-o", tmp_path / "large").stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "nothing"], "neither a file nor a shipped job (grep, histogram"),
        (["run", JOBS / "misbehaving.py"], "NAME is one of noisy, slow"),
        (["run", LENGTHS, "missing.txt"], "missing.txt does not exist"),
        (["run", LENGTHS, "--param", "scale=big"], "must be of type int, not 'big'"),
        (["run", LENGTHS, "--device", "tpu"], "must be one of 'auto', 'gpu', 'cpu'"),
        (["run", "wordcount", "-Dmapreduce.job.reduces=-1"], "from 0 up, not -1"),
        (["run", LENGTHS, "--dev=cpu"], "there is no flag --dev; the nearest is --device"),
        (["run", JOBS.parent / "mock_libcuda.c", LENGTHS], "the job comes before its inputs"),
        (["kmeans"], "needs -k"),
    ],
)
def test_mistakes_get_one_line(write, tmp_path, words, message):
    done = cli(*words[:2], write("1\n"), *words[2:], "-o", tmp_path / "out", check=False)
    assert message in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run job.py in -o out --parm a=1", "the nearest is --param"),
        ("run job.py in -o out --origin LGA", "--param origin=VALUE"),
        ("run job.py in -o out --date-order=dmy", "-D hadoop_gpu.date.order=VALUE"),
        ("run job.py in -o out --overwrite", "remove the folder first"),
        ("stream -output out in --mapper cat", "no flag -output; the nearest is --output"),
        ("stream -input in -output out -mapper cat", "name the inputs without a flag"),
        ("kmeans in -k 2 3 -o out", "arguments: 3; a flag takes one value"),
        ("cluster up --node 2", "the nearest is --nodes"),
        ("run job.py in", "required: -o/--output"),
    ],
)
def test_a_wrong_command_line_gets_advice_under_one_line_of_usage(capsys, monkeypatch, line, message):
    monkeypatch.setenv("COLUMNS", "100")
    with pytest.raises(SystemExit, match="2"):
        build_parser(None).parse_args(line.split())
    usage, error = capsys.readouterr().err.splitlines()
    assert usage.startswith(f"usage: hadoop-gpu {line.split()[0]}")
    assert message in error


def test_a_short_flag_may_be_joined_to_its_value():
    options = build_parser(None).parse_args(["kmeans", "-k8", "-oout", "-Da.b=c", "--", "-in"])
    assert (options.output, options.settings, options.inputs) == ("out", [("-D", "a.b=c")], ["-in"])


def test_a_closed_pipe_fails_the_task():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "map", LENGTHS], input=b"a\n", stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, b"cannot write the output: Broken pipe" in done.stderr) == (1, True)


def test_doctor_launches_a_kernel(device):
    assert f"ok      {device.upper()} kernel: ran, with the right result" in cli("doctor").stdout.decode()


def test_a_job_file_may_call_main_unguarded(write, tmp_path):
    job = write(LENGTHS.read_text().replace('if __name__ == "__main__":\n    ', ""), "job.py")
    cli("run", job, write("ab\n"), "-o", tmp_path / "out")
    assert read_parts(tmp_path / "out") == {"part-00000": b"2\t1\n"}


def test_starting_centres_follow_their_header_and_lose_no_column(write, tmp_path):
    words = ["kmeans", write("x,y\n1,2\n"), "-o", tmp_path / "out", "--max-iter", 0, "--init"]
    assert "column 1 holds 'a'" in cli(*words, write("1,a\n2,b\n", "start.csv"), check=False).stderr
    cli(*words, write("y,note,x\n20,a,10\n", "start.csv"))
    assert read_model(tmp_path / "out")[0].tolist() == [[10, 20]]


def test_a_map_only_job_passes_tabs_on():
    assert cli("map", "grep", "--param", "pattern=a", stdin=b"a\tb\nc\n").stdout == b"a\tb\n"


def test_the_version_is_the_packages():
    assert cli("--version").stdout.decode() == f"hadoop-gpu {importlib.metadata.version('hadoop_gpu')}\n"


def test_the_help_names_every_shipped_job():
    names = [each.name for each in pkgutil.iter_modules(hadoop_gpu.jobs.__path__)]
    assert re.split(", | or ", JOB_HELP.partition("shipped job: ")[2]) == names


def test_a_flag_for_hadoops_tasks_is_refused_in_a_local_run(write, tmp_path):
    done = cli("run", "wordcount", write("a\n"), "-o", tmp_path / "out", "--env", "pack", check=False)
    assert (done.returncode, "--env is for Hadoop's tasks" in done.stderr) == (1, True)


def test_job_code_runs_with_pythons_usual_garbage_collection(write, tmp_path):
    source = """
import gc
import hadoop_gpu as hg

@hg.mapper(input=hg.Lines(), key=bytes, value=int, compile=False)
def job(line, out):
    out.emit(str(gc.isenabled()).encode(), gc.get_threshold()[0])
"""
    cli("run", write(source, "job.py"), write("a\n"), "-o", tmp_path / "out", "--device", "cpu")
    assert (tmp_path / "out" / "part-00000").read_text() == f"True\t{gc.get_threshold()[0]}\n"
