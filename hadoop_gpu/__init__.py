"""Run Hadoop jobs on GPUs: one Python function per record.

The names in `__all__` are the public API. Every submodule is private, except `hadoop_gpu.jobs` and the entry
point `hadoop_gpu.pydoop`.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from hadoop_gpu.api.dataset import Dataset
    from hadoop_gpu.api.jobs import FileName, Lines, Lookup, Rows, Table, batch_mapper, mapper, reducer
    from hadoop_gpu.api.testing import try_job
    from hadoop_gpu.api.text import equal, field, find, is_space, lower, to_float, to_int, upper
    from hadoop_gpu.cli import run_job_file as main
    from hadoop_gpu.errors import Error
    from hadoop_gpu.kernels.language import buffer
    from hadoop_gpu.kmeans.estimator import KMeans
    from hadoop_gpu.operators.batch_mapper import nearest

__all__ = [
    "Dataset",
    "Error",
    "FileName",
    "KMeans",
    "Lines",
    "Lookup",
    "Rows",
    "Table",
    "batch_mapper",
    "buffer",
    "equal",
    "field",
    "find",
    "is_space",
    "lower",
    "main",
    "mapper",
    "nearest",
    "reducer",
    "to_float",
    "to_int",
    "try_job",
    "upper",
]

# Names are imported on first use, so that a task loads only what it runs.
_HOMES = {
    "buffer": "kernels.language.buffer",
    "try_job": "api.testing.try_job",
    "equal": "api.text.equal",
    "field": "api.text.field",
    "find": "api.text.find",
    "is_space": "api.text.is_space",
    "lower": "api.text.lower",
    "to_float": "api.text.to_float",
    "to_int": "api.text.to_int",
    "upper": "api.text.upper",
    "Dataset": "api.dataset.Dataset",
    "Error": "errors.Error",
    "KMeans": "kmeans.estimator.KMeans",
    "Lines": "api.jobs.Lines",
    "FileName": "api.jobs.FileName",
    "Lookup": "api.jobs.Lookup",
    "reducer": "api.jobs.reducer",
    "Rows": "api.jobs.Rows",
    "Table": "api.jobs.Table",
    "batch_mapper": "api.jobs.batch_mapper",
    "main": "cli.run_job_file",
    "mapper": "api.jobs.mapper",
    "nearest": "operators.batch_mapper.nearest",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'hadoop_gpu' has no attribute {name!r}")
        module, _, attribute = _HOMES[name].rpartition(".")
        globals()[name] = getattr(__import__(f"hadoop_gpu.{module}", fromlist=[attribute]), attribute)
        return globals()[name]


def __dir__() -> list[str]:
    return __all__
