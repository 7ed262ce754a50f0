"""HDFS over HTTP, through the `hdfs` package."""

import os
from collections.abc import Iterable
from typing import Any

from hadoop_gpu.storage.base import RandomAccessFile
from hadoop_gpu.storage.configuration import Configuration
from hadoop_gpu.storage.name_nodes import addresses, user_name, web_addresses_behind
from hadoop_gpu.storage.permissions import new_modes
from hadoop_gpu.storage.remote import Entry, RemoteFileSystem, path_of
from hadoop_gpu.storage.urls import split_url

_TIMEOUT_SECONDS = (10, 120)  # to connect, and between bytes
_CONNECTIONS = 16


class WebHdfs(RemoteFileSystem):
    """Serves webhdfs: and swebhdfs: urls, and hdfs: ones whose web address is in the settings."""

    def __init__(self, root: str, conf: Configuration) -> None:
        import hdfs
        import requests

        scheme, authority, _ = split_url(root)
        if scheme == "hdfs":
            protocol = "https" if (conf.get("dfs.http.policy") or "").strip() == "HTTPS_ONLY" else "http"
            name_nodes = web_addresses_behind(protocol, authority, conf)
        else:
            protocol = "https" if scheme == "swebhdfs" else "http"
            name_nodes = addresses(protocol, authority, conf)
        session = requests.Session()
        session.trust_env = False  # Hadoop's client takes no proxy from the environment either
        session.verify = os.environ.get("REQUESTS_CA_BUNDLE") or True
        session.mount(f"{protocol}://", requests.adapters.HTTPAdapter(pool_maxsize=_CONNECTIONS))
        self._client = hdfs.InsecureClient(
            ";".join(f"{protocol}://{address}" for address in name_nodes),
            user=user_name(conf),
            session=session,
            timeout=_TIMEOUT_SECONDS,
        )
        # Paths are absolute already, and the client's own method takes "#LATEST" in a name for an order.
        self._client.resolve = str
        self._modes = new_modes(conf)

    def _status(self, path: str) -> Entry | None:
        try:
            return _entry(self._client.status(path))
        except Exception as error:
            if _java_exception(error) == "FileNotFoundException" or "(is not a directory)" in str(error):
                return None
            raise

    def _list(self, path: str) -> Iterable[Entry]:
        return [_entry(status) for _, status in self._client.list(path, status=True)]

    def _open(self, url: str, size: int) -> RandomAccessFile:
        return _WebFile(url, size, self._client, self)

    def _create(self, path: str) -> Any:
        return _Upload(self._client, path, f"{self._modes.file:o}")

    def _make_folders(self, path: str) -> None:
        self._client.makedirs(path, f"{self._modes.folder:o}")

    def _rename(self, source: str, target: str) -> None:
        # The public method would move the source into a target that is a folder.
        self._client._rename(source, destination=target, renameoptions="NONE")

    def _delete(self, path: str) -> None:
        self._client.delete(path, recursive=True)

    def _describe(self, error: Exception) -> str:
        while _is_network_failure(error) and (inner := error.__cause__ or error.__context__):
            if not isinstance(inner, Exception):
                break
            error = inner
        return str(error)[:500]  # a server that is not HDFS answers with a whole page

    def _is_unreachable(self, error: Exception) -> bool:
        refused = _java_exception(error) in ("SecurityException", "InvalidToken", "StandbyException")
        return refused or _is_network_failure(error) or str(error).startswith("Authentication failure")


class _WebFile(RandomAccessFile):
    def __init__(self, url: str, size: int, client: Any, files: WebHdfs) -> None:
        super().__init__(url, size)
        self._client = client
        self._files = files

    def _read_some(self, offset: int, view: memoryview) -> int:
        wanted = min(len(view), self.size - offset)
        if wanted <= 0:
            return 0
        with (
            self._files.reporting("read", self.url),
            self._client.read(path_of(self.url), offset=offset, length=wanted) as body,
        ):
            return body.readinto(view[:wanted])

    def close(self) -> None:
        """Each read was a request of its own."""


class _Upload:
    """Claims the name at once, and sends the content from a temporary file when it is whole.

    The client's own writer queues without limit, and keeps the caller's buffers instead of copying them.
    """

    def __init__(self, client: Any, path: str, mode: str) -> None:
        import tempfile

        client.write(path, b"", overwrite=False, permission=mode)
        self._client = client
        self._path, self._mode = path, mode
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115

    def write(self, data: Any) -> None:
        self._spool.write(data)

    def close(self) -> None:
        with self._spool:
            if self._spool.tell():
                self._spool.seek(0)
                self._client.write(self._path, self._spool, overwrite=True, permission=self._mode)


def _entry(status: dict[str, Any]) -> Entry:
    return Entry(
        status["pathSuffix"],
        status["length"],
        status["blockSize"],
        status["type"] == "DIRECTORY",
        status["modificationTime"],
    )


def _java_exception(error: Exception) -> str | None:
    return getattr(error, "exception", None)


def _is_network_failure(error: Exception) -> bool:
    return type(error).__module__.startswith(("requests.", "urllib3."))
