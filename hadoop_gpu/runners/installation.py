"""Chooses the Hadoop to submit to: the user's own, or else the pinned one. Starts no JVM."""

import glob
import os
import re
import shutil
from dataclasses import dataclass

from hadoop_gpu.errors import Error
from hadoop_gpu.pseudo_cluster.distribution import pinned_home
from hadoop_gpu.storage.configuration import folder_in

# Relative to a home: Apache's tarball; Bigtop, EMR, Dataproc and Cloudera's parcels; HDP.
_STREAMING_FOLDERS = (
    "share/hadoop/tools/lib",
    "libexec/share/hadoop/tools/lib",
    ".",
    "../hadoop-mapreduce",
    "lib/hadoop-mapreduce",
    "lib/hadoop",
    "../hadoop-mapreduce-client",
    "hdp/current/hadoop-mapreduce-client",
)
# The toolkit's jar looks beside itself for this name. A site's hadoop-env.sh may overwrite HADOOP_CLASSPATH.
STREAMING_LINK = "hadoop-streaming.jar"
_STREAMING_NAME = re.compile(r"hadoop-streaming(-\d.*)?(?<!sources)(?<!tests)(?<!javadoc)\.jar")


@dataclass(frozen=True)
class Hadoop:
    home: str
    conf_dir: str | None
    bin_dir: str | None = None
    """Where `hadoop` was found on PATH. A vendor's wrapper there may set what the real script needs."""

    def command(self, program: str, *args: str) -> list[str]:
        """Returns the command line that runs `hadoop`, `hdfs`, `mapred` or `yarn`."""
        folders = filter(None, (self.bin_dir, os.path.join(self.home, "bin")))
        # Packaged Hadoops keep each program in a home of its own, and link them all from PATH.
        path = next(filter(None, (shutil.which(program, path=f) for f in folders)), shutil.which(program))
        if path is None:
            raise Error(f"no `{program}` in {os.path.join(self.home, 'bin')} or on PATH")
        return [path, *args]

    @property
    def streaming_jar(self) -> str:
        if chosen := os.environ.get("HADOOP_STREAMING_JAR"):
            if not os.path.isfile(chosen):
                raise Error(f"HADOOP_STREAMING_JAR is {chosen}, which is not a file")
            return os.path.abspath(chosen)
        for home in filter(None, (self.home, os.environ.get("HADOOP_MAPRED_HOME"))):
            for folder in _STREAMING_FOLDERS:
                pattern = os.path.join(glob.escape(home), folder, "hadoop-streaming*.jar")
                for jar in sorted(glob.glob(pattern)):
                    if _STREAMING_NAME.fullmatch(os.path.basename(jar)) and os.path.isfile(jar):
                        return os.path.realpath(jar)
        raise Error(f"no Streaming jar in the Hadoop at {self.home}; set HADOOP_STREAMING_JAR to its path")


def find_hadoop() -> Hadoop:
    """Returns the Hadoop in HADOOP_HOME, else the one on PATH, else the pinned one, downloading it once."""
    if home := os.environ.get("HADOOP_HOME"):
        home = os.path.abspath(home)
        if not os.access(os.path.join(home, "bin", "hadoop"), os.X_OK):
            raise Error(f"HADOOP_HOME is {home}, but there is no bin/hadoop in it")
        return Hadoop(home, _conf_dir(home))
    if program := shutil.which("hadoop"):
        home = os.path.dirname(os.path.dirname(os.path.realpath(program)))
        return Hadoop(home, _conf_dir(home), bin_dir=os.path.dirname(os.path.abspath(program)))
    home = pinned_home()
    return Hadoop(home, _conf_dir(home))


def _conf_dir(home: str) -> str | None:
    if chosen := os.environ.get("HADOOP_CONF_DIR"):
        if not os.path.isdir(chosen):
            raise Error(f"HADOOP_CONF_DIR is {chosen}, which is not a folder")
        return os.path.abspath(chosen)
    return folder_in(home)
