"""Keeps a thread's folders on DeerFlow's host and in its workspace alike.

Each file is compared with the stamps that its two copies had when they last agreed. That tells which side
changed, without trusting either clock.
"""

import fcntl
import hashlib
import json
import logging
import os
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .._client import Client
from ._sides import USER_DATA, Host, Remote, Stamp, is_outage, reason, scan, stamp_of

logger = logging.getLogger("skilld")

FOLDERS = ("uploads", "outputs", "workspace")
_FORMAT = 1
_MAX_NOTES = 10

# The host's stamp and the workspace's; None where the file is absent.
_Pair = tuple[Stamp | None, Stamp | None]


class Mirror:
    """Several may serve one folder, in threads or processes. `limit` bounds the host's copy, in bytes."""

    def __init__(
        self, client: Client, workspace: str, user_data: Path, folders: Sequence[str], limit: int
    ) -> None:
        self._remote = Remote(client, workspace)
        self._host = Host(user_data)
        self._user_data = user_data
        self._folders = folders
        self._limit = limit
        # Beside user-data: out of a script's reach, and deleted with the thread.
        self._state = user_data.parent / "skilld-sync"
        self._draft = self._state / "draft"
        self._agreed: dict[str, _Pair] = {}
        self._room = 0
        # Not tried again until they change: each try would be another refusal in the audit log.
        self._failed: dict[str, _Pair] = {}
        self._notes: list[str] = []
        self._told: set[str] = set()

    def sync(self) -> None:
        """Copies each side's changes to the other. A file that cannot be copied becomes a note."""
        self._user_data.mkdir(parents=True, exist_ok=True)
        with self._locked("lock", fcntl.LOCK_EX):
            before = self._load()
            self._agreed = dict(before)
            try:
                self._sync()
            finally:
                self._draft.unlink(missing_ok=True)
                if self._agreed != before:
                    self._save()
                self._agreed = {}

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Surrounds a change to the workspace, and syncs after it."""
        with self._locked("running", fcntl.LOCK_SH):
            yield
            try:
                self.sync()
            except OSError as error:  # the command's output must not be lost over it
                self._note(f"Files were not copied to DeerFlow's host: {reason(error)}")

    def settle(self) -> None:
        """Syncs once more, trying again what failed, unless DeerFlow has deleted the thread."""
        self._failed, self._told = {}, set()
        if self._user_data.exists():
            self.sync()

    def take_notes(self) -> list[str]:
        """Returns what the model has not been told yet."""
        notes, self._notes = self._notes, []
        if len(notes) > _MAX_NOTES:
            notes[_MAX_NOTES:] = [f"{len(notes) - _MAX_NOTES} more notes on files are in DeerFlow's log."]
        return notes

    def _sync(self) -> None:
        host, remote = scan(self._host.items, self._folders), scan(self._remote.items, self._folders)
        for path, why in (host.unknown | remote.unknown).items():
            if why:
                self._skipped(path, why)
        self._room = self._limit - sum(stamp.size for stamp in host.files.values())
        paths = host.files.keys() | remote.files.keys() | self._agreed.keys()
        pairs = {path: (host.files.get(path), remote.files.get(path)) for path in paths}
        # Deletions first, as they make room and free names.
        for path in sorted(paths, key=lambda p: (not (p in self._agreed and None in pairs[p]), p)):
            pair = pairs[path]
            if (
                pair in (self._agreed.get(path), self._failed.get(path))
                or path.split("/")[0] not in self._folders
            ):
                continue
            if not (host.knows(path) and remote.knows(path)):
                continue
            try:
                self._reconcile(path, *pair)
            except OSError as error:
                if is_outage(error):
                    raise
                self._failed[path] = pair
                self._skipped(path, reason(error))

    def _reconcile(self, path: str, host: Stamp | None, remote: Stamp | None) -> None:
        host_was, remote_was = self._agreed.get(path, (None, None))
        if host and remote:
            if remote == remote_was:
                self._push(path)
            elif host == host_was:
                self._pull(path, host, remote)
            else:
                self._resolve(path, host, remote)
        elif host:
            if remote_was and not self._remote.is_gone(path):
                return
            # With no command running, it went with its workspace: the host's copy is the last one.
            if host == host_was and self._is_changing():
                self._host.delete(path, host)
                self._room += host.size
                del self._agreed[path]
            else:
                self._push(path)
        elif remote and remote != remote_was:
            self._pull(path, None, remote)
        else:
            if remote:
                self._remote.delete(path)
            del self._agreed[path]

    def _push(self, path: str) -> None:
        with self._host.open(path) as file:
            self._agreed[path] = stamp_of(os.fstat(file.fileno())), self._remote.upload(path, file)

    def _pull(self, path: str, host: Stamp | None, remote: Stamp) -> None:
        freed = host.size if host else 0
        self._download(path, remote, self._room + freed)
        stamp = self._host.put(path, self._draft, host)
        self._room += freed - stamp.size
        self._agreed[path] = stamp, remote

    def _download(self, path: str, remote: Stamp, room: int) -> None:
        # Sparse files and hard links can be far larger than the workspace's disk limit.
        if remote.size > room:
            raise OSError(f"the thread's files would take more than {self._limit >> 20} MiB on the host")
        self._remote.download(path, self._draft, room)

    def _resolve(self, path: str, host: Stamp, remote: Stamp) -> None:
        """Both sides changed: the newer file keeps the name, and the older is saved beside it."""
        self._download(path, remote, max(self._room, host.size if host.size == remote.size else 0))
        with self._host.open(path) as ours, self._draft.open("rb") as theirs:
            host_hash, remote_hash = (hashlib.file_digest(f, "sha256").hexdigest() for f in (ours, theirs))
        if host_hash == remote_hash:
            self._agreed[path] = host, remote
            return
        host_wins = host.modified >= remote.modified
        stem, extension = posixpath.splitext(path)
        copy = f"{stem}.conflict-{os.urandom(4).hex()}{extension}"
        self._room -= remote.size
        if host_wins:
            self._host.put(copy, self._draft, None)
            self._push(path)
        else:
            self._host.link(path, copy)
            self._agreed[path] = self._host.put(path, self._draft, host), remote
        self._note(
            f"{USER_DATA + path!r} was also changed outside; the older version is {USER_DATA + copy!r}"
        )
        self._push(copy)

    def _skipped(self, path: str, why: str) -> None:
        self._note(f"{USER_DATA + path!r} is not copied between the sandbox and DeerFlow's host: {why}")

    def _note(self, note: str) -> None:
        if note not in self._told:
            self._told.add(note)
            self._notes.append(note)
            logger.warning("%s", note)

    def _is_changing(self) -> bool:
        try:
            with self._locked("running", fcntl.LOCK_EX | fcntl.LOCK_NB):
                return False
        except BlockingIOError:
            return True

    @contextmanager
    def _locked(self, name: str, operation: int) -> Iterator[None]:
        self._state.mkdir(exist_ok=True)
        with (self._state / name).open("a") as file:
            fcntl.flock(file, operation)
            yield

    def _load(self) -> dict[str, _Pair]:
        try:
            state = json.loads((self._state / "state.json").read_bytes())
            if state["format"] == _FORMAT:
                return {
                    path: (Stamp(*host), Stamp(*remote)) for path, (host, remote) in state["files"].items()
                }
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            pass
        return {}  # safe: files are then compared by content, and none is deleted

    def _save(self) -> None:
        self._draft.write_text(json.dumps({"format": _FORMAT, "files": self._agreed}))
        self._draft.replace(self._state / "state.json")
