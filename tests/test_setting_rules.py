"""A setting that would change the output is honoured, or refused by name."""

import gzip
import re
import subprocess
import zipfile
from pathlib import Path

import pytest
from commands import status_of
from hadoop_gpu.jobs.wordcount import wordcount
from submitting import LENGTHS
from support import COMMAND, cli, read_parts

import hadoop_gpu as hg
from hadoop_gpu.pseudo_cluster.distribution import java_home_for, pinned_home
from hadoop_gpu.pseudo_cluster.home_layout import LIBRARY_FOLDER, site_xml
from hadoop_gpu.storage.older_names import CURRENT_NAMES

HOSTS = ["local", *(pytest.param(on, marks=pytest.mark.hadoop) for on in ("streaming", "pipes"))]
COMPRESS = "mapreduce.output.fileoutputformat.compress"
SEPARATOR = "mapreduce.output.textoutputformat.separator"
PARTITIONER = "mapred.partitioner.class=org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner"
OF_ANY_RESULT = [
    "hadoop_gpu.header=true",
    "hadoop_gpu.columns=1",
    "hadoop_gpu.id.column=0",
    "hadoop_gpu.delimiter=;",
    "hadoop_gpu.decimal=,",
    "hadoop_gpu.title.rows=2",
    "hadoop_gpu.quotes=single-line",
    "mapreduce.job.output.key.comparator.class=org.apache.hadoop.mapred.lib.KeyFieldBasedComparator",
    "mapred.text.key.comparator.options=-k1,1nr",
    "stream.num.map.output.key.fields=2",
    "stream.map.output.field.separator=.",
    "stream.map.input=typedbytes",
    "mapred.input.format.class=org.apache.hadoop.mapred.KeyValueTextInputFormat",
    "mapreduce.input.pathFilter.class=Filter",
    "mapred.linerecordreader.maxlength=10",
    "mapreduce.map.skip.maxrecords=1",
    "mapred.max.map.failures.percent=50",
    "stream.non.zero.exit.is.failure=false",
    "mapred.reducer.class=org.apache.hadoop.mapred.lib.IdentityReducer",
    # Misspelt values and names.
    f"{COMPRESS}=yes",
    "mapreduce.input.fileinputformat.input.dir.recursive=ture",
    "mapred.reduce.tasks=three",
    "hadoop_gpu.on.bad.record=Skip",
    "hadoop-gpu.header=true",
    "header=true",
    "mapreduce.job.reducers=3",
]
OF_PARTS = [
    f"{SEPARATOR}=,",
    "mapred.textoutputformat.separator=,",
    "mapred.output.format.class=org.apache.hadoop.mapred.TextOutputFormat",
    PARTITIONER,
    "mapreduce.partition.keypartitioner.options=-k1,1",
    "mapreduce.output.basename=words",
]


@pytest.fixture
def refused(tmp_path, capsys):
    """Gives the message of a command that must fail, and leave no output."""

    def message_of(*words):
        assert status_of(*words, "-o", tmp_path / "refused") == 1, words
        assert not (tmp_path / "refused").exists()
        return capsys.readouterr().err

    return message_of


@pytest.mark.parametrize("on", HOSTS)
def test_refusals_name_the_setting(write, refused, on):
    path = write("a b\n")
    compression = [f"{COMPRESS}=true", "mapred.output.compress=true"] * (on == "local")
    for setting in OF_ANY_RESULT + OF_PARTS + compression:
        assert setting.partition("=")[0] in refused("run", "wordcount", path, "--on", on, "-D", setting)
    for name, value in (setting.split("=") for setting in OF_ANY_RESULT):
        with pytest.raises(hg.Error, match=re.escape(name)):
            hg.Dataset(path, on=on, settings={name: value}).run(wordcount)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (
            ["run", "sort", "--reducers", 2, "-Dmapred.reduce.tasks=3"],
            "'2' by --reducers, and as '3' by -D mapred.red",
        ),
        (["run", "sort", "-Dhadoop_gpu.device=python"], "hadoop_gpu.device is given twice"),
        (["run", "grep", "--param=pattern=a", "-Dhadoop_gpu.param.pattern=b"], "pattern is given twice"),
        (["run", "sort", "--columns", 0], "hadoop_gpu.columns"),
        (["kmeans", "-k", 1, "--columns", ""], "--columns needs a value"),
        (["kmeans", "-k", 1, "-Dhadoop_gpu.param.seed=3"], "hadoop_gpu.param.seed"),
        (["kmeans", "-k", 1, "--labels", f"-D{COMPRESS}=true"], COMPRESS),
        (["kmeans", "--init", "start.csv", "--restarts", 5], "--restarts"),
        (["label", "model", "-Dmapred.reduce.tasks=2"], "mapreduce.job.reduces"),
    ],
)
def test_flags_that_cannot_be_honoured(write, refused, words, message):
    assert message in refused(*words, write("1\n2\n"))


def test_a_device_given_twice_to_a_dataset(write):
    with pytest.raises(hg.Error, match="device is given twice"):
        hg.Dataset(write("a\n"), device="cpu", settings={"hadoop_gpu.device": "python"})


def test_a_hand_written_task_refuses_a_table_setting_for_lines():
    done = cli("map", "wordcount", "--device", "cpu", env={"hadoop_gpu_header": "true"}, check=False)
    assert "cannot honour the setting hadoop_gpu.header" in done.stderr


def test_older_names_and_harmless_values_are_honoured(write, tmp_path):
    write("a b c d e f\n", "in/deeper")
    flags = ["mapred.reduce.tasks=3", "mapred.input.dir.recursive=true", "mapreduce.job.reduces=3"]
    flags += [f"{COMPRESS}=False", f"{SEPARATOR}=\t", "hadoop_gpu.header=false", "mapreduce.job.name=words"]
    assert (
        status_of("run", "wordcount", tmp_path, "-o", tmp_path / "out", *(f"-D{flag}" for flag in flags)) == 0
    )
    assert list(read_parts(tmp_path / "out").values()) == [b"b\t1\ne\t1\n", b"c\t1\nf\t1\n", b"a\t1\nd\t1\n"]


def test_a_setting_may_be_bytes(write):
    data = hg.Dataset(write("a|b"), device="cpu", settings={"textinputformat.record.delimiter": b"|"})
    assert data.run(wordcount).keys.tolist() == [b"a", b"b"]


def test_labels_for_several_k_are_not_read_with_the_inputs_settings(write, tmp_path):
    flags = ["-k", "1,2", "--labels", "--id-column", "id", "-Dhadoop_gpu.header=true", "-o", tmp_path / "out"]
    assert status_of("kmeans", write("id,x\na,1\nb,9\n"), *flags) == 0
    assert read_parts(tmp_path / "out/k=1/labels") == {"part-00000": b"a\t0\nb\t0\n"}


@pytest.mark.hadoop
@pytest.mark.slow
def test_hadoop_honours_its_settings_for_totals_and_a_site_drops_no_lines(write, tmp_path, monkeypatch):
    write(site_xml({"mapred.linerecordreader.maxlength": "5"}), "conf/mapred-site.xml")
    write(site_xml({}), "conf/core-site.xml")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path / "conf"))
    flags = [
        f"{COMPRESS}=true",
        f"{COMPRESS}.codec=org.apache.hadoop.io.compress.GzipCodec",
        f"{SEPARATOR}=,",
    ]
    flags += [PARTITIONER, "mapreduce.partition.keypartitioner.options=-k1.1,1.1", "mapred.reduce.tasks=2"]
    source = write("".join("x" * length + "\n" for length in (10, 11, 20, 21)))
    words = ["run", LENGTHS, source, "-o", tmp_path / "out", "--on", "streaming", "--route", "lines"]
    assert status_of(*words, *(f"-D{flag}" for flag in flags)) == 0
    assert {name: gzip.decompress(part) for name, part in read_parts(tmp_path / "out").items()} == {
        "part-00000.gz": b"20,1\n21,1\n",
        "part-00001.gz": b"10,1\n11,1\n",
    }


@pytest.mark.hadoop
@pytest.mark.slow
def test_the_names_are_hadoops_own(write):
    jars = Path(pinned_home("3.5.0"), LIBRARY_FOLDER)
    program = Path(__file__).with_name("DeprecatedNames.java")
    command = [f"{java_home_for('3.5.0')}/bin/java", "-XX:TieredStopAtLevel=1", "-cp", f"{jars}/*", program]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert dict(map(str.split, printed.splitlines())) == CURRENT_NAMES
    # None of Hadoop's settings is taken for a misspelt one.
    defaults = zipfile.Path(next(jars.glob("hadoop-mapreduce-client-core-*.jar")), "mapred-default.xml")
    names = {*re.findall(r"<name>(.*?)</name>", defaults.read_text()), *CURRENT_NAMES.values()}
    assert len(names) > 300
    hg.Dataset(write("a\n"), settings=dict.fromkeys(names, "")).close()


SCRIPTS = {
    "plain": "import sys\nfor line in sys.stdin:\n    print(line)\n",
    "Python 2": "import sys\nfor line in sys.stdin:\n    print '%s\\t1' % line\n",
    "guarded": "import fileinput\nif __name__ == '__main__':\n    print(list(fileinput.input()))\n",
    "with a helper": "import sys\nimport hadoop_gpu as hg\nprint(hg.field(sys.stdin.buffer.read(), 0, b','))\n",
    "shell": "#!/bin/sh\nawk '{print $1}'\n",
}


@pytest.mark.parametrize("kind", SCRIPTS)
def test_a_streaming_script_is_refused_without_waiting_for_input(write, tmp_path, kind):
    words = ["run", write(SCRIPTS[kind], "mapper.py"), write("a\n"), "-o", tmp_path / "out"]
    with subprocess.Popen(
        [*COMMAND, *words], stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        assert run.wait(120) == 1
        assert re.search("mapper.py is a Streaming script.* no @hg.mapper job", run.stderr.read())
