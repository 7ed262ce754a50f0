"""Jobs on typed tables as whole local commands, beside DuckDB on all cores with the columns' types given."""

import shutil
import statistics
import subprocess
import sys
import sysconfig
from pathlib import Path

import duckdb

from benchmarks.generated import generate, repeated
from benchmarks.measuring import TOOLKIT, Bench, conclude, timed

_EXAMPLES, _JOBS = Path(__file__).parents[1] / "examples", Path(__file__).parent / "table_jobs.py"
_UNITS = 10
_LINE_ITEMS = (
    "l_orderkey: BIGINT, l_partkey: BIGINT, l_suppkey: BIGINT, l_linenumber: INT, l_quantity: 'DECIMAL(15,2)', "
    "l_extendedprice: 'DECIMAL(15,2)', l_discount: 'DECIMAL(15,2)', l_tax: 'DECIMAL(15,2)', l_returnflag: VARCHAR, "
    "l_linestatus: VARCHAR, l_shipdate: DATE, l_commitdate: DATE, l_receiptdate: DATE, l_shipinstruct: VARCHAR, "
    "l_shipmode: VARCHAR, l_comment: VARCHAR"
)
_TPCH = {
    "q1": """SELECT l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice),
        sum(l_extendedprice * (1 - l_discount)),
        sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)), avg(l_quantity), avg(l_extendedprice),
        avg(l_discount), count(*)
        FROM {} WHERE l_shipdate <= DATE '1998-09-02' GROUP BY ALL""",
    "q6": """SELECT sum(l_extendedprice * l_discount) FROM {} WHERE l_shipdate >= DATE '1994-01-01'
        AND l_shipdate < DATE '1995-01-01' AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24""",
}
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
_EVENTS = """SELECT TIMESTAMP '2026-01-01' + to_seconds(i % 31536000) AS time,
    ['view', 'click', 'buy'][1 + (hash(i) % 3)::INT] kind,
    {{id: hash(i * 3) % 10000000, country: 'C' || (hash(i * 5) % 200)}} AS user,
    'https://site' || (hash(i * 7) % 100000) || '.example/page' url, (hash(i * 11) % 100000)::INT / 100 revenue
    FROM range({first}, {stop}) t(i)"""


def tpch(bench: Bench) -> None:
    """TPC-H queries 1 and 6 from CSV at scale 20."""
    folder = bench.workload.folder / f"tpch-{bench.scale}"
    if not folder.exists():
        program = shutil.which("tpchgen-cli") or Path(sysconfig.get_path("scripts")) / "tpchgen-cli"
        subprocess.run(
            [program, "csv", "-s", str(20 * bench.scale), "--tables", "lineitem", "--output-dir", folder],
            check=True,
        )
    source = _csv([folder / "lineitem.csv"], _LINE_ITEMS, "header=true")
    for name, query in _TPCH.items():
        job, keys = _EXAMPLES / f"tpch_{name}.py", 2 * (name == "q1")
        _compare(bench, f"TPC-H {name}", job, [folder / "lineitem.csv"], query.format(source), keys, "5x")


def billion_rows(bench: Bench) -> None:
    """One billion `station;temperature` rows, as ten links to one file."""
    files = repeated(generate(bench, "measurements", _STATIONS, 100_000_000, "HEADER false, SEP ';'"), _UNITS)
    source = _csv(files, "s: VARCHAR, t: 'DECIMAL(3,1)'", "header=false, sep=';', quote=''")
    query = f"SELECT s, min(t), avg(t), max(t) FROM {source} GROUP BY 1"
    _compare(
        bench, "One billion rows", _EXAMPLES / "one_billion_rows.py", files, query, 1, "6x, and under 1 s"
    )


def group_bys(bench: Bench) -> None:
    """db-benchmark's group-bys that need no reducer, on 100 million rows of CSV."""
    files = [generate(bench, "groups", _GROUPS, 100_000_000, "HEADER {is_first}")]
    source, ratios = _csv(files, _GROUP_COLUMNS, "header=true"), []
    for name, (keys, results) in _QUESTIONS.items():
        query = f"SELECT {keys}, {results} FROM {source} GROUP BY ALL"
        ratios.append(
            _compare(
                bench, f"db-benchmark {name}", f"{_JOBS}:{name}", files, query, keys.count(",") + 1, "1.5x"
            )
        )
    conclude(
        "db-benchmark, geometric mean",
        f"{statistics.geometric_mean(ratios):.2f}x",
        "3x" * (bench.device == "gpu"),
    )


def json_lines(bench: Bench) -> None:
    """A group-by on 10 GB of JSON lines, as ten links to one file."""
    files = repeated(generate(bench, "events", _EVENTS, 7_200_000, "FORMAT json"), _UNITS)
    columns = "{kind: 'VARCHAR', \"user\": 'STRUCT(country VARCHAR)', revenue: 'DOUBLE'}"
    source = f"read_json({list(map(str, files))}, format='newline_delimited', columns={columns})"
    query = f'SELECT "user".country, kind, count(*), sum(revenue) FROM {source} GROUP BY ALL'
    _compare(bench, "JSON lines", f"{_JOBS}:events", files, query, 2, "5x")


def _csv(files: list[Path], columns: str, options: str) -> str:
    return f"read_csv({list(map(str, files))}, auto_detect=false, columns={{{columns}}}, {options})"


def _compare(
    bench: Bench, name: str, job: Path | str, inputs: list[Path], query: str, keys: int, target: str
) -> float:
    name, answer, outputs = (
        f"{name}, {sum(path.stat().st_size for path in inputs) / 1e9:.1f} GB",
        bench.new_path(),
        list[Path](),
    )
    copy = f"SET preserve_insertion_order=false; COPY ({query}) TO '{answer}' (HEADER false)"
    script = [sys.executable, "-c", f"import duckdb; duckdb.execute({copy!r})"]
    peer = bench.median(f"DuckDB: {name}", lambda: timed(script)[0], warm_up=False)

    def ours() -> float:
        for output in outputs:
            shutil.rmtree(output)
        outputs[:] = [bench.new_path()]
        return timed([*TOOLKIT, "run", job, *inputs, "-o", outputs[0], "--device", bench.device])[0]

    own = bench.median(f"hadoop-gpu on the {bench.device.upper()}", ours)
    _check(outputs[0] / "part-00000.csv", answer, keys)
    shutil.rmtree(outputs[0])
    answer.unlink()
    conclude(name, f"{peer / own:.2f}x as fast as DuckDB", target if bench.device == "gpu" else "0.8x")
    return peer / own


def _check(part: Path, answer: Path, keys: int) -> None:
    """Every key and number must agree, though DuckDB's float sums depend on their order."""
    with open(part) as file:
        names = [f"c{place}" for place in range(file.readline().count(",") + 1)]
    columns = ", ".join(
        f"{name}: {'VARCHAR' if place < keys else 'DOUBLE'}" for place, name in enumerate(names)
    )
    ours, theirs = _csv([part], columns, "header=true"), _csv([answer], columns, "header=false")
    same_key = " AND ".join(f"a.{name} = b.{name}" for name in names[:keys]) or "true"
    agree = " AND ".join(
        f"coalesce(abs(a.{name} - b.{name}) <= 1e-9 * (1 + abs(b.{name})), a.{name} IS NULL AND b.{name} IS NULL)"
        for name in names[keys:]
    )
    counts = [
        f"(SELECT count(*) FROM {rows})"
        for rows in (ours, theirs, f"{ours} a JOIN {theirs} b ON {same_key} WHERE {agree}")
    ]
    (found,) = duckdb.execute(f"SELECT {', '.join(counts)}").fetchall()
    assert len(set(found)) == 1 and found[0], found
