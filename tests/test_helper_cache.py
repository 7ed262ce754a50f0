"""The toolkit's helpers, which job code calls, are compiled once and then come from the cache."""

import json
import os
import subprocess
import sys

import pytest
from test_text_meaning import ABOVE, GROUPS
from text_meaning import compile_for_gpu, job_of

# Every process numbers Numba's symbols anew, and the helpers that one has stored must link with those of another.
JOB = """
import json
import sys

import hadoop_gpu as hg
from hadoop_gpu.devices.building import Target
from hadoop_gpu.kernels.compiler import callees
from support import kernels_of


def first(line, out):
    out.emit(json.loads(line)["name"].lower(), 1)


def second(line, out):
    out.emit(line.split()[1].upper(), int(line.split()[3][:-1]))


def both(line, out):
    second(line, out)
    first(line, out)


name, kind, path = sys.argv[1:]
stored, store = [], callees._stored
callees._stored = lambda *given: stored.append(1) or store(*given)
job = hg.mapper(input=hg.Lines(encoding="utf-8"), key=bytes, value=int)(globals()[name])
if kind == "gpu":
    found = [name.rpartition(".")[2] for name, _ in Target("gpu", (90,)).entries(kernels_of(job, "gpu")[0])]
else:
    result = hg.Dataset(path, device="cpu").run(job)
    found = [[key.decode() for key in result.keys], result.values.tolist(), result.interpreted]
print(json.dumps([len(stored), found]))
"""


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["cpu", "gpu"])
def test_a_new_job_compiles_no_helper_that_others_have_used(write, tmp_path, kind):
    program, rows = write(JOB, "jobs.py"), write('{"name": "Åse", "n": 12}\n', "rows")
    # In a container there are no builders, so this process does all the compiling.
    own = {
        "HADOOP_GPU_CACHE": str(tmp_path / "cache"),
        "CONTAINER_ID": "1",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    first, second, both = (
        json.loads(subprocess.check_output([sys.executable, program, name, kind, rows], env=os.environ | own))
        for name in ("first", "second", "both")
    )
    assert first[0] > 0 and second[0] > 0 and both[0] == 0
    assert both[1] == (["ptx", "sm_90"] if kind == "gpu" else [['"ÅSE",', "åse"], [12, 1], 0])


@pytest.mark.slow
def test_a_helper_may_call_two_functions_that_have_the_same_code():
    """Some of the methods of bytes do, and the two then get one name."""
    bodies, _, kind, _ = GROUPS["bytes"]
    assert compile_for_gpu(job_of(bodies, kind, ABOVE)[0])
