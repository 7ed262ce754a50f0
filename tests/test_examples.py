"""The example jobs, on the data that they are for."""

import random
import runpy
import shutil
import subprocess
import sysconfig
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pytest
from support import dataset
from typed_tables import run

from hadoop_gpu.task.job_files import load_job

EXAMPLES = Path(__file__).parents[1] / "examples"


def make_tpch(folder, scale, tables):
    program = shutil.which("tpchgen-cli") or Path(sysconfig.get_path("scripts")) / "tpchgen-cli"
    subprocess.run([program, "csv", "-s", scale, "--tables", tables, "--output-dir", folder], check=True)


def as_csv(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows), ""])


def answer(query):
    return duckdb.sql(query).to_arrow_table().to_pylist()


@pytest.mark.slow
def test_tpch_at_scale_1_gives_the_published_answers(device, tmp_path):
    make_tpch(tmp_path, "1", "lineitem")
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


def test_sessions_match_a_window_query(device, write):
    draw, start = random.Random(0), datetime(2026, 1, 1)
    # On a grid of ten minutes, many clicks share a time, and many pauses are exactly as long as the limit.
    clicks = [
        (
            f"u{int(draw.paretovariate(0.7))}",
            start + timedelta(minutes=10 * draw.randrange(500)),
            f"/{page % 9}",
        )
        for page in range(2000)
    ]
    path = write(as_csv("user,time,page", clicks))
    expected = answer(f"""
        WITH marked AS (
            SELECT *, row_number() OVER by_time AS place,
                coalesce(time - lag(time) OVER by_time > INTERVAL 20 MINUTES, true) AS is_first
            FROM '{path}' WINDOW by_time AS (PARTITION BY "user" ORDER BY time, page)),
        numbered AS (SELECT *, sum(is_first::INT) OVER (PARTITION BY "user" ORDER BY place) AS number FROM marked)
        SELECT "user", min(time) AS start, max(time) AS "end", count(*) AS clicks, arg_min(page, place) AS entry_page
        FROM numbered GROUP BY "user", number ORDER BY "user", start""")
    assert len({row["user"] for row in expected}) < len(expected) < len(clicks)
    assert run(load_job(str(EXAMPLES / "sessions.py")), path, device, {"minutes": 20}) == expected


def test_the_top_rows_match_a_window_query(device, write):
    draw = random.Random(0)
    products = [
        (f"c{int(draw.paretovariate(0.7))}", f"p{number}", draw.choice(["", *range(20)]))
        for number in range(1000)
    ]
    path = write(as_csv("category,product,sales", products))
    expected = answer(f"""
        SELECT category, row_number() OVER (PARTITION BY category ORDER BY sales DESC, product) AS rank, product, sales
        FROM '{path}' WHERE sales IS NOT NULL QUALIFY rank <= 4 ORDER BY category, rank""")
    assert {row["rank"] for row in expected} == {1, 2, 3, 4}
    assert run(load_job(str(EXAMPLES / "top_rows.py")), path, device, {"count": 4}) == expected


def test_tpch_query_3_matches_duckdb(device, tmp_path):
    make_tpch(tmp_path, "0.01", "customer,orders,lineitem")
    customers, orders, items = (tmp_path / f"{name}.csv" for name in ("customer", "orders", "lineitem"))
    expected = answer(f"""
        SELECT l_orderkey AS "order", o_orderdate AS day, o_shippriority AS priority,
            sum(l_extendedprice::DECIMAL(15,2) * (1 - l_discount::DECIMAL(15,2))) AS revenue
        FROM '{customers}', '{orders}', '{items}'
        WHERE c_mktsegment = 'BUILDING' AND c_custkey = o_custkey AND l_orderkey = o_orderkey
            AND o_orderdate < DATE '1995-03-15' AND l_shipdate > DATE '1995-03-15'
        GROUP BY ALL ORDER BY revenue DESC, day LIMIT 10""")
    best_orders = runpy.run_path(str(EXAMPLES / "tpch_q3.py"))["best_orders"]
    found = best_orders(*(dataset(path, device) for path in (customers, orders, items))).to_arrow()
    assert len(expected) == 10
    assert found.to_pylist() == expected


def test_pagerank_matches_powers_of_the_matrix(device, write):
    draw, count, rounds = random.Random(0), 40, 5
    # No link leads to the first five pages, and the last ten have no links of their own.
    links = [(number % 30, 5 + number % 35) for number in range(35)]
    links += [(draw.randrange(30), draw.randrange(5, count)) for _ in range(100)]
    moves = np.zeros((count, count))
    np.add.at(moves, tuple(np.transpose(links)), 1)
    moves[30:] = 1
    moves = 0.85 * moves / moves.sum(axis=1, keepdims=True) + 0.15 / count
    pagerank = runpy.run_path(str(EXAMPLES / "pagerank.py"))["pagerank"]
    with dataset(write(as_csv("source,target", links)), device) as data:
        found = pagerank(data, rounds, device).to_arrow().sort_by("page")
    assert found["page"].to_pylist() == list(range(count))
    np.testing.assert_allclose(
        found["rank"], np.ones(count) @ np.linalg.matrix_power(moves, rounds), rtol=1e-12
    )
