"""Writes each record's cluster."""

from collections.abc import Sequence

import numpy as np

from hadoop_gpu.api.dataset import Dataset
from hadoop_gpu.kmeans import passes
from hadoop_gpu.kmeans.reading import Reader
from hadoop_gpu.settings import OWN_BYTES, RECORD_DELIMITER
from hadoop_gpu.task.setting_rules import OF_TABLES


def write_labels(reader: Reader, sets: Sequence[np.ndarray], output: str) -> None:
    reader.write("Labels", passes.label, output, **passes.stacked(sets))


def share_out(reader: Reader, host: str, joint: str, outputs: Sequence[str]) -> None:
    """Turns labels for several sets of centres into a folder for each. Only the labels are read."""
    runner = reader.data._runner
    of_the_input = (*OF_TABLES, RECORD_DELIMITER)
    settings = {name: value for name, value in runner.given.items() if name not in of_the_input}
    settings["hadoop_gpu.encoding"] = OWN_BYTES
    with reader.timing("Labels for each k"), Dataset(joint, on=host, settings=settings) as labels:
        for number, output in enumerate(outputs):
            labels._write(passes.pick_label, {"number": number}, output, 0)
