"""Jobs that no task could import: from a notebook, a running script, a function or standard input. And progress."""

import io
import re
import subprocess
import sys
import threading
import time

import pytest

from hadoop_gpu.runners import console
from hadoop_gpu.runners.console import Console

CELLS = (
    "import collections, hadoop_gpu as hg, beside\nbeside.SCALE, OFFSET = 10, 1",
    "Total = collections.namedtuple('Total', 'amount')\ndef helper(number):\n    return number * beside.SCALE + OFFSET",
    """def report(key, values):
    yield key, Total(sum(values) // DIVISOR).amount
@hg.mapper(input=hg.Lines(), key=int, value=int, reduce=report)
def job(line, out):
    out.emit(0, helper(hg.to_int(line) ** 3 % 7))""",
    "OFFSET, DIVISOR = 2, 1",
)


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    """Runs a cell in a Jupyter kernel, and returns its stdout and its stderr."""
    from jupyter_client.manager import start_new_kernel

    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))
    manager, client = start_new_kernel(cwd=str(tmp_path))

    def run(cell):
        shown = {"stdout": "", "stderr": ""}

        def note(message):
            if message["msg_type"] == "stream":
                shown[message["content"]["name"]] += message["content"]["text"]

        reply = client.execute_interactive(cell, output_hook=note, timeout=300)["content"]
        assert reply["status"] == "ok", reply["traceback"]
        return shown["stdout"], shown["stderr"]

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.mark.hadoop
@pytest.mark.slow
def test_a_notebooks_job_runs_under_hadoop_shows_progress_and_names_its_cell(notebook, write):
    write("SCALE = 1\n", "beside.py")
    write(f"1\n{10**10}\n2\n")
    for cell in CELLS:
        notebook(cell)
    notebook("import hadoop_gpu.runners.console\nhadoop_gpu.runners.console._PATIENCE = 0.5")
    printed, shown = notebook(
        "data = hg.Dataset('input.csv', on='streaming', device='cpu')\n"
        "result = data.run(job)\n"
        "print(result.values.tolist(), result.interpreted)"
    )
    assert printed == f"[b'{sum(each**3 % 7 * 10 + 2 for each in (1, 10**10, 2))}'] 1\n"
    assert re.fullmatch(r"(\r\[\d:\d\d\] [^\r\n]+)+\r +\r", shown)
    printed, _ = notebook(
        "DIVISOR = 0\ntry:\n    hg.Dataset('input.csv', on='pipes', device='cpu').run(job)\n"
        "except hg.Error as error:\n    print(report.__code__.co_filename, error)"
    )
    cell, message = printed.split(" ", 1)
    assert f'File "{cell}", line 2, in report\n    yield key, Total(sum(values) // DIVISOR)' in message


@pytest.mark.hadoop
@pytest.mark.slow
def test_a_script_with_no_guard_runs_once(write, tmp_path):
    source = """import hadoop_gpu as hg
with open(__file__ + ".runs", "a") as runs:
    runs.write("ran ")
def make(step):
    @hg.batch_mapper(input=hg.Lines(), key=int, value=int, combine="sum")
    def job(batch, out):
        out.emit(batch.ends - batch.starts, step)
    return job
print(hg.Dataset("input.csv", on="pipes", device="cpu").run(make(5)).values.tolist())
"""
    write("a\nb\ncc\n")
    done = python(write(source, "script.py"), cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("[10, 5]\n", "")
    assert (tmp_path / "script.py.runs").read_text() == "ran "


# `ship(a, b)` bundles jobs as a submitter does. Their reducers are then called in another process and folder.
START = """import hadoop_gpu as hg
def job_of(reduce):
    return hg.mapper(input=hg.Lines(), key=int, value=int, reduce=reduce)(lambda line, out: None)
def ship(*jobs):
    import zipfile
    from hadoop_gpu.runners.submit.shipping import ship_job
    with zipfile.ZipFile("job.zip", "w") as archive:
        print(*(ship_job(archive, f"stage/{number}", job) for number, job in enumerate(jobs)))
        archive.extractall("../task/hadoop-gpu-job")
"""
TASK = """import sys
from hadoop_gpu.task import shipped_jobs
for reference in sys.argv[1:]:
    print(shipped_jobs.load_shipped(reference).reduce(0, []))
"""


def python(*words, check=True, **options):
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, **options)
    assert (done.returncode == 0) == check, done.stderr
    return done


@pytest.fixture
def travel(tmp_path):
    def run(source, files=(), how="script", task=TASK, check=True):
        home = tmp_path / "home"
        for name, text in {"script.py": START + source, **dict(files)}.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text)
        words = {"script": ["script.py"], "-c": ["-c", START + source], "stdin": ["-"]}[how]
        references = python(*words, cwd=home, input=START + source).stdout.split()
        home.rename(tmp_path / "gone")
        done = python("-c", task, *references, cwd=tmp_path / "task", check=check)
        return done.stdout.splitlines() if check else done.stderr

    return run


DEFINITIONS = """import dataclasses, enum, functools, sys, threading, typing, xml.dom.minidom
from random import random
sys.path.append("elsewhere")
import far, package.inner
class Kind(enum.Enum):
    ONE = 1
class Point(typing.NamedTuple):
    x: int
    def twice(self): return 2 * self.x
class Base:
    def size(self): return LIMIT
@dataclasses.dataclass
class Config(Base):
    scale: int = 1
    @property
    def total(self): return super().size() + self.scale
@functools.cache
def factorial(n): return n * factorial(n - 1) if n else 1
def counter():
    count = 0
    def add():
        nonlocal count
        count += 1
    return add, lambda: count
add, read = counter()
LOCK, LIMIT, CONFIG, UNUSED = threading.Lock(), 1, Config(3), open(sys.executable, "rb")
def report(key, values, kind=Kind.ONE):
    class Local:
        point = Point(4)
    with LOCK:
        add()
    tag = xml.dom.minidom.parseString("<a/>").firstChild.tagName
    own = kind is Kind.ONE, Local.point.twice(), CONFIG.total, factorial(4), read(), tag, random() < 1
    return *own, far.NAME, package.inner.scaled()
job = job_of(report)
LIMIT, package.inner.SCALE, package.inner.hook = 20, 7, lambda: LIMIT
add()
ship(job)
"""


@pytest.mark.parametrize("how", ["script", "-c", "stdin"])
def test_helpers_closures_classes_and_modules_arrive(travel, how):
    files = {
        "elsewhere/far.py": "NAME = 'far'",
        "package/__init__.py": "",
        "package/inner.py": "SCALE = 1\ndef hook(): return 1\ndef scaled(): return SCALE * hook()",
    }
    assert travel(DEFINITIONS, files, how) == ["(True, 8, 23, 24, 2, 'a', True, 'far', 140)"]


def test_jobs_from_several_files_load_in_one_process(travel):
    module = """import random, hadoop_gpu as hg
from . import shared
DRAWS = random.Random(1)
def report(key, values): return __name__, DRAWS.random() < 1, shared.VALUE
@hg.mapper(input=hg.Lines(), key=int, value=int, reduce=report)
def job(line, out): pass
"""
    source = """import random, steps.first, steps.shared
print(end="" if __name__ == "__main__" else "imported\\n")
DRAWS = random.Random(1)
one, two = job_of(lambda *_: (DRAWS.random() < 1, chosen())), job_of(lambda *_: "two")
def chosen(): return "at import"
if __name__ == "__main__":
    import math
    def chosen(): return math.floor(2.5)
    steps.shared.VALUE = 2
    three = job_of(lambda *_: chosen() + 1)
    ship(one, two, three, steps.first.job)
"""
    files = {"steps/first.py": module, "steps/shared.py": "VALUE = 1"}
    assert travel(source, files) == ["imported", "(True, 2)", "two", "3", "('steps.first', True, 2)"]


def test_a_failure_names_the_users_own_files_and_lines(travel, tmp_path):
    source = "import beside\nship(job_of(lambda *_: beside.divide(0)))"
    task = "import sys, traceback\nsys.excepthook = traceback.print_exception\n" + TASK
    said = travel(source, {"beside.py": "def divide(by):\n    return 1 / by"}, task=task, check=False)
    assert f'"{tmp_path}/home/script.py", line 11, in <lambda>\n    ship(job_of(' in said
    assert f'"{tmp_path}/home/beside.py", line 2, in divide\n    return 1 / by' in said


def test_another_python_runs_an_imported_job_and_says_why_it_cannot_run_bytecode(travel):
    source = "job = job_of(lambda *_: 1)\nif __name__ == '__main__':\n    ship(job, job_of(None))"
    task = TASK.replace("for ", "shipped_jobs.python_version = lambda: '3.99'\nsys.stdout = sys.stderr\nfor ")
    said = travel(source, task=task, check=False)
    assert said.startswith("1\n")
    assert re.search(r"script.py:3\) travels as bytecode of Python 3\.\d+, but .* is Python 3\.99", said)


@pytest.mark.parametrize(
    ("value", "cause"),
    [("open(sys.executable, 'rb')", "cannot pickle"), ("[random.Random()]", "same numbers")],
)
def test_a_value_that_cannot_travel_is_named(tmp_path, value, cause):
    source = (
        f"import random, sys\nHELD = {value}\ndef helper(): return HELD\nship(job_of(lambda *_: helper()))"
    )
    last = python("-c", START + source, cwd=tmp_path, check=False).stderr.splitlines()[-1]
    assert "Error: <string>:12: helper uses `HELD`, which cannot be sent" in last and cause in last


def test_a_task_refuses_to_submit_a_job(travel):
    source = "job = job_of(None)\nif __name__ == '__main__':\n    ship(job)\nelse:\n    ship(job)"
    assert "submits a job of its own" in travel(source, check=False)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "verbose", "patience", "is_shown"),
    [
        (Terminal, None, 0, True),
        (Terminal, None, 60, False),
        (Terminal, False, 0, False),
        (io.StringIO, None, 0, False),
    ],
)
def test_only_a_long_run_that_somebody_watches_shows_progress(
    monkeypatch, stream, verbose, patience, is_shown
):
    monkeypatch.setattr(sys, "stderr", written := stream())
    monkeypatch.setattr(console, "_PATIENCE", patience)
    monkeypatch.setattr(console, "_TICK", 0.01)
    threads, shown = set(threading.enumerate()), Console(verbose)
    with pytest.raises(KeyboardInterrupt), shown.running(), shown.running():
        shown.progress("Read 1 MB")
        deadline = time.monotonic() + (30 if is_shown else 0.1)
        while "Read" not in written.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
        shown.warn("mind")
        raise KeyboardInterrupt
    assert set(threading.enumerate()) <= threads
    assert ("] Read 1 MB" in written.getvalue()) == is_shown
    assert list(map(as_displayed, written.getvalue().split("\n"))) == ["warning: mind", ""]


def as_displayed(line):
    shown = ""
    for part in line.split("\r"):
        shown = part + shown[len(part) :]
    return shown.rstrip()
