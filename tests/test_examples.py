"""The example jobs, on the data that they are for."""

import subprocess
import sysconfig
from decimal import Decimal
from pathlib import Path

import pytest
from typed_tables import run

from hadoop_gpu.task.job_files import load_job

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.slow
def test_tpch_at_scale_1_gives_the_published_answers(device, tmp_path):
    program = Path(sysconfig.get_path("scripts")) / "tpchgen-cli"
    subprocess.run([program, "csv", "-s", "1", "--tables", "lineitem", "--output-dir", tmp_path], check=True)
    try:
        first, sixth = (
            run(load_job(str(EXAMPLES / f"tpch_{name}.py")), tmp_path, device) for name in ("q1", "q6")
        )
    finally:
        (tmp_path / "lineitem.csv").unlink()
    assert sixth == [{"revenue": Decimal("123141078.2283")}]
    assert [row["l_returnflag"] + row["l_linestatus"] for row in first] == ["AF", "NF", "NO", "RF"]
    found = [first[0][name] for name in ("sum_qty", "sum_charge", "count_order")]
    assert found == [37734107, Decimal("55909065222.827692"), 1478493]


def test_the_one_billion_row_challenge(device, write):
    path = write("Abéché;-9.9\nSt. John's;15.2\nAbéché;30.0\nWashington, D.C.;1.0\n")
    assert [
        list(map(str, row.values()))
        for row in run(load_job(str(EXAMPLES / "one_billion_rows.py")), path, device)
    ] == [
        ["Abéché", "-9.9", "10.05", "30.0"],
        ["St. John's", "15.2", "15.2", "15.2"],
        ["Washington, D.C.", "1.0", "1.0", "1.0"],
    ]
