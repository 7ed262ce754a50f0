"""The scripts and settings that turn a folder of Apache's jars into a small, relocatable HADOOP_HOME."""

from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

LIBRARY_FOLDER = "share/hadoop/common/lib"
TOOLS_FOLDER = "share/hadoop/tools/lib"
ARCHIVE_CLASSES = "libexec/archive-classes"
# It holds the classes of java-cluster/. One of them replaces Hadoop's own, so it comes first on every class path.
CLUSTER_JAR = "share/hadoop/hadoop-gpu-cluster.jar"
# Java 8 has no modules, and would refuse the option.
OPEN_MODULES = "-XX:+IgnoreUnrecognizedVMOptions --add-opens=java.base/java.lang=ALL-UNNAMED"

# Classes are under org.apache.hadoop.
_COMMANDS = {
    "hadoop": {"jar": "util.RunJar", "fs": "fs.FsShell", "version": "util.VersionInfo"},
    "hdfs": {
        "dfs": "fs.FsShell",
        "dfsadmin": "hdfs.tools.DFSAdmin",
        "fsck": "hdfs.tools.DFSck",
        "getconf": "hdfs.tools.GetConf",
    },
    "mapred": {
        "job": "mapred.JobClient",
        "pipes": "mapred.pipes.Submitter",
        "streaming": "util.RunJar",
    },
    "yarn": {
        "application": "yarn.client.cli.ApplicationCLI",
        "logs": "yarn.client.cli.LogsCLI",
        "node": "yarn.client.cli.NodeCLI",
    },
}

_LAUNCHER = r"""#!/usr/bin/env bash
# Starts Apache Hadoop's own main classes. Part of hadoop_gpu, not of Apache Hadoop.
self=${BASH_SOURCE[0]}
[[ -L $self ]] && self=$(readlink -f -- "$self")
[[ $self == */* ]] || self=./$self
home=$(CDPATH= cd -P -- "${self%/*}/.." && pwd) || exit

fail() { echo "@PROGRAM@: $1" >&2; exit 1; }

if [[ $1 == --config ]]; then
  [[ -d $2 ]] || fail "--config needs a folder"
  HADOOP_CONF_DIR=$2
  shift 2
fi
export HADOOP_CONF_DIR=${HADOOP_CONF_DIR:-$home/etc/hadoop}
[[ -f $HADOOP_CONF_DIR/hadoop-env.sh ]] && source "$HADOOP_CONF_DIR/hadoop-env.sh"

# The jars come first because the JVM uses its class archive only if the class path starts with them.
# The default settings come last, to supply a log4j.properties where the chosen folder has none.
classpath="@JARS@:$HADOOP_CONF_DIR"
if [[ $HADOOP_CLASSPATH && $HADOOP_USER_CLASSPATH_FIRST ]]; then
  classpath=$HADOOP_CLASSPATH:$classpath
elif [[ $HADOOP_CLASSPATH ]]; then
  classpath+=:$HADOOP_CLASSPATH
fi
[[ $HADOOP_CONF_DIR == "$home/etc/hadoop" ]] || classpath+=:$home/etc/logging

command=$1
shift
case $command in
@CASES@
  classpath) [[ $# == 0 ]] && { echo "$classpath"; exit; }; main=org.apache.hadoop.util.Classpath ;;
  "" | -*) fail "usage: @PROGRAM@ [--config DIR] @COMMANDS@|classpath|CLASSNAME [ARGUMENT]..." ;;
  *.* | *[[:upper:]]*) main=$command ;;
  *) fail "no command '$command' here; this small Hadoop has @COMMANDS@|classpath|CLASSNAME" ;;
esac
case $command in
  streaming) set -- "$home/@TOOLS_FOLDER@"/hadoop-streaming-*.jar "$@" ;;
  application) set -- application "$@" ;;
esac

if [[ $JAVA_HOME ]]; then
  java=$JAVA_HOME/bin/java
  [[ -x $java ]] || fail "JAVA_HOME is $JAVA_HOME, but there is no $java"
elif [[ -x $home/jre/bin/java ]]; then
  java=$home/jre/bin/java
else
  java=$(type -P java) || fail "no Java: install it, or set JAVA_HOME"
fi

options=(
  @OPEN_MODULES@
  -XX:-UsePerfData
  -Djava.net.preferIPv4Stack=true
  "-Dhadoop.home.dir=$home"
  "-Dhadoop.root.logger=${HADOOP_ROOT_LOGGER:-INFO,console}"
)
# An archive made by another JVM, or in another place, is ignored; without -Xlog that is said on stdout.
if [[ -f $home/lib/classes.jsa ]]; then
  options+=("-XX:SharedArchiveFile=$home/lib/classes.jsa" "-Xlog:cds*=off" -Xlog:class+path=off)
fi
heap=${HADOOP_HEAPSIZE_MAX:-$HADOOP_HEAPSIZE}
[[ $heap == *[0-9] ]] && heap+=m
[[ $heap ]] && options+=("-Xmx$heap")

set -f
CLASSPATH=$classpath exec "$java" "${options[@]}" $HADOOP_OPTS $HADOOP_CLIENT_OPTS "$main" "$@"
"""

_ARCHIVE_CLASSES = r"""#!/usr/bin/env bash
# Makes Hadoop start faster: records the classes that a tiny job loads, and has the JVM archive them.
# Run it again after moving this folder or changing Java.
set -eu
home=$(CDPATH= cd -P -- "$(dirname -- "$0")/.." && pwd)
if [[ -z ${JAVA_HOME:-} && -d $home/jre ]]; then export JAVA_HOME=$home/jre; fi
unset HADOOP_CONF_DIR HADOOP_CLASSPATH HADOOP_CLIENT_OPTS
mkdir -p "$home/lib"
work=$(mktemp -d)
trap 'rm -rf "$work" "$home/lib/classes.$$"' EXIT
cd "$work"
rm -f "$home/lib/classes.jsa"
echo record >input
HADOOP_OPTS=-XX:DumpLoadedClassList=classes "$home/bin/mapred" streaming -D "hadoop.tmp.dir=$work/tmp" \
  -files input#side -input input -output output -mapper cat -reducer cat 2>log || { cat log >&2; exit 1; }
"${JAVA_HOME:+$JAVA_HOME/bin/}java" -Xshare:dump -XX:SharedClassListFile=classes \
  "-XX:SharedArchiveFile=$home/lib/classes.$$" -cp "@JARS@" >log 2>&1 ||
  { cat log >&2; exit 1; }
mv "$home/lib/classes.$$" "$home/lib/classes.jsa"
"""

LOG4J_PROPERTIES = """\
hadoop.root.logger=INFO,console
log4j.rootLogger=${hadoop.root.logger}
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.target=System.err
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d{ISO8601} %p %c{2}: %m%n
# Maven's artifacts have no native library, so this warning would open every command.
log4j.logger.org.apache.hadoop.util.NativeCodeLoader=ERROR
"""

LOCAL_RUNNER_SETTINGS = {
    "mapreduce.framework.name": "local",
    # The default, under /tmp/hadoop, belongs to whichever user ran a job first.
    "mapreduce.jobtracker.staging.root.dir": "${hadoop.tmp.dir}/mapred/staging",
    # By default a client notices up to five seconds late that its job has ended.
    "mapreduce.client.completion.pollinterval": "50",
    "mapreduce.client.progressmonitor.pollinterval": "50",
}


def jars_in(home: str) -> list[str]:
    return [f"{home}/{CLUSTER_JAR}", f"{home}/{LIBRARY_FOLDER}/*"]


def home_files() -> dict[str, bytes]:
    """Returns every file but Apache's jars, by path. Those that start with #! are programs."""
    texts = {
        **{f"bin/{program}": _launcher(program) for program in _COMMANDS},
        ARCHIVE_CLASSES: _with_folders(_ARCHIVE_CLASSES),
        "etc/hadoop/core-site.xml": site_xml({"fs.defaultFS": "file:///"}),
        "etc/hadoop/mapred-site.xml": site_xml(LOCAL_RUNNER_SETTINGS),
        "etc/hadoop/log4j.properties": LOG4J_PROPERTIES,
        "etc/logging/log4j.properties": LOG4J_PROPERTIES,
    }
    jar = Path(__file__).with_name(Path(CLUSTER_JAR).name).read_bytes()
    return {CLUSTER_JAR: jar} | {path: text.encode() for path, text in texts.items()}


def site_xml(settings: Mapping[str, str]) -> str:
    root = ElementTree.Element("configuration")
    for name, value in settings.items():
        entry = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(entry, "name").text = name
        ElementTree.SubElement(entry, "value").text = value
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _launcher(program: str) -> str:
    commands = _COMMANDS[program]
    cases = "\n".join(f"  {name}) main=org.apache.hadoop.{main} ;;" for name, main in commands.items())
    script = _LAUNCHER.replace("@CASES@", cases).replace("@COMMANDS@", "|".join(commands))
    return _with_folders(script.replace("@PROGRAM@", program).replace("@OPEN_MODULES@", OPEN_MODULES))


def _with_folders(script: str) -> str:
    return script.replace("@JARS@", ":".join(jars_in("$home"))).replace("@TOOLS_FOLDER@", TOOLS_FOLDER)
