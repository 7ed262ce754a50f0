import hadoop_gpu as hg


@hg.mapper(input=hg.Table(), combine={"n": "sum"})
def total(row, out):
    out.emit(n=row.n)
