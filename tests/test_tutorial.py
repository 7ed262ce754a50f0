"""The tutorial's code and commands work as they stand."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytest_plugins = ["cluster_fixtures"]
pytestmark = [pytest.mark.hadoop, pytest.mark.cluster, pytest.mark.slow]


def test_every_block(cluster, tmp_path):
    page, printed = (Path(__file__).parents[1] / "docs/tutorial.md").read_text(), None
    env = os.environ | cluster.env
    env["PATH"] = os.path.dirname(sys.executable) + os.pathsep + env["PATH"]
    blocks = re.findall(r"(.*?)```(\w+)\n(.*?)```", page, re.DOTALL)
    for before, language, text in blocks:
        if language == "python":
            (tmp_path / re.search(r"Save this as `(.+?)`", before)[1]).write_text(text)
        elif language == "sh":
            printed = subprocess.check_output(["bash", "-euo", "pipefail", "-c", text], cwd=tmp_path, env=env)
        else:
            assert printed.decode() == text
    assert [language for _, language, _ in blocks].count("sh") == 4
