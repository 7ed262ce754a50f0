"""The Hadoop that a run on this machine reads and writes through."""

from hadoop_gpu import storage
from hadoop_gpu.storage import java_source


def open_site(conf_dir: str | None = None) -> dict[str, str]:
    """Returns the site's settings, and lets storage start Hadoop's Java client where Python has none."""
    java_source.use_hadoop(_hadoop_command)
    return storage.load_configuration(conf_dir)


def _hadoop_command() -> list[str]:
    from hadoop_gpu.runners.installation import find_hadoop

    return find_hadoop().command("hadoop")
