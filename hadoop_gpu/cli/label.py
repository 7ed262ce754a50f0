"""`hadoop-gpu label`."""

import argparse

from hadoop_gpu.cli.common import add_command, add_dataset_arguments, open_dataset, read_settings
from hadoop_gpu.errors import Error
from hadoop_gpu.task.setting_rules import REDUCERS

_EXAMPLES = "  hadoop-gpu label clusters/k=8 new_customers.csv -o labels --id-column id"


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = add_command(commands, "label", "give new rows the clusters of a saved model", _EXAMPLES)
    parser.add_argument("model", metavar="MODEL", help="the output of `kmeans`, or one of its k=K folders")
    add_dataset_arguments(parser, with_parameters=False, tunes=False, without=["--schema"])
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from hadoop_gpu.kmeans import fitting, labelling, model_files, run_folder
    from hadoop_gpu.kmeans.reading import Reader
    from hadoop_gpu.runners.site import open_site
    from hadoop_gpu.settings import FIRST_FILE_COLUMNS

    if read_settings(options).get(REDUCERS, "0") != "0":
        raise Error(f"labels keep the input's order, so `label` cannot honour {REDUCERS}")
    configuration = open_site() | read_settings(options)
    run_folder.require_finished(options.model, configuration)
    model = model_files.load(options.model, configuration)
    if "hadoop_gpu.columns" not in read_settings(options):
        options.settings.append(("-D", f"{FIRST_FILE_COLUMNS}={model.layout.for_other_files()}"))
    with open_dataset(options) as dataset:
        reader = Reader(dataset)
        centers, reader.scales = fitting.checked_centres(model.centers, len(dataset.columns)), model.scales
        labelling.write_labels(reader, [centers], options.output)
        reader.say(
            f"Labelled {reader.last.records:,} records and skipped {reader.last.skipped:,}; wrote {options.output}"
        )
    return 0
