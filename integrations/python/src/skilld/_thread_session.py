"""The session that an adapter keeps for one conversation thread, where the daemon allows one."""

import logging
import shlex
import threading
import time
from contextlib import suppress

from ._client import Client
from ._errors import Error, UnreachableError
from ._wire import WORKSPACE_DIR, unless_session_gone

logger = logging.getLogger("skilld")

# How long it takes an adapter to notice that sessions were turned on, in seconds.
_ASK_AGAIN = 60


class ThreadSession:
    """Opens a session on a workspace at the first command, and another once that has ended. Thread-safe."""

    def __init__(self, client: Client, workspace: str) -> None:
        self._client = client
        self._workspace = workspace
        self._lock = threading.Lock()
        self._ask_at = 0.0
        self._loss = ""
        self.id = ""
        # Where the model believes that it is. A session that has ended no longer tells.
        self._folder = WORKSPACE_DIR

    def open(self) -> str:
        """Returns the session's id, which is empty if there cannot be one now."""
        with self._lock:
            if not self.id and time.monotonic() >= self._ask_at:
                try:
                    self.id = self._find_or_open()
                except UnreachableError:
                    raise
                except Error as error:
                    if error.code != "session_limit":
                        self._ask_at = time.monotonic() + _ASK_AGAIN
                    if error.code != "route_not_found":  # an older daemon
                        logger.warning("%s runs without a session: %s", self._workspace, error)
            return self.id

    def _find_or_open(self) -> str:
        listing = self._client.sessions()
        # The thread may have one from another worker, or from before this program's restart.
        for info in listing.sessions:
            if info.workspace == self._workspace and not info.skill:
                return info.id
        if listing.max == 0:
            self._ask_at = time.monotonic() + _ASK_AGAIN
        if len(listing.sessions) >= listing.max:  # asking would only put a refusal in the audit log
            return ""
        session = self._client.open_session(workspace=self._workspace)
        if self._folder != WORKSPACE_DIR:
            with suppress(Error):
                session.execute(command=f"cd {shlex.quote(self._folder)}")
        return session.id

    def replace(self, ended: str, error: Error) -> str:
        """Follows a session that has ended with a new one, if it can. Returns the folder that it was in."""
        with self._lock:
            if self.id == ended:  # else a parallel command came first
                # Until its processes are gone, it is still listed and counted.
                with unless_session_gone():
                    self._client.end_session(ended)
                self.id = ""
                why = error.detail.partition(": ")[2].removesuffix("; open a new one")
                self._loss = why if error.code == "session_ended" else "the daemon was restarted"
            folder = self._folder
        self.open()
        return folder

    def note_folder(self, session: str, folder: str) -> None:
        """Learns where a command has left a session."""
        if folder and session == self.id:
            self._folder = folder

    def take_notes(self) -> list[str]:
        """Returns what the model has not been told yet."""
        # No lock: an event loop calls this, and must not wait while a session is opened.
        why, self._loss = self._loss, ""
        if not why:
            return []
        notes = [
            f"The shell session of your earlier commands has ended: {why}. Its background processes and"
            " exported variables are gone. Files are kept."
        ]
        if not self.id:
            self._folder = WORKSPACE_DIR
            notes.append(
                f"No new session could be opened. For now, each later command starts in {WORKSPACE_DIR},"
                " and its processes and variables end with it."
            )
        return notes

    def end(self) -> None:
        """Ends the session, if there is one. If the daemon cannot be asked, it ends when it is idle."""
        with self._lock:
            ended, self.id, self._folder = self.id, "", WORKSPACE_DIR
        try:
            with unless_session_gone():
                if ended:
                    self._client.end_session(ended)
        except Error as error:
            logger.warning("the session of %s was not ended: %s", self._workspace, error)
