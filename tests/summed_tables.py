"""Shows which rows of a table were read, by their count and sums."""

from support import JOBS, dataset

from hadoop_gpu.task.job_files import load_job

summing = load_job(str(JOBS / "summing.py"))


def read(inputs, device="cpu", **settings):
    """The count and the sums, and how many rows were skipped."""
    result = dataset(inputs, device, **settings).run(summing)
    return result.values[0].tolist(), result.skipped


def table(header, labels, rows):
    lines = [[*([label] if label else []), *row] for label, row in zip(labels, rows, strict=True)]
    return header + "\n" + "".join(",".join(map(str, line)) + "\n" for line in lines)
