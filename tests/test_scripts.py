"""Streaming scripts without Hadoop: what is compiled, the key-field settings, failures, and `hadoop-gpu map`."""

import functools
import os
import random
import re
import subprocess
import sys
import tarfile
import threading
import time
import zipfile
from decimal import Decimal

import pytest
from commands import status_of
from streaming_scripts import CASES, SUM, WORD_COUNT, stream_words, write_inputs
from support import cli, kernels_of, read_parts

from hadoop_gpu.cli.parser import run_command
from hadoop_gpu.cli.tasks import _is_script
from hadoop_gpu.devices import cuda
from hadoop_gpu.scripts import programs
from hadoop_gpu.scripts.description import Script, Span, key_fields
from hadoop_gpu.scripts.names import NotCompiled
from hadoop_gpu.scripts.translation import translate
from hadoop_gpu.task.script_jobs import compiled_job

LOOP = "import sys\nfor line in sys.stdin:\n    "
ROWS = "import sys\ndef rows(f, more):\n    for l in f:\n        yield l, more\n"
DOUBTFUL = [
    ("import os, sys\nN = os.environ['N']\n" + LOOP + "print(N)", 2, "environment"),
    ("from os import getenv as g\n" + LOOP + "print(g('N'))", 4, "environment"),
    ("import time\n" + LOOP + "print(time.time())", 4, "clock"),
    ("from datetime import date\nDAY = date.today()\n" + LOOP + "print(DAY)", 2, "clock"),
    ("import datetime\nF = [datetime.datetime][0].now\n" + LOOP + "print(F())", 2, "clock"),
    ("import uuid\n" + LOOP + "print(uuid.uuid4())", 4, "random"),
    (LOOP + "print(hash(line) % 4)", 3, "random"),
    (LOOP + "print(eval(line))", 3, "`eval`"),
    ("import numpy\n" + LOOP + "print(line)", 1, "imports numpy"),
    ("from decimal import Decimal\n" + LOOP + "print(Decimal(line) / 3)", 4, "decimal"),
    ("from math import *\n" + LOOP + "print(line)", 1, "import *"),
    ("n = 0\n" + LOOP + "n += 1\n    print(n)", 4, "`n` may carry"),
    (LOOP + "if line[0] == '#':\n        title = line\n    print(title)", 5, "`title` may carry"),
    (LOOP + "try:\n        n = int(line)\n    except ValueError:\n        pass\n    print(n)", 7, "`n` may carry"),
    (LOOP + "for word in line.split():\n        pass\n    print(word)", 5, "`word` may carry"),
    (LOOP + "if line > 'b' or (m := line[1:]):\n        print(m)", 4, "`m` may carry"),
    ("seen = set()\n" + LOOP + "if line not in seen:\n        print(line)\n    seen.add(line)", 6, "`seen`"),
    ("T = {}\n" + LOOP + "t = T\n    t[line] = 1\n    print(len(T))", 5, "`t` may carry"),
    ("T = []\n" + LOOP + "t = T\n    t += [line]\n    print(len(T))", 5, "`t` may carry"),
    ("T = []\nadd = T.append\n" + LOOP + "add(line)\n    print(len(T))", 2, "`T` may carry"),
    ("def f(x, old=[]):\n    old.append(x)\n    return len(old)\n" + LOOP + "print(f(line))", 2, "`old`"),
    ("n = 0\ndef f():\n    global n\n    n += 1\n" + LOOP + "f()\n    print(n)", 3, "change `n`"),
    ("def f():\n    return word\n" + LOOP + "word = line[:2]\n    print(f())", 2, "variable `word`"),
    ("w = 1\ndef f(x):\n    return [w for w in x], w\n" + LOOP + "w = line\n    print(f(w))", 3, "variable `w`"),
    (ROWS + "for row in rows(sys.stdin, iter(range(9))):\n    print(row)", 5, "may carry something"),
    (ROWS + "for row in rows(sys.stdin, more=[]):\n    print(row)", 5, "may carry something"),
    ("def g():\n    try:\n        yield\n    finally:\n        print()\nnext(h := g())\n" + LOOP + "pass", 2, "`try`"),
    (LOOP + "print(1, sep=line.split()[0])", 3, "`print`"),
    ("import sys\nsys.argv = sys.argv[1:]\n" + LOOP + "print(line)", 2, "changes `sys.argv`"),
    ("try:\n    open(file='/x')\nexcept Exception:\n    pass\n" + LOOP + "print(line)", 2, "opens /x"),
    (LOOP + "if line == 'END':\n        break\n    print(line)", 4, "stop before"),
    (LOOP + "if line == 'END':\n        sys.exit()\n    print(line)", 4, "stop before"),
    (LOOP + "print(line, next(sys.stdin))", 3, "standard input"),
    (LOOP + "print(line)\nprint('done')", 4, "more after"),
    (LOOP + "print(line)\nelse:\n    print('done')", 5, "more after"),
    ("try:\n    print('head')\nexcept Exception:\n    pass\n" + LOOP + "print(line)", 2, "prints before"),
    ("import sys\ntry:\n    for line in sys.stdin:\n        print(int(line))\nexcept OSError:\n    pass", 3, "plain"),
    ("F = open('side', 'w')\n" + LOOP + "print(line)", 1, "opens side"),
    ("F = open('/etc/hostname').read()\n" + LOOP + "print(F)", 1, "opens /etc/hostname"),
    ("F = open('missing').read()\n" + LOOP + "print(F)", 1, "FileNotFoundError"),
    ("import sys\nsys.stdout = sys.stderr\n" + LOOP + "print(line)", 2, "changes `sys.stdout`"),
    (LOOP + "print >> sys.stderr, line", 3, "`print`"),
    (LOOP + "print line", 3, "not valid Python 3"),
    (
        "import sys\ndef rows(f):\n    for l in f:\n        if l > 'b':\n            k = l\n        yield k\n"
        "for row in rows(sys.stdin):\n    print(row)",
        6,
        "`k` may carry",
    ),
]  # fmt: skip


@pytest.mark.parametrize(("source", "line", "reason"), DOUBTFUL)
def test_a_script_in_doubt_is_not_compiled(source, line, reason, write, tmp_path):
    with pytest.raises(NotCompiled, match=re.escape(reason)) as refusal:
        translate(["m.py"], str(tmp_path), write(source, "m.py"))
    assert refusal.value.line == line
    assert os.listdir(tmp_path) == ["m.py"]


@pytest.mark.parametrize(
    "source",
    [
        "import os, time\n" + LOOP + "id, _, rest = line.partition(' ')\n    print(id, rest, sep=None, end='')",
        LOOP + "if len(line) > 3 and (m := line[1:]):\n        print(m, [w for w in m.split()], flush=True)",
        LOOP + "try:\n        n = int(line)\n    except ValueError:\n        n = None\n    print(f'{n!r:>5}|', True)",
        LOOP + "own = []\n    own += line.split()\n    s = line[0]\n    own.reverse()\n    print('x', *own, sep=s)",
        "def f(x):\n    return [w for w in x.split()]\n" + LOOP + "for w in f(line):\n        print(w)",
        ROWS + "for row, n in rows(map(lambda row: row[1:], sys.stdin), more=-1):\n    print(row, n)",
        "import sys\nsay = sys.stdout.write\ndef two(x):\n    one(x)\n    one(x)\ndef one(x, /):\n    say(x)\n"
        "def main(source=sys.stdin):\n    for line in map(str.upper, source):\n        two(line)\n    return 0\nmain()",
    ],
)  # fmt: skip
def test_a_translation_emits_what_the_script_prints(source, write, tmp_path):
    class Out(list):
        def emit(self, text):
            self.append("".join(text))

    text, out = b"12\nab cd\n\n", Out()
    function = translate(["m.py"], str(tmp_path), path := write(source, "m.py")).function
    for line in text.splitlines(keepends=True):
        function(line, out)
    assert "".join(out).encode() == subprocess.check_output([sys.executable, path], input=text)


def stream(tmp_path, source, *words, device="cpu"):
    output = tmp_path / f"out-{len(os.listdir(tmp_path))}"
    with pytest.raises(SystemExit) as ending:
        run_command(["stream", source, "-o", str(output), "--device", device, *map(str, words)], None)
    assert ending.value.code == 0
    return read_parts(output)


def test_key_options_are_read_as_hadoop_reads_them():
    fields = key_fields({"mapreduce.partition.keycomparator.options": "-r -k 2.3,2.5n -k1"})
    assert fields.sorting == (Span(2, 3, 2, 5, is_numeric=True), Span(is_reversed=True))


def test_keys_sort_by_their_fields(any_device, write, tmp_path):
    draw = random.Random(4)
    numbers = [
        "0",
        "-0.0",
        "007",
        "7.0",
        ".5",
        "0.50001",
        "-.5",
        "-12",
        "-11.9",
        "9" * 254,
        "1" * 255,
        "1" * 300,
        "x",
    ]
    texts = ["a", "a\0", "a\1", "a\tb", "ab", "é", "b"]
    rows = [(draw.choice(texts), draw.choice(numbers), draw.choice(texts)) for _ in range(150)]

    def compare(one, other):
        first, second = ((row[0].encode(), Decimal(row[1].replace("x", "0"))) for row in (one, other))
        whole = [[":".join(row[:2]).encode(), row[2].encode()] for row in (one, other)]
        first, second = (second[0], first[1], whole[0]), (first[0], second[1], whole[1])
        return (first > second) - (first < second)

    settings = ["stream.map.output.field.separator=:", "stream.num.map.output.key.fields=2"]
    settings += ["map.output.key.field.separator=:", "mapreduce.partition.keycomparator.options=-k1,1r -k2n"]
    source = write("".join(":".join(row) + "\n" for row in rows))
    parts = stream(
        tmp_path, source, "--mapper", "cat", *(f"-D{each}" for each in settings), device=any_device
    )
    wanted = sorted(rows, key=functools.cmp_to_key(compare))
    assert parts == {"part-00000": "".join("{}:{}\t{}\n".format(*row) for row in wanted).encode()}


@pytest.mark.parametrize(
    ("how", "wanted"),
    [
        ("sum", "big\t18446744073709551614\nhalves\t2.0\nmixed\t0.5\nwhole\t3\n"),
        ("max", "big\t9223372036854775807\nhalves\t1.5\nmixed\t2.5\nwhole\t2\n"),
    ],
)
def test_a_total_of_integers_is_an_integer(how, wanted, table_device, write, tmp_path):
    lines = (
        f"big\t{2**63 - 1}\n" * 2
        + "whole\t1\nwhole\t +2 \nhalves\t.5\nhalves\t15e-1\nmixed\t-2\nmixed\t2.5\n"
    )
    parts = stream(tmp_path, write(lines), "--mapper", "cat", "--combine", how, device=table_device)
    assert parts == {"part-00000": wanted.encode()}


def test_small_batches_spills_and_repeats_change_nothing(table_device, write, tmp_path):
    words = ["hot"] * 300_000 + [f"w{number % 20_000}" for number in range(50_000)]
    random.Random(1).shuffle(words)
    source = write("".join(" ".join(words[at : at + 10]) + "\n" for at in range(0, len(words), 10)))
    flags = ["--mapper", write(WORD_COUNT, "m.py"), "--reducer", write(SUM, "r.py"), "--reducers", 3]
    flags += ["-Dhadoop_gpu.memory.bytes=2m", "-Dhadoop_gpu.batch.bytes=200k"]
    lines = b"".join(stream(tmp_path, source, *flags, device=table_device).values()).decode().splitlines()
    assert sorted(lines) == sorted(["hot\t300000", *(f"w{n}\t{2 + (n < 10_000)}" for n in range(20_000))])


def test_a_program_gets_one_block_at_a_time(write, tmp_path, monkeypatch):
    monkeypatch.setattr("hadoop_gpu.storage.local.integer_setting", lambda *_: 100)
    report = write("#!/bin/sh\necho $mapreduce_map_input_start $mapreduce_map_input_length `wc -l`\n", "m.sh")
    parts = stream(tmp_path, write("123456789\n" * 30 + "1234"), "--mapper", report, "--reducer", "NONE")
    assert parts == {"part-00000": b"0 100 11\t\n100 100 10\t\n200 104 10\t\n"}


def test_files_archives_and_variables_reach_the_scripts(write, tmp_path):
    with tarfile.open(tmp_path / "side.tgz", "w:gz") as archive:
        archive.add(write("packed", "inner.txt"), "inner.txt")
    mapper = write(
        "import os, helper\nprint(helper.WORD, open('side/inner.txt').read(), os.environ['A'])", "m.py"
    )
    flags = ["--files", write("WORD = 'helped'", "lib/other.py") + "#helper.py", "--cmdenv", "A=b c"]
    parts = stream(
        tmp_path, write("x\n"), "--mapper", mapper, *flags, "--archives", f"{tmp_path}/side.tgz#side"
    )
    assert parts == {"part-00000": b"helped packed b c\t\n"}


def test_each_process_has_its_own_folder_and_number(write, tmp_path):
    mapper = write("cat >> scratch; echo $mapred_task_partition $mapred_reduce_tasks `cat scratch`", "m.sh")
    write("a\n", "in/1"), write("b\n", "in/2")
    parts = stream(tmp_path, str(tmp_path / "in"), "--mapper", mapper)
    assert parts == {"part-00000": b"0 1 a\t\n1 1 b\t\n"}


@pytest.mark.parametrize(
    ("command", "wanted"),
    [
        (r"sed s/\t/#/", "a#m.py\t"),
        ("grep -v lib/m.py", "a\tm.py"),
        ("python3 -W ignore lib/m.py lib/m.py", "lib/m.py utf-8\t"),
        ("tools.zip/bin/say", "packed\t"),
    ],
)
def test_a_commands_words_stay_as_they_are(command, wanted, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    write("import sys\nprint(sys.argv[1], sys.stdin.encoding)", "lib/m.py")
    with zipfile.ZipFile("tools.zip", "w") as archive:
        archive.writestr("bin/say", "#!/bin/sh\nexec tools.zip/bin/inner")
        archive.writestr("bin/inner", "#!/bin/sh\necho packed")
    flags = "--archives", "tools.zip", "-Dmapreduce.output.textoutputformat.separator="
    parts = stream(tmp_path, write("a\tm.py\n"), "--mapper", command, *flags)
    assert parts == {"part-00000": f"{wanted}\n".encode()}


def test_a_broken_pipe_in_reading_the_input_is_a_failure(tmp_path):
    def texts():
        yield b"a\n"
        raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        list(programs.output_of(Script(("cat",), folder=str(tmp_path)), ("cat",), texts(), {}, "input"))


def test_an_interruption_ends_what_a_program_has_left_running(tmp_path):
    words = "sh", "-c", "(sleep 0.2; touch left; sleep 60) &"
    script = Script(words, folder=str(tmp_path), is_verbatim=True)
    reading = threading.Thread(target=list, args=[programs.output_of(script, words, [], {}, "input")])
    reading.start()
    while not (tmp_path / "left").exists():
        time.sleep(0.05)
    programs.end_all()
    reading.join(20)
    assert not reading.is_alive()


def test_the_mappers_of_two_tasks_have_different_numbers():
    numbers = []
    for task in "01":
        programs.begin_job()
        settings = {"mapreduce.task.partition": task, "mapreduce.job.maps": "2"}
        numbers += [programs.next_mapper(settings) for _ in range(2)]
    assert numbers == [0, 2, 1, 3]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--mapper", "no-such-program"], "cannot run no-such-program"),
        (["--mapper", "sh -c 'echo oops >&2; exit 3'"], "status 3 on .*input.csv, after it wrote:\n    oops"),
        (["--mapper", "cat", "--reducer", "sh -c 'kill -9 $$'", "--reducers", "2"], "killed by signal 9 on part"),
        (["--mapper", "cat", "--combine", "sum"], r"printed 'b\\tmany', but --combine sum needs"),
        (["--mapper", "cat", "--reducer", "cat", "--reducers", "0"], "no shuffle"),
        (["--mapper", "cat", "--files", "missing.txt"], "'missing.txt' does not exist"),
        (["--mapper", "cat", "--partitioner", "com.example.Mine"], "can only act as"),
        (["--mapper", "cat", "-Dmapreduce.partition.keycomparator.options=-k2,2g"], "must be options such as"),
        (["--mapper", "cat", "-Dmapreduce.job.output.group.comparator.class=Mine"], "cannot honour"),
    ],
)  # fmt: skip
def test_a_failure_is_named_and_leaves_no_output(words, message, write, tmp_path, capsys):
    assert status_of("stream", write("a\t1\nb\tmany\n"), "-o", tmp_path / "out", *words) == 1
    assert re.search(message, capsys.readouterr().err)
    assert not (tmp_path / "out").exists()


def test_a_job_file_is_refused_as_a_script(write, tmp_path, capsys):
    job = write("import hadoop_gpu as hg\n", "job.py")
    assert status_of("stream", write("a\n"), "-o", tmp_path / "out", "--mapper", job) == 1
    assert "use `hadoop-gpu run job.py" in capsys.readouterr().err


def test_a_compiled_script_that_raises_names_its_line(write, tmp_path, capsys):
    mapper = write(LOOP + "print(line.split()[1])", "m.py")
    assert status_of("stream", write("a b\nc\n"), "-o", tmp_path / "out", "--mapper", mapper) == 1
    assert f"at byte 4: {mapper}:3 raised IndexError" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (WORD_COUNT, "Compiled m.py"),
        (LOOP + "n = 1\nprint(n, sys.argv[1:])", "Running m.py as it is: m.py:4: "),
    ],
)
def test_a_script_as_a_task_prints_what_it_would_alone(source, said, write):
    text, path = "a b\r\nnaïve\rc\n".encode() + b"\xff\n", write(source, "m.py")
    done = cli("map", "--device", "cpu", path, "--own", "-h", stdin=text)
    alone = [sys.executable, "-X", "utf8", path, "--own", "-h"]
    assert done.stdout == subprocess.check_output(alone, input=text)
    assert done.stderr.startswith(said)


def test_a_task_keeps_its_commands_encoding(write, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "latin-1")
    assert cli("map", write(LOOP + "print(len(line))", "m.py"), stdin="é\n".encode()).stdout == b"3\n"


def test_a_job_file_is_no_script_however_it_imports_the_toolkit(write):
    assert not _is_script(write("import sys, hadoop_gpu as hg\nif __name__ == '__main__':\n    hg.main(job)"))
    assert _is_script(write("# Soon: import hadoop_gpu\n" + WORD_COUNT))


def test_an_executable_with_no_first_line_is_for_the_shell(write, tmp_path):
    os.chmod(write("cat", "m.sh"), 0o700)
    assert programs.command_of(("m.sh",), str(tmp_path)) == ["sh", "m.sh"]


def test_any_program_can_be_a_task():
    done = cli("map", "tr", "a-z", "A-Z", stdin=b"a\tb\n")
    assert done.stdout == b"A\tB\n" and done.stderr.startswith("Running tr a-z A-Z as it is")


@pytest.mark.slow
def test_the_kernels_of_scripts_compile_for_a_gpu(write, tmp_path):
    write(
        LOOP + "print(line.strip(), 1, sep='\\t')\n    sys.stderr.write('reporter:counter:a,b,1\\n')", "m.py"
    )
    scripts = [
        Script(("m.py",), combine=how, folder=str(tmp_path), has_fractions=bool(how)) for how in ("", "sum")
    ]
    scripts.append(scripts[1]._replace(has_fractions=False))
    found = (kernel for script in scripts for kernel in kernels_of(compiled_job(script, True), "gpu"))
    kernels = {kernel.__name__: kernel for kernel in found}.values()
    own = [
        kernel for kernel in kernels if "scripts" in kernel.__module__ or "map_kernel" in kernel.__module__
    ]
    assert len(own) == 10
    for kernel in own:
        assert b".entry" in cuda.entries(kernel, [])[0][1].image


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_a_gpu_gives_what_the_interpreter_does(name, tmp_path):
    """The comparison with Hadoop needs Java, which a machine with a GPU may lack."""
    write_inputs(tmp_path)
    for device in ("gpu", "python"):
        with pytest.raises(SystemExit, match=r"^0$"):
            run_command([*stream_words(tmp_path, name, tmp_path / device), "--device", device], None)
    assert read_parts(tmp_path / "gpu") == read_parts(tmp_path / "python")
