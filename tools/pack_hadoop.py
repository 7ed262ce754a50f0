"""Packs Hadoop and a trimmed JRE for a GPU host that has no Java and no network.

The archive runs `hadoop fs`, jobs under LocalJobRunner, and the daemons of HDFS and YARN with Kerberos. It suits
hosts with this machine's processor and a C library at least as new. On the host:

    mkdir DIR && tar -xf hadoop.tar.xz -C DIR
    export HADOOP_HOME=DIR JAVA_HOME=DIR/jre
    DIR/libexec/archive-classes    # optional: every later start is faster
"""

import argparse
import lzma
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

from hadoop_gpu.errors import Error
from hadoop_gpu.pseudo_cluster.distribution import DEFAULT_VERSION, java_home_for, pinned_home

LIMIT_BYTES = 60_000_000
JAVA_MODULES = (
    "java.base",
    "java.compiler",
    "java.desktop",  # java.beans, for log4j
    "java.instrument",
    "java.logging",
    "java.management",
    "java.naming",
    "java.scripting",
    "java.security.jgss",
    "java.security.sasl",
    "java.sql",
    "java.xml",
    "jdk.crypto.ec",
    "jdk.management",
    "jdk.security.auth",
    "jdk.security.jgss",
    "jdk.unsupported",
)
LEFT_OUT = (
    # The class archive fits only the place where it was made.
    "classes.jsa",
    # Federation, failover and other file systems.
    "HikariCP-*",
    "caffeine-*",
    "codemodel-*",
    "curator-client-*",
    "ehcache-*",
    "fst-*",
    "jline-*",
    "jna-*",
    "jsch-*",
    "jsonschema2pojo-*",
    "mssql-*",
    "nimbus-*",
    # Scripts and styles of the web pages.
    "bootstrap-*",
    "*.gz",
)


def pack(archive: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "home")
        assemble(home)
        packed = Path(scratch, "packed")
        with lzma.open(packed, "wb") as stream, tarfile.open(fileobj=stream, mode="w|") as tar:
            for entry in sorted(home.iterdir()):
                tar.add(entry, entry.name, filter=without_owner)
        if (size := packed.stat().st_size) > LIMIT_BYTES:
            raise Error(f"the archive came to {size / 1e6:.1f} MB, over its limit of {LIMIT_BYTES / 1e6:g}")
        shutil.move(packed, archive)


def assemble(home: Path) -> None:
    shutil.copytree(pinned_home(DEFAULT_VERSION), home, ignore=shutil.ignore_patterns(*LEFT_OUT))
    link_jre(home / "jre")
    for jar in list(home.glob("share/**/*.jar")):
        store_uncompressed(jar)


def link_jre(folder: Path) -> None:
    jlink = Path(java_home_for(DEFAULT_VERSION), "bin", "jlink")
    if not jlink.exists():
        raise Error(f"there is no {jlink}; set JAVA_HOME to a full JDK")
    trimming = ["--strip-debug", "--no-header-files", "--no-man-pages"]
    command = [str(jlink), *trimming, "--add-modules", ",".join(JAVA_MODULES), "--output", str(folder)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise Error(f"jlink failed: {(result.stdout + result.stderr).strip()}")


def store_uncompressed(jar: Path) -> None:
    """xz finds what classes have in common only if they are not deflated one by one."""
    stored = jar.with_suffix(".stored")
    with zipfile.ZipFile(jar) as source, zipfile.ZipFile(stored, "w") as target:
        for name in dict.fromkeys(source.namelist()):
            target.writestr(zipfile.ZipInfo(name), source.read(name))
    os.replace(stored, jar)


def without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("archive", type=Path, help="the .tar.xz to write")
    archive = parser.parse_args().archive
    try:
        archive.parent.mkdir(parents=True, exist_ok=True)
        pack(archive)
    except (Error, OSError) as error:
        sys.exit(f"pack_hadoop: {error}")
    print(f"{archive}: {archive.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
