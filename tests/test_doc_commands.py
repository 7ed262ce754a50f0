"""The docs and `--help`. Links must lead somewhere, all commands must parse, and those that need no Hadoop must run."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import cli

import hadoop_gpu as hg
from hadoop_gpu.cli.common import read_settings
from hadoop_gpu.cli.parser import build_parser
from hadoop_gpu.settings import refuse_unknown

ROOT = Path(__file__).parents[1]
MY_JOB = """
import hadoop_gpu as hg

@hg.mapper(input=hg.Lines(), key=int, value=int, combine="sum")
def widths(line, out, width=1.0):
    out.emit(int(len(line) / width), 1)
"""


def commands_in(text):
    lines = re.findall(r"(?m)^ *hadoop-gpu (.*)", text.replace("\\\n", " "))
    return [shlex.split(line, comments=True) for line in lines]


HELPS = {
    name: parser.format_help()
    for name, parser in build_parser(None)._subparsers._group_actions[0].choices.items()
}
FILES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = {path.name: path.read_text() for path in FILES} | HELPS


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", FILES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_public_name_is_promised():
    assert [name for name in hg.__all__ if f"`{name}`" not in PAGES["compatibility.md"]] == []


def test_the_commands_of_the_readme_can_follow_each_other():
    outputs = [words[words.index("-o") + 1] for words in commands_in(PAGES["README.md"]) if "-o" in words]
    assert len(outputs) == len(set(outputs))


@pytest.mark.parametrize("name", HELPS)
def test_every_help_has_examples(name):
    assert f"hadoop-gpu {name}" in HELPS[name].partition("examples:")[2]


def test_every_command_parses():
    commands = [words for text in PAGES.values() for words in commands_in(text)]
    for words in commands:
        options = build_parser(None).parse_args(words)
        if words[0] != "cluster":
            refuse_unknown(read_settings(options))
    assert len(commands) > 35


@pytest.mark.slow
def test_every_command_that_needs_no_hadoop_runs(write, tmp_path):
    table = pd.DataFrame(np.random.default_rng(5).normal(size=(300, 2)), columns=["x", "y"])
    for name in ("points.csv", "export.csv", "data.csv", "sample.txt", "books/one"):
        write(table.to_csv(index=False), name)
    write(table.to_csv(index_label="id"), "new_customers.csv"), write(MY_JOB, "my_job.py")
    write(
        "day,carrier,origin,arr_delay,tailnum\n2026-01-01,UA,LGA,11,N1\n2026-02-01,B6,JFK,,N2\n",
        "flights.csv",
    )
    write(table.assign(population=range(300)).to_csv(index=False), "towns.csv")
    for name in ("means.py", "delays.py"):
        write(re.search(rf"`{name}`.*?```python\n(.*?)```", PAGES["jobs.md"], re.DOTALL)[1], name)
    table.reset_index(names="id").to_parquet(tmp_path / "customers.parquet")
    done = []
    # The tutorial has a test of its own, and `compare` needs a GPU unless it is told otherwise.
    for words in (
        words for name, text in PAGES.items() if name != "tutorial.md" for words in commands_in(text)
    ):
        is_local = words[0] in ("run", "kmeans", "label", "schema") or "--devices" in words
        if is_local and "--on" not in words and "://" not in "".join(words) and words not in done:
            if "-o" in words and (output := tmp_path / words[words.index("-o") + 1]).exists():
                output.rename(tmp_path / f"earlier-{len(done)}")
            cli(*words, cwd=tmp_path)
            done.append(words)
    assert len(done) >= 8
