from datetime import date

import hadoop_gpu as hg


def larger(a, b):
    return max(a, b)


@hg.mapper(
    input=hg.Table(),
    key=["word", "year"],
    combine={
        "n": "size",
        "wide": "sum",
        "price": "median",
        "real": "std",
        "days": ("day", "nunique"),
        "id": larger,
    },
)
def summary(row, out, since=date(1900, 1, 1), without="x"):
    if row.word != without and (row.day is None or row.day >= since):
        # Compiled code leaves a final sigma to the interpreter.
        word = row.word and ("Σ".lower() if row.small == 255 else row.word)
        out.emit(
            word=word, year=row.year, wide=row.wide, price=row.price, real=row.real, day=row.day, id=row.id
        )
