import hadoop_gpu as hg

ROWS = hg.Table("name string, n bigint, day date")


@hg.mapper(input=ROWS)
def halves(row, out):
    half = None if row.n is None else row.n / 2
    out.emit(name=row.name and row.name.upper(), half=half, month=row.day and row.day.month)


@hg.mapper(input=hg.Table("name string"), counters=["rows"], compile=False)
def names(row, out):
    out.count("rows")
    out.emit(name=row.name)


@hg.mapper(input=ROWS, key=["name"], combine={"n": "sum"})
def totals(row, out):
    out.emit(name=row.name, n=row.n)
