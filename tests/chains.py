"""Random chains of steps, each with the SQL that means the same. Every step gives the columns k, w, x and id."""

import random

import duckdb
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import hadoop_gpu as hg

SCHEMA = pa.schema([("k", pa.int64()), ("w", pa.string()), ("x", pa.float64()), ("id", pa.int64())])
WORDS = [
    "a",
    "b",
    "",
    "é",
    "x,y",
    "a word that is longer than fourteen bytes",
    "a word that is longer than that",
    None,
]
ALL = "k, w, x, id"


@hg.mapper(input=hg.Table())
def thinned(row, out, every=3):
    if row.id % every:
        out.emit(k=row.k, w=row.w, x=row.x, id=row.id)


@hg.mapper(input=hg.Table())
def merged(row, out):
    out.emit(
        k=row.k,
        w=row.w,
        x=row.x if row.other is None else row.other,
        id=(row.id + (row.id_right or 0)) % 1000,
    )


@hg.mapper(input=hg.Table(), key=["k", "w"], combine={"x": "sum", "id": "sum"})
def totals(row, out):
    out.emit(k=row.k, w=row.w, x=row.x, id=row.id)


@hg.reducer
def running(key, rows, out, most=5):
    total = 0.0
    for place, row in enumerate(rows):
        total += row.x or 0.0
        if place < most or place == len(rows) - 1:
            out.emit(k=key.k, w=row.w, x=total, id=place)


@hg.mapper(input=hg.Table(), key="k", sort=["-w", "x", "-id"], reduce=running)
def ranked(row, out):
    out.emit(k=row.k, w=row.w, x=row.x, id=row.id)


@hg.mapper(input=hg.Table())
def looked_up(row, out, best=hg.Lookup("k", "w")):
    found = best.get((row.k, row.w))
    out.emit(k=row.k, w=row.w, x=row.x if found is None else found.x, id=row.id)


def random_table(draw, count):
    """A third of the rows have one key. Quarters add up exactly, in any order."""
    rows = [
        {
            "k": draw.choice([7, None, *(draw.randrange(-40, 40) for _ in range(3)), 7]),
            "w": draw.choice(WORDS),
            "x": draw.choice([None, *(draw.randrange(-99, 99) / 4 for _ in range(5))]),
            "id": draw.randrange(1000),
        }
        for _ in range(count)
    ]
    return pa.Table.from_pylist(rows, SCHEMA)


class Tables:
    """Two files, and DuckDB with the same rows."""

    def __init__(self, folder, seed, count=1000):
        draw, self.sql = random.Random(seed), duckdb.connect()
        left, right = (
            random_table(draw, count),
            random_table(draw, 30).rename_columns(["k", "w", "other", "id"]),
        )
        self.paths = folder / "left.csv", folder / "right.parquet"
        pyarrow.csv.write_csv(left, self.paths[0])
        pyarrow.parquet.write_table(right, self.paths[1], row_group_size=12)
        self.sql.register("one", left)
        self.sql.register("other", right)

    def answer(self, query):
        return self.sql.sql(query).fetchall()


def random_chain(seed, left, right):
    """Returns the Dataset, the query, and whether the rows have an order."""
    draw, data, query, joins = random.Random(seed), left, "select * from one", 0
    for _ in range(draw.randrange(2, 6)):
        step = draw.choice(["thin", "total", "rank", "sort", "look up", *["join"] * 3 * (joins < 2)])
        if step == "thin":
            data = data.map(thinned, every=(every := draw.choice([2, 3, 5])))
            query = f"select * from ({query}) where id % {every} != 0"
        elif step == "total":
            data, query = (
                data.map(totals),
                f"select k, w, sum(x) x, sum(id)::bigint id from ({query}) group by k, w",
            )
        elif step == "rank":
            data = data.map(ranked, most=(most := draw.choice([1, 4, 10**6])))
            query = (
                f"select k, w, sum(coalesce(x, 0)) over own x, row_number() over own - 1 id from ({query}) t "
                "window own as (partition by k order by w desc, t.x, t.id desc rows unbounded preceding) "
                f"qualify row_number() over own <= {most} or row_number() over own = count(*) over (partition by k)"
            )
        elif step == "sort":
            order = [draw.choice(["", "-"]) + name for name in draw.sample(ALL.split(", "), 4)]
            data = data.sort(order, limit=(limit := draw.choice([None, 0, 7, 300, 300, 10**9])))
            by = ", ".join(name.lstrip("-") + " desc" * name.startswith("-") for name in order)
            query = f"select * from ({query}) order by {by}" + f" limit {limit}" * (limit is not None)
        elif step == "look up":
            data = data.map(looked_up, best=data.map(totals))
            query = (
                f"with t as ({query}) select t.k, t.w, if(b.k is null, t.x, b.x) x, t.id from t left join "
                "(select k, w, sum(x) x from t group by k, w) b on t.k = b.k and t.w = b.w"
            )
        else:
            by, how, joins = (
                draw.choice([["k"], ["k", "w"], ["k", "w"]]),
                draw.choice(["inner", "left"]),
                joins + 1,
            )
            data = data.join(right, by=by, how=how).map(merged)
            on = " and ".join(f"t.{name} = o.{name}" for name in by)
            query = (
                "select t.k, t.w, coalesce(o.other, t.x) x, (t.id + coalesce(o.id, 0)) % 1000 id "
                f"from ({query}) t {how} join other o on {on}"
            )
    return data, query, step == "sort"


def tuples(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def in_any_order(rows):
    return sorted(map(repr, rows))


def settings_of(**settings):
    named = {
        "hadoop_gpu." + name.replace("_", "."): value
        for name, value in settings.items()
        if name != "reducers"
    }
    return named | ({"mapreduce.job.reduces": settings["reducers"]} if "reducers" in settings else {})
