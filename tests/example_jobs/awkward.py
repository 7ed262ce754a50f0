"""Jobs whose keys and values are given in hexadecimal, and so may be any bytes."""

import numpy as np

import hadoop_gpu as hg


def fields_of(batch):
    text, starts, ends = map(np.asarray, batch)
    return [text[start:end].tobytes().split(b",") for start, end in zip(starts, ends, strict=True)]


def unhexed(batch, out):
    keys, values = (
        [bytes.fromhex(cell.decode()) for cell in cells] for cells in zip(*fields_of(batch), strict=True)
    )
    out.emit(keys, values)
    for amount in (2**63 - 1, 2**63 - 1, 5):
        out.count("large", amount)
    out.count("negative", -(2**70))


def swapped(key, values):
    for value in values:
        yield value, key
    yield key, None


def job_for(**declared):
    return hg.batch_mapper(
        input=hg.Lines(), key=bytes, value=bytes, counters=["large", "negative"], **declared
    )(unhexed)


in_order = job_for(order="input")
by_key = job_for()
reduced = job_for(reduce=swapped)
