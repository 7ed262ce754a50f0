"""The output folder of a run that may be killed at any moment, and resumed."""

import contextlib
import hashlib
import json
import re

import numpy as np

from hadoop_gpu import storage
from hadoop_gpu.errors import Error
from hadoop_gpu.kmeans import checkpoint
from hadoop_gpu.kmeans.fitting import FitOptions, Progress
from hadoop_gpu.kmeans.reading import Reader
from hadoop_gpu.kmeans.versions import require_format
from hadoop_gpu.runners.base import Runner
from hadoop_gpu.runners.output_folder import SUCCESS, TEMPORARY, UNFINISHED
from hadoop_gpu.storage.urls import name_of, parent_url

_FORMAT = 1
_RUN, _WEIGHT_COLUMN = "_run.json", "--weight-column"
_CHECKPOINT = re.compile(r"_checkpoint-(\d+)\.npz")
_READING_SETTINGS = (
    "id_column",
    "delimiter",
    "decimal",
    "header",
    "title_rows",
    "quotes",
    "keep_totals",
    "on_bad_record",
)


def describe_run(reader: Reader, plan: FitOptions, labels: bool) -> dict[str, str]:
    """A digest of each thing that shapes the result. Host, device and splits do not."""
    runner, is_plain = reader.data._runner, isinstance(plan.start, np.ndarray)
    facts = {
        "the input": [(file.url, file.size, file.modified) for file in runner.files],
        "the columns": reader.columns,
        _WEIGHT_COLUMN: reader.weight_column,
        "-k": None if is_plain else list(plan.start),
        "--init": is_plain and hashlib.sha256(np.asarray(plan.start, "<f8").tobytes()).hexdigest(),
        "--max-iter": plan.max_iter,
        "--tol": plan.tol,
        "--seed": plan.seed,
        "--restarts": plan.restarts,
        "--standardize": plan.standardize,
        "--labels": labels,
        "hadoop_gpu.encoding": runner.given.get("hadoop_gpu.encoding", ""),
        "the record delimiter": runner.settings.record_delimiter.hex(),
        **{
            "hadoop_gpu." + name.replace("_", "."): getattr(runner.settings, name)
            for name in _READING_SETTINGS
        },
    }
    return {name: _digest(fact) for name, fact in facts.items()}


def was_begun_with(runner: Runner, path: str, columns: list[str]) -> bool:
    """Whether the folder holds a run that has these features. `RunFolder` reports any other trouble with it."""
    folder = runner.output_folder(path, is_resumable=True)
    with contextlib.suppress(Error, ValueError, KeyError, TypeError):
        if folder.files.status(url := f"{folder.url}/{_RUN}"):
            return json.loads(folder.files.read_bytes(url))["run"]["the columns"] == _digest(columns)
    return False


def require_finished(model: str, configuration: storage.Configuration) -> None:
    """A model that was copied without the run's hidden files counts as finished."""
    url = storage.qualify(model, configuration)
    files = storage.file_system(url, configuration)
    for folder in (url, parent_url(url)) if name_of(url).startswith("k=") else (url,):
        is_a_run = any(files.status(f"{folder}/{name}") for name in (TEMPORARY, _RUN))
        if is_a_run and not files.status(f"{folder}/{SUCCESS}"):
            raise Error(
                f"the model in {model} is unfinished; wait for its `kmeans`, or run that again with --resume"
            )


class RunFolder:
    def __init__(self, reader: Reader, path: str) -> None:
        self._reader, self._path, self._runner = reader, path, reader.data._runner
        self.output = self._runner.output_folder(path, is_resumable=True)
        self.url, self._files = self.output.url, self.output.files
        self._serial = 0

    @property
    def has_checkpoint(self) -> bool:
        return self._serial > 0

    def open(self, run: dict[str, str], resume: bool) -> Progress | None:
        """Claims the folder, or takes it over from the same run. Returns None if that run is complete."""
        if not resume or not self._files.status(self.url):
            self.output.claim()
            return Progress()
        names = self._checked_names(run)
        if SUCCESS not in names:
            self.output.take_over()
            names = self._checked_names(run)  # Its last owner may have gone on meanwhile.
        serials = [int(found[1]) for found in map(_CHECKPOINT.fullmatch, names) if found]
        self._serial = max(serials, default=0)
        if SUCCESS in names:
            self._remove(*map(_checkpoint_name, serials), UNFINISHED)
            self.output.remove_claim()
            return None
        progress, name = Progress(), _checkpoint_name(self._serial)
        if serials:
            progress = checkpoint.decode(f"{self._path}/{name}", self._read(name), self._reader)
            self._reader.say(f"Resuming after pass {self._reader.passes}")
        self._remove(*(each for each in names if each != name and _is_left_over(each)))
        return progress

    def begin(self, run: dict[str, str]) -> None:
        if not self._files.status(f"{self.url}/{_RUN}"):
            self._write_at_once(_RUN, json.dumps({"format": _FORMAT, "run": run}).encode())

    def save(self, progress: Progress) -> None:
        self.output.require_held()
        data = checkpoint.encode(self._reader, progress)
        self._write_at_once(_checkpoint_name(self._serial + 1), data)
        self._serial += 1
        self._remove(_checkpoint_name(self._serial - 1))

    def finish(self, files: dict[str, bytes]) -> None:
        """Writes the results in order, over any that a killed run left."""
        self.output.require_held()
        for name, data in files.items():
            self._remove(name, _draft_of(name))
            self._write_at_once(name, data)
        self.output.finish()
        self._remove(_checkpoint_name(self._serial))

    def remove(self, name: str) -> None:
        self._files.delete(f"{self.url}/{name}")

    def _remove(self, *names: str) -> None:
        for name in names:
            self.remove(name)

    def _write_at_once(self, name: str, data: bytes) -> None:
        """The file appears whole or not at all."""
        draft = f"{self.url}/{_draft_of(name)}"
        self._runner.write_file(draft, data)
        self._files.rename(draft, f"{self.url}/{name}")

    def _checked_names(self, run: dict[str, str]) -> set[str]:
        names = self.output.names()
        if _RUN in names:
            self._check(run)
        elif names - {_draft_of(_RUN)}:
            raise Error(f"cannot resume: {self._path} is not the output of `kmeans`")
        return names

    def _read(self, name: str) -> bytes:
        return self._files.read_bytes(f"{self.url}/{name}")

    def _check(self, run: dict[str, str]) -> None:
        try:
            saved = json.loads(self._read(_RUN))
            require_format(self._path, saved, _FORMAT)
            begun = {_WEIGHT_COLUMN: _digest(None)} | saved["run"]
            changed = [name for name, digest in begun.items() if run.get(name) != digest]
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise Error(f"cannot resume: {self._path}/{_RUN} is damaged ({error})") from None
        if changed:
            raise Error(f"cannot resume {self._path}: {' and '.join(changed)} changed since it was begun")


def _digest(fact: object) -> str:
    return hashlib.sha256(json.dumps(fact).encode()).hexdigest()[:16]


def _checkpoint_name(serial: int) -> str:
    return f"_checkpoint-{serial:06}.npz"


def _draft_of(name: str) -> str:
    folder, slash, base = name.rpartition("/")
    return f"{folder}{slash}_{base}.draft"


def _is_left_over(name: str) -> bool:
    return bool(_CHECKPOINT.fullmatch(name) or (name.startswith("__") and name.endswith(".draft")))
