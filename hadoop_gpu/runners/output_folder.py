"""The folder that a run claims for its output, which ends up whole or absent.

While the run lasts, the folder holds:

- `_temporary/owner-TOKEN/`, which says whose it is;
- `_temporary/TOKEN/`, where the parts are written;
- `unfinished/`, an empty folder. Stock Hadoop passes over `_temporary`, but fails on a subfolder of its input.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from typing import IO

from hadoop_gpu import storage
from hadoop_gpu.errors import Error
from hadoop_gpu.folders import cache_folder
from hadoop_gpu.storage.urls import child_url, name_of, parent_url

TEMPORARY, UNFINISHED, SUCCESS = "_temporary", "unfinished", "_SUCCESS"
_OWNER, _NOBODY, _DRAFT = "owner-", "nobody", "_hadoop_gpu-"


class OutputFolder:
    def __init__(self, files: storage.FileSystem, url: str, name: str, is_resumable: bool = False) -> None:
        """A resumable run holds a lock, from which a later one can tell that it has died."""
        self.files, self.url, self.name, self._is_resumable = files, url, name, is_resumable
        self._token = os.urandom(8).hex()
        self._temporary = f"{url}/{TEMPORARY}"
        self._work = f"{self._temporary}/{self._token}"
        self._draft = child_url(parent_url(url), _DRAFT + self._token)
        self._lock: IO[bytes] | None = None

    def require_absent(self) -> None:
        if self.files.status(self.url):
            is_unfinished = self.files.status(self._temporary)
            cause = ", and another run is writing it or was stopped" if is_unfinished else ""
            raise Error(f"the output {self.name} exists already{cause}; choose another, or remove it")

    def names(self) -> set[str]:
        """Those of the folder's entries that are no part of a claim."""
        found = {name_of(entry.url) for entry in self.files.list(self.url)}
        return {name for name in found - {TEMPORARY, UNFINISHED} if not name.startswith(_DRAFT)}

    def claim(self) -> None:
        """Creates the folder. Of several runs that try at once, no more than one succeeds."""
        try:
            self._install(self.url, f"{self._draft}/{TEMPORARY}", f"{self._draft}/{UNFINISHED}")
        except Error as error:
            self.require_absent()
            raise Error(f"cannot create the output {self.name}: {str(error).rpartition(': ')[2]}") from None

    def take_over(self) -> None:
        """Claims the folder of a run that has ended without finishing."""
        owners = self._owners()
        if not owners and self.files.status(self._temporary):
            raise self._uncertain()
        for owner in owners:
            self._require_ended(owner)
        try:
            if owners:
                self._take_lock(self._temporary)
                self.files.rename(self._mark(owners[0]), self._mark(self._token))
                self._remove_lock(owners[0])
                if self._owners() != [self._token]:  # An object store renames by copying, for every rival.
                    self.files.delete(self._mark(self._token))
                    raise Error(f"cannot resume {self.name}: another run is writing it")
            else:
                self._install(self._temporary, self._draft)
        except Error:
            if set(self._owners()) - {*owners, self._token}:
                raise Error(f"cannot resume {self.name}: another run is writing it") from None
            raise
        self.files.make_folders(f"{self.url}/{UNFINISHED}")

    @contextlib.contextmanager
    def writing_parts(self) -> Iterator[str]:
        """Claims the folder, and gives the url of one to create and fill. Its files are published at the end."""
        try:
            self.claim()
            yield self._work
            self.require_held()
            parts = [entry.url for entry in self.files.list(self._work) if SUCCESS not in name_of(entry.url)]
            self.files.move_into(parts, self.url)
            self.finish()
        except BaseException:
            self.remove()
            raise

    def require_held(self) -> None:
        if not self._is_held():
            raise Error(
                f"the output {self.name} was removed, or taken by another run, while this one wrote it"
            )

    def finish(self) -> None:
        """At every step, the folder is marked either as unfinished or as complete."""
        self.files.delete(f"{self.url}/{UNFINISHED}")
        self.files.write_bytes(f"{self.url}/{SUCCESS}", b"")
        self.remove_claim()

    def remove_claim(self) -> None:
        with contextlib.suppress(Error):  # The output is complete all the same.
            self.files.delete(self._temporary)
        self._drop_lock()

    def give_up(self) -> None:
        """Leaves the folder for any other run to take over."""
        with contextlib.suppress(Error):
            self.files.rename(self._mark(self._token), self._mark(_NOBODY))
        self._drop_lock()

    def remove(self) -> None:
        """Removes the folder if it is this run's. It is renamed first, so that no part outlasts the marks."""
        with contextlib.suppress(Error):
            if self._is_held():
                try:
                    self.files.rename(self.url, self._draft)
                except Error:  # A full disk may have no room for the new name.
                    self.files.delete(self.url)
            else:
                self.files.delete(self._work)
            self.files.delete(self._draft)
        self._drop_lock()

    def _install(self, target: str, temporary: str, *others: str) -> None:
        """Builds the marks under another name, so that they appear with the folder, in one rename."""
        try:
            self.files.make_folders(f"{temporary}/{_OWNER}{self._token}", *others)
            self._take_lock(temporary)
            self.files.rename(self._draft, target)
            # If the target has just appeared, Hadoop's client moves the draft into it, and an object store merges them.
            if self._owners() != [self._token]:
                raise Error("another run has claimed it")
        except Error:
            for url in (self._draft, f"{target}/{name_of(self._draft)}", self._mark(self._token)):
                with contextlib.suppress(Error):
                    self.files.delete(url)
            self._drop_lock()
            raise

    def _mark(self, token: str) -> str:
        return f"{self._temporary}/{_OWNER}{token}"

    def _is_held(self) -> bool:
        return self.files.status(self._mark(self._token)) is not None

    def _owners(self) -> list[str]:
        try:
            names = [name_of(entry.url) for entry in self.files.list(self._temporary)]
        except Error:
            if self.files.status(self._temporary):
                raise
            return []
        return [name.removeprefix(_OWNER) for name in names if name.startswith(_OWNER)]

    def _lock_path(self, token: str, temporary: str | None = None) -> str:
        """Only local files can be locked, so the lock for a folder elsewhere stays on the run's own machine."""
        folder = storage.local_path(temporary or self._temporary) or cache_folder("outputs")
        return os.path.join(folder, f"{token}.lock")

    def _take_lock(self, temporary: str) -> None:
        if self._is_resumable:
            path = self._lock_path(self._token, temporary)
            try:
                self._lock = open(path, "xb")  # noqa: SIM115
                fcntl.flock(self._lock, fcntl.LOCK_EX)
            except OSError:  # Without the file, a later run knows that it cannot tell.
                with contextlib.suppress(OSError):
                    os.unlink(path)

    def _drop_lock(self) -> None:
        if self._lock:
            self._remove_lock(self._token)
            self._lock.close()
            self._lock = None

    def _remove_lock(self, token: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._lock_path(token))

    def _require_ended(self, owner: str) -> None:
        if owner == _NOBODY:
            return
        try:
            with open(self._lock_path(owner), "r+b") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Error(f"cannot resume {self.name}: another run is writing it") from None
        except OSError:
            raise self._uncertain() from None

    def _uncertain(self) -> Error:
        return Error(
            f"cannot resume {self.name}: another run may still be writing it, and this machine cannot tell; "
            f"if that run has ended, remove {self.name}/{TEMPORARY} first"
        )
