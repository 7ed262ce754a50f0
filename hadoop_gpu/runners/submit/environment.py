"""The Python environment that `--env` ships to the workers."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Mapping

from hadoop_gpu import storage
from hadoop_gpu.errors import Error
from hadoop_gpu.runners.console import Console
from hadoop_gpu.runners.submit.staging import Staging, as_uri
from hadoop_gpu.storage.urls import display_name

_SUFFIXES = (".tar.gz", ".tgz", ".tar", ".zip")


def stage_environment(
    chosen: str, configuration: Mapping[str, str], staging: Staging, console: Console
) -> str:
    """Returns the archive's URI. A cluster gets it once, and its nodes keep it unpacked from pass to pass."""
    suffix = ".tar.gz" if chosen == "pack" else next(filter(chosen.endswith, _SUFFIXES), None)
    if suffix is None:
        raise Error(f"--env takes `pack`, or an archive ending in {', '.join(_SUFFIXES)}, not {chosen}")
    path = os.path.join(staging.local, "environment" + suffix)
    if chosen == "pack":
        console.say(f"Packing {sys.prefix}")
        _pack(path)
    else:
        url = storage.qualify(chosen, configuration)
        if not staging.file_system(url).status(url):
            raise Error(f"the environment {chosen} does not exist")
        if not storage.local_path(url):
            return as_uri(url)
        os.symlink(display_name(url), path)
    if not staging.is_remote:
        return f"file:{path}"
    target = f"{staging.make_folder('environment')}/environment{suffix}"
    return as_uri(staging.upload(f"file:{path}", target))


def _pack(path: str) -> None:
    is_conda = os.path.isdir(os.path.join(sys.prefix, "conda-meta"))
    tool = "conda_pack" if is_conda else "venv_pack"
    if importlib.util.find_spec(tool) is None:
        raise Error(f"--env pack needs {tool.replace('_', '-')}: pip install {tool.replace('_', '-')}")
    options = {"ignore_editable_packages": True} if is_conda else {}
    try:
        importlib.import_module(tool).pack(prefix=sys.prefix, output=path, compress_level=1, **options)
    except Exception as error:
        raise Error(f"cannot pack {sys.prefix}: {error}") from error
