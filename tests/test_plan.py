"""A plan comes through JSON unchanged, and a reducer holds blocks against it."""

import json

import numpy as np
import pytest
from batches import as_block
from example_jobs import extremes
from hadoop_gpu.jobs.grep import grep
from hadoop_gpu.jobs.kmeans import kmeans
from hadoop_gpu.jobs.page_views import page_views

import hadoop_gpu as hg
from hadoop_gpu.columns import block
from hadoop_gpu.kmeans import passes
from hadoop_gpu.plan.job import bind
from hadoop_gpu.plan.steps import Write, from_json
from hadoop_gpu.task import shuffle


@pytest.mark.parametrize("job", [grep, kmeans, page_views, passes.survey, passes.label, extremes.own_least])
def test_a_plan_comes_through_json_unchanged(job):
    plan = job._plan._replace(write=Write(cuts=("ab", "")), kernels=(("map", "0123"),))
    assert repr(from_json(json.loads(json.dumps(plan)))) == repr(plan)


@pytest.mark.parametrize(
    "columns", [{"key": [1]}, {"key": [b"a"], "value": [1.0]}, {"key": [1, 2], "value": [[1.0]]}]
)
def test_a_block_of_another_job_is_refused(columns):
    with pytest.raises(hg.Error, match="other types than kmeans emits"):
        shuffle.received(bind(kmeans, {"centers": np.eye(2)}), block.encode(as_block(**columns)))
