"""The input of a chain of steps: files or rows in memory, with the runner that reads them."""

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from hadoop_gpu.errors import Error
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.plan.job import Job, bind
from hadoop_gpu.runners import survey
from hadoop_gpu.runners.base import Runner
from hadoop_gpu.settings import PARAMETER_PREFIX

if TYPE_CHECKING:
    from hadoop_gpu.formats.typed.sampling import TableSurvey


class Source:
    def __init__(self, runner: Runner, host: str, label: str) -> None:
        self.runner, self.host, self.label = runner, host, label
        # While it is still, the input is not listed again.
        self.is_closed = self.is_still = False
        self.find_ids: survey.FindIds | None = None
        self.weight_column: str | None = None
        # For an input that was saved to a file of its own.
        self.remove_input: Callable[[], object] = lambda: None

    def close(self) -> None:
        self.is_closed = True
        self.runner.close()
        self.remove_input()

    @functools.cached_property
    def table(self) -> survey.Survey | None:
        """For `Rows`."""
        return survey.first_table(self.runner, self.find_ids, self.weight_column)

    @property
    def parameters(self) -> dict[str, str]:
        """Those that came as settings."""
        given = self.runner.given.items()
        return {
            name.removeprefix(PARAMETER_PREFIX): text
            for name, text in given
            if name.startswith(PARAMETER_PREFIX)
        }

    def runs_like(self, other: "Source") -> bool:
        return self.host == other.host and self.runner.runs_like(other.runner)

    def follow_input(self) -> None:
        if self.is_closed:
            raise Error("this Dataset is closed")
        if not self.is_still and self.runner.follow_input():
            vars(self).pop("table", None)

    def bind(self, job: Job, given: Mapping[str, Any], facts: Mapping[str, str], guess: str) -> BoundJob:
        runner, names, is_json, table = self.runner, None, False, None
        if runner.has_only_tables and not job._plan.takes_table:
            raise Error(
                f"a job over {self.label} must have input=hg.Table(); for hg.Rows(), pass np.asarray of it"
            )
        if job._plan.takes_rows and self.table:
            choice = self.table.choice
            names, is_json = choice.layout().names, bool(self.table.text and self.table.text.json_cells)
            runner.settings = runner.settings._replace(first_file_columns=choice.for_other_files())
        if job._plan.takes_table:
            table = self.survey(job._plan.read.schema)._replace(guess=guess)
        bound = bind(job, given, names, runner.settings, table=table, facts=facts)
        return bound.with_plan(bound.plan._replace(read=bound.plan.read._replace(is_json=is_json)))

    def survey(self, schema: str = "") -> "TableSurvey":
        from hadoop_gpu.runners.table_survey import survey_table

        self.runner.settings = self.runner.settings._replace(first_file_columns="")
        return survey_table(self.runner, schema)
