"""K-means into a folder: the models, the labels and the report."""

from typing import NamedTuple

import numpy as np

from hadoop_gpu.errors import UnfitInput
from hadoop_gpu.kmeans import fitting, labelling, model_files, passes, reporting
from hadoop_gpu.kmeans.fitting import FitOptions, Progress
from hadoop_gpu.kmeans.lloyd import Model
from hadoop_gpu.kmeans.reading import Reader
from hadoop_gpu.kmeans.run_folder import RunFolder, describe_run


class Request(NamedTuple):
    inputs: list[str]
    output: str
    host: str
    labels: bool
    resume: bool


def fit_into_folder(reader: Reader, plan: FitOptions, request: Request) -> list[Model]:
    """Returns no models if the folder was complete already."""
    if request.labels:  # Before the passes, and not after them.
        reader.data._of_job(passes.label).check_settings({})
    folder, run = RunFolder(reader, request.output), describe_run(reader, plan, request.labels)
    try:
        progress = folder.open(run, request.resume)
    except BaseException:
        (folder.output.give_up if request.resume else folder.output.remove)()
        raise
    if progress is None:
        reader.say(f"{request.output} is complete already")
        return []
    try:
        folder.begin(run)
        _complete(reader, plan, request, folder, progress)
    except BaseException as error:
        if folder.has_checkpoint and not isinstance(error, UnfitInput):
            reader.data._console.warn(f"{request.output} holds the finished passes; add --resume to go on")
            folder.output.give_up()
        else:
            folder.output.remove()
        raise
    return progress.models


def _complete(
    reader: Reader, plan: FitOptions, request: Request, folder: RunFolder, progress: Progress
) -> None:
    clusters = len(plan.start) if isinstance(plan.start, np.ndarray) else sum(plan.start)
    shown = reporting.points_to_show(max(clusters, 1), len(reader.scales))
    models = fitting.fit(reader, plan, progress, shown, lambda: folder.save(progress))
    places = [""] if len(models) == 1 else [f"k={len(model.centers)}/" for model in models]
    if request.labels:
        _write_labels(reader, request.host, folder, progress, places)
    page = reporting.page(reader, models, progress.sample, request.inputs, request.host, plan.standardize)
    files = {"report.html": page.encode()}
    for place, model in zip(places, models, strict=True):
        files[f"{place}summary.json"] = model_files.summary_text(reader, model, plan.standardize)
    for place, model in zip(places, models, strict=True):
        files[f"{place}centers.csv"] = model_files.centers_text(model)
    folder.finish(files)


def _write_labels(
    reader: Reader, host: str, folder: RunFolder, progress: Progress, places: list[str]
) -> None:
    folder.output.require_held()
    if not progress.labelled:
        folder.remove("labels")
        labelling.write_labels(reader, [model.centers for model in progress.models], f"{folder.url}/labels")
        progress.labelled = 1
        folder.save(progress)
    if len(places) > 1:
        if progress.labelled == 1:
            for place in places:
                folder.remove(f"{place}labels")
            labelling.share_out(
                reader, host, f"{folder.url}/labels", [f"{folder.url}/{p}labels" for p in places]
            )
            progress.labelled = 2
            folder.save(progress)
        folder.remove("labels")
