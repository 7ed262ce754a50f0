"""The reports that failed tasks leave in a folder for the submitter."""

import json
import re
from collections.abc import Mapping

from hadoop_gpu.errors import BadRecordError, Error, StartAgain
from hadoop_gpu.runners.submit.staging import FileSystems
from hadoop_gpu.storage.urls import name_of
from hadoop_gpu.task.failure import PERMANENT, START_AGAIN

_MAX_READ = 20
# A task that only lost its parent knows less than the parent does.
_ORPHANED = re.compile(r": Hadoop (has gone|aborted|closed)|: cannot write the output: Broken pipe")


class Reports:
    def __init__(self, file_system: FileSystems, folder: str) -> None:
        self._file_system, self.folder = file_system, folder

    def is_hopeless(self) -> bool:
        return any(report.startswith(PERMANENT) for report in self.read())

    def failure(self, cause: str, originals: Mapping[str, str]) -> Error:
        """The one error to show, with staged files under the names that the user knows. `cause` is Hadoop's."""
        found = [report for report in self.read() if not _ORPHANED.search(report)]
        if not found:
            return Error(f"the Hadoop job failed: {cause}")
        facts: dict[str, str] = {}
        for report in (report for report in found if report.startswith(PERMANENT + START_AGAIN)):
            facts |= json.loads(report.split("\n")[1].removeprefix(START_AGAIN))
        report = min(
            found, key=lambda report: [not report.startswith(PERMANENT + each) for each in (START_AGAIN, "")]
        )
        for staged, original in originals.items():
            report = report.replace(staged, original)
        if facts:
            return StartAgain("a task failed " + report.split("\n", 2)[2].rstrip(), facts)
        kind = BadRecordError if ": bad record in " in report else Error
        return kind(f"a task failed {report.removeprefix(PERMANENT).rstrip()}")

    def read(self, most: int | None = _MAX_READ) -> list[str]:
        urls = [
            file.url
            for file in self._file_system(self.folder).list(self.folder)
            if file.size
            and not name_of(file.url).startswith(("_", "."))
            and not file.url.endswith((".draft", "._COPYING_"))
        ]
        return [self._file_system(url).read_bytes(url).decode(errors="replace") for url in urls[:most]]
