"""Jobs on typed tables as whole local commands, beside DuckDB on all cores with the columns' types given."""

import os
import statistics
from pathlib import Path

from benchmarks.beside_duckdb import AS_WRITTEN, JOBS, Case, chain, compare_files, csv_source, job
from benchmarks.generated import generate, make_tpch, repeated
from benchmarks.measuring import Bench, conclude

_EXAMPLES = Path(__file__).parents[1] / "examples"
_UNITS = 10
_LINE_ITEMS = (
    "l_orderkey: BIGINT, l_partkey: BIGINT, l_suppkey: BIGINT, l_linenumber: INT, l_quantity: 'DECIMAL(15,2)', "
    "l_extendedprice: 'DECIMAL(15,2)', l_discount: 'DECIMAL(15,2)', l_tax: 'DECIMAL(15,2)', l_returnflag: VARCHAR, "
    "l_linestatus: VARCHAR, l_shipdate: DATE, l_commitdate: DATE, l_receiptdate: DATE, l_shipinstruct: VARCHAR, "
    "l_shipmode: VARCHAR, l_comment: VARCHAR"
)
_TPCH_COLUMNS = {
    "customer": "c_custkey: BIGINT, c_name: VARCHAR, c_address: VARCHAR, c_nationkey: INT, c_phone: VARCHAR, "
    "c_acctbal: 'DECIMAL(15,2)', c_mktsegment: VARCHAR, c_comment: VARCHAR",
    "orders": "o_orderkey: BIGINT, o_custkey: BIGINT, o_orderstatus: VARCHAR, o_totalprice: 'DECIMAL(15,2)', "
    "o_orderdate: DATE, o_orderpriority: VARCHAR, o_clerk: VARCHAR, o_shippriority: INT, o_comment: VARCHAR",
    "lineitem": _LINE_ITEMS,
}
_TPCH = {
    "q1": """SELECT l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice),
        sum(l_extendedprice * (1 - l_discount)),
        sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)), avg(l_quantity), avg(l_extendedprice),
        avg(l_discount), count(*)
        FROM {} WHERE l_shipdate <= DATE '1998-09-02' GROUP BY ALL""",
    "q6": """SELECT sum(l_extendedprice * l_discount) FROM {} WHERE l_shipdate >= DATE '1994-01-01'
        AND l_shipdate < DATE '1995-01-01' AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24""",
}
_TPCH_Q3 = """SELECT l_orderkey, o_orderdate, o_shippriority, sum(l_extendedprice * (1 - l_discount)) revenue
    FROM {2} JOIN ({1} JOIN {0} ON o_custkey = c_custkey) ON l_orderkey = o_orderkey
    WHERE c_mktsegment = 'BUILDING' AND o_orderdate < DATE '1995-03-15' AND l_shipdate > DATE '1995-03-15'
    GROUP BY ALL ORDER BY revenue DESC, o_orderdate LIMIT 10"""
# How many of each result's columns tell its rows apart.
_TPCH_KEYS = {"q1": 2, "q6": 0, "q3": 3}
TPCH_CASES = tuple(_TPCH_KEYS)
_STATIONS = """SELECT 'Station ' || (hash(i) % 413), ((hash(i * 3) % 1999)::INT / 10 - 99.9)::DECIMAL(3,1)
    FROM range({first}, {stop}) t(i)"""
_GROUPS = """SELECT printf('id%03d', 1 + (hash(i) % 100)::INT) id1,
    printf('id%03d', 1 + (hash(i * 3 + 1) % 100)::INT) id2,
    printf('id%010d', 1 + (hash(i * 5 + 2) % ({rows} // 100)::UINT64)::INT) id3,
    1 + (hash(i * 7 + 3) % 100)::INT id4, 1 + (hash(i * 11 + 4) % 100)::INT id5,
    1 + (hash(i * 13 + 5) % ({rows} // 100)::UINT64)::INT id6,
    1 + (hash(i * 17 + 6) % 5)::INT v1, 1 + (hash(i * 19 + 7) % 15)::INT v2,
    (hash(i * 23 + 8) % 100000000)::INT / 1e6 v3 FROM range({first}, {stop}) t(i)"""
_GROUP_COLUMNS = (
    "id1: VARCHAR, id2: VARCHAR, id3: VARCHAR, id4: INT, id5: INT, id6: INT, v1: INT, v2: INT, v3: DOUBLE"
)
# Each question's keys and results. Question 7 leaves out its last subtraction, on both sides.
_QUESTIONS = {
    "q1": ("id1", "sum(v1)"),
    "q2": ("id1, id2", "sum(v1)"),
    "q3": ("id3", "sum(v1), avg(v3)"),
    "q4": ("id4", "avg(v1), avg(v2), avg(v3)"),
    "q5": ("id6", "sum(v1), sum(v2), sum(v3)"),
    "q6": ("id4, id5", "median(v3), stddev(v3)"),
    "q7": ("id3", "max(v1), min(v2)"),
    "q10": ("id1, id2, id3, id4, id5, id6", "sum(v3), count(*)"),
}
GROUP_BY_CASES = tuple(_QUESTIONS)
_EVENTS = """SELECT TIMESTAMP '2026-01-01' + to_seconds(i % 31536000) AS time,
    ['view', 'click', 'buy'][1 + (hash(i) % 3)::INT] kind,
    {{id: hash(i * 3) % 10000000, country: 'C' || (hash(i * 5) % 200)}} AS user,
    'https://site' || (hash(i * 7) % 100000) || '.example/page' url, (hash(i * 11) % 100000)::INT / 100 revenue
    FROM range({first}, {stop}) t(i)"""

# A user has 40 clicks on average, in no order, over one day. So a little under half of them start a session.
_CLICKS = """SELECT (hash(i) % ({rows} // 40)::UINT64)::INT AS "user",
    make_timestamp((1767225600 + (hash(i * 3 + 1) % 86400)::BIGINT) * 1000000) AS time,
    '/page/' || (hash(i * 5 + 2) % 1000)::INT AS page FROM range({first}, {stop}) t(i)"""
_SESSIONS = """SELECT "user", count(*) FILTER (last IS NULL OR time - last > INTERVAL 30 MINUTES)
    FROM (SELECT "user", time, lag(time) OVER (PARTITION BY "user" ORDER BY time) AS last FROM {}) GROUP BY 1"""


def tpch(bench: Bench) -> None:
    """TPC-H queries 1, 6 and 3 from CSV at scale 20."""
    for name in filter(bench.wants, _TPCH):
        items, source = _tpch_table(bench, "lineitem")
        case = Case(f"TPC-H {name}", job(_EXAMPLES / f"tpch_{name}.py"), [items], _TPCH[name].format(source))
        compare_files(bench, case, _TPCH_KEYS[name]).conclude(bench, _target(bench, "5x"))
    if bench.wants("q3"):
        files, sources = zip(*(_tpch_table(bench, name) for name in _TPCH_COLUMNS), strict=True)
        case = Case("TPC-H q3", chain("tpch-q3"), files, _TPCH_Q3.format(*sources), AS_WRITTEN)
        compare_files(bench, case, _TPCH_KEYS["q3"]).conclude(bench, _target(bench, "4x"))


def tpch_parquet(bench: Bench) -> None:
    """TPC-H queries 1, 6 and 3 from Snappy Parquet at scale 50."""
    for name, target in (("q1", "2.5x"), ("q6", "1.5x"), ("q3", "2x")):
        if bench.wants(name):
            tables = _TPCH_COLUMNS if name == "q3" else ["lineitem"]
            files = [_tpch_file(bench, table, "parquet", 50) for table in tables]
            sources = [f"read_parquet('{path}')" for path in files]
            command = chain("tpch-q3") if name == "q3" else job(_EXAMPLES / f"tpch_{name}.py")
            case = Case(
                f"TPC-H {name} from Parquet", command, files, _TPCH.get(name, _TPCH_Q3).format(*sources)
            )
            compare_files(bench, case, _TPCH_KEYS[name]).conclude(bench, target * (bench.device == "gpu"))


def billion_rows(bench: Bench) -> None:
    """One billion `station;temperature` rows, as ten links to one file."""
    files = repeated(generate(bench, "measurements", _STATIONS, 100_000_000, "HEADER false, SEP ';'"), _UNITS)
    source = csv_source(files, "s: VARCHAR, t: 'DECIMAL(3,1)'", "header=false, sep=';', quote=''")
    query = f"SELECT s, min(t), avg(t), max(t) FROM {source} GROUP BY 1"
    case = Case("One billion rows", job(_EXAMPLES / "one_billion_rows.py"), files, query)
    compare_files(bench, case, 1).conclude(bench, _target(bench, "6x, and under 1 s"))


def group_bys(bench: Bench) -> None:
    """db-benchmark's group-bys that need no reducer, on 100 million rows of CSV."""
    (files, source), ratios = group_table(bench), []
    for name in filter(bench.wants, _QUESTIONS):
        keys, results = _QUESTIONS[name]
        case = Case(
            f"db-benchmark {name}",
            job(f"{JOBS}:{name}"),
            files,
            f"SELECT {keys}, {results} FROM {source} GROUP BY ALL",
        )
        ratios.append(compare_files(bench, case, keys.count(",") + 1).conclude(bench, _target(bench, "1.5x")))
    if len(ratios) == len(_QUESTIONS):
        mean = statistics.geometric_mean(ratios)
        conclude("db-benchmark, geometric mean", f"{mean:.2f}x", "3x" * (bench.device == "gpu"))


def json_lines(bench: Bench) -> None:
    """A group-by on 10 GB of JSON lines, as ten links to one file."""
    files = repeated(generate(bench, "events", _EVENTS, 7_200_000, "FORMAT json"), _UNITS)
    columns = "{kind: 'VARCHAR', \"user\": 'STRUCT(country VARCHAR)', revenue: 'DOUBLE'}"
    source = f"read_json({list(map(str, files))}, format='newline_delimited', columns={columns})"
    query = f'SELECT "user".country, kind, count(*), sum(revenue) FROM {source} GROUP BY ALL'
    case = Case("JSON lines", job(f"{JOBS}:events"), files, query)
    compare_files(bench, case, 2).conclude(bench, _target(bench, "5x"))


def sessions(bench: Bench) -> None:
    """Each user's number of sessions in 200 million clicks of 5 million users, against a window query."""
    files = [generate(bench, "clicks", _CLICKS, 200_000_000, "HEADER {is_first}")]
    source = csv_source(files, '"user": INT, time: TIMESTAMP, page: VARCHAR', "header=true")
    case = Case("Sessions", job(f"{JOBS}:visits"), files, _SESSIONS.format(source))
    compare_files(bench, case, 1).conclude(bench, _target(bench, "4x"))


def group_table(bench: Bench) -> tuple[list[Path], str]:
    """Returns the file for db-benchmark's group-bys, and the SQL that reads it."""
    files = [generate(bench, "groups", _GROUPS, 100_000_000, "HEADER {is_first}")]
    return files, csv_source(files, _GROUP_COLUMNS, "header=true")


def _tpch_table(bench: Bench, name: str) -> tuple[Path, str]:
    path = _tpch_file(bench, name, "csv", 20)
    return path, csv_source([path], _TPCH_COLUMNS[name], "header=true")


def _tpch_file(bench: Bench, name: str, form: str, scale: int) -> Path:
    path = bench.workload.folder / f"tpch-{bench.scale}" / f"{name}.{form}"
    if not path.exists():
        make_tpch(path.parent, form, scale * bench.scale, [name])
        os.sync()
    return path


def _target(bench: Bench, on_a_gpu: str) -> str:
    return on_a_gpu if bench.device == "gpu" else "0.8x"
