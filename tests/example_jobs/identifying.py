"""Each row's id with its first number, in the input's order."""

import numpy as np

import hadoop_gpu as hg


@hg.batch_mapper(input=hg.Rows(), key=bytes, value=int, order="input")
def first_numbers(batch, out):
    out.emit(batch.ids, np.asarray(batch.rows)[:, 0].astype(np.int64))


first_numbers._plan = first_numbers._plan._replace(read=first_numbers._plan.read._replace(has_ids=True))
