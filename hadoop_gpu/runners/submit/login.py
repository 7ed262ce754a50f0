"""The name by which Hadoop knows whoever submits a job."""

import contextlib
import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from hadoop_gpu.errors import Error
from hadoop_gpu.folders import cache_folder
from hadoop_gpu.runners.installation import find_hadoop
from hadoop_gpu.runners.submit.events import ask
from hadoop_gpu.storage.configuration import login_name
from hadoop_gpu.storage.local import replace_file

_VARIABLES = ("KRB5", "HADOOP_PROXY_USER", "HADOOP_OPTS", "HADOOP_CLIENT_OPTS")


def uses_kerberos(configuration: Mapping[str, str]) -> bool:
    return configuration.get("hadoop.security.authentication", "").strip().lower() == "kerberos"


def short_name(configuration: Mapping[str, str]) -> str:
    """Under Kerberos the site's rules make it from the principal. Hadoop is asked once for each login."""
    if not uses_kerberos(configuration):
        return os.environ.get("HADOOP_USER_NAME") or login_name()
    hadoop = find_hadoop()
    names = ("hadoop.security.authentication", "hadoop.security.auth_to_local")
    rules = {name: value for name, value in configuration.items() if name.startswith(names)}
    variables = sorted(item for item in os.environ.items() if item[0].startswith(_VARIABLES))
    login = (rules, variables, _principal(), _content(f"{hadoop.conf_dir}/hadoop-env.sh"))
    path = None
    with contextlib.suppress(Error):
        path = os.path.join(cache_folder("logins"), hashlib.sha256(repr(login).encode()).hexdigest()[:32])
    if path and (known := _content(path)):
        return known.decode()
    (name,) = ask(hadoop, "user", rules)
    if path:
        with contextlib.suppress(OSError, Error):
            replace_file(path, name.encode())
    return name


def _principal() -> list[bytes]:
    """The realm and the components in the ticket cache. Java reads only a cache that is a file."""
    path = os.environ.get("KRB5CCNAME", f"/tmp/krb5cc_{os.getuid()}").removeprefix("FILE:")
    if (data := _content(path))[:2] != b"\5\4":
        return [data]
    at = 4 + int.from_bytes(data[2:4]) + 8  # After the header come the name's type and its count.
    parts = []
    for _ in range(min(int.from_bytes(data[at - 4 : at]), len(data)) + 1):
        length = int.from_bytes(data[at : at + 4])
        parts.append(data[at + 4 : at + 4 + length])
        at += 4 + length
    return parts


def _content(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError:
        return b""
