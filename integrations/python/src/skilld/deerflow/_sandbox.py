"""DeerFlow's sandbox methods, on one workspace."""

import io
import posixpath
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from deerflow.sandbox.exceptions import SandboxError
from deerflow.sandbox.sandbox import Sandbox
from deerflow.sandbox.search import GrepMatch, should_ignore_path, truncate_line

from .._agent import MAX_TEXT, describe, exit_code, explain, with_notes
from .._client import Client
from .._errors import Error, FileMissingError, ForbiddenError, IsAFolderError, NotAFolderError
from .._runs import run
from .._thread_session import ThreadSession
from .._types import FileList
from ._command import is_helper, unwrap
from ._mirror import Mirror

_MAX_DOWNLOAD = 100 << 20  # as DeerFlow's own sandboxes
_APART = (
    "DeerFlow gave this command secrets, so it ran apart from your earlier commands: on the same files, but"
    " without their processes, ports and variables."
)


# DeerFlow's tools show the model the words of a SandboxError only; its other callers go by OSError's kinds.
class _FailedError(SandboxError, OSError):
    pass


class _DeniedError(SandboxError, PermissionError):
    pass


class SkilldSandbox(Sandbox):
    def __init__(
        self,
        client: Client,
        workspace: str,
        mirror: Mirror | None,
        env: dict[str, str],
        detect_skill: bool = True,
        sessions: bool = True,
    ) -> None:
        # DeerFlow rewrites paths to the host's for an id that starts with "local".
        super().__init__(f"skilld:{workspace}")
        self.workspace = workspace
        self.mirror = mirror
        self.session = ThreadSession(client, workspace) if sessions else None
        self._client = client
        self._env = env
        self._detect_skill = detect_skill
        self._appending = threading.Lock()

    def execute_command(
        self, command: str, env: dict[str, str] | None = None, timeout: float | None = None
    ) -> str:
        options = unwrap(command, self._env | (env or {}))
        for name in options["env"]:
            if not (name.isascii() and name.isidentifier()):
                raise ValueError(f"{name!r} cannot name an environment variable")
        options |= {"detect_skill": self._detect_skill, "workspace": self.workspace}
        # A call's `env` holds one user's secrets, which a session's other processes could read.
        helper = is_helper(command)
        session = None if env or helper else self.session
        with self._synced(changes=True):
            result = run(self._client, options, timeout, session)
        notes = session.take_notes() if session else []
        if env and result.status != "ok" and self.session and self.session.id:
            notes.append(_APART)
        if self.mirror and not helper:  # the model never sees a helper's output
            notes += self.mirror.take_notes()
        output = with_notes(describe(result), notes)
        if code := exit_code(result):
            output = output.removesuffix("\n") + f"\nExit Code: {code}"
        return output or "(no output)"

    def end_session(self) -> None:
        if self.session:
            self.session.end()

    def read_file(self, path: str, start_line: int | None = None, end_line: int | None = None) -> str:
        with self._synced():
            data = self._client.read_file(self.workspace, path, max_size=MAX_TEXT)
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig")
        if start_line is None and end_line is None:
            return text.read()
        return "".join(text.readlines()[max(start_line or 1, 1) - 1 : end_line]).removesuffix("\n")

    def download_file(self, path: str) -> bytes:
        if not posixpath.normpath(path).startswith("/mnt/user-data/"):
            raise _DeniedError(f"{path!r} is not under /mnt/user-data")
        with self._synced():
            return self._client.read_file(self.workspace, path, max_size=_MAX_DOWNLOAD)

    def write_file(self, path: str, content: str, append: bool = False) -> None:
        with self._synced(changes=True), self._appending:
            before = b""
            if append:
                with suppress(FileMissingError):
                    before = self._client.read_file(self.workspace, path, max_size=MAX_TEXT)
            self._client.write_file(self.workspace, path, before + content.encode())

    def update_file(self, path: str, content: bytes) -> None:
        with self._synced(changes=True):
            self._client.write_file(self.workspace, path, content)

    def list_dir(self, path: str, max_depth: int = 2) -> list[str]:
        with self._synced():
            return sorted(self._tree(self._client.list_files(self.workspace, path), max_depth))

    def _tree(self, listing: FileList, depth: int) -> Iterator[str]:
        for item in listing.files:
            if depth < 1 or should_ignore_path(posixpath.basename(item.path)):
                continue
            yield item.path + ("/" if item.type == "folder" else "")
            if item.type == "folder" and depth > 1:
                with suppress(ForbiddenError, FileMissingError):
                    yield from self._tree(self._client.list_files(self.workspace, item.path), depth - 1)
        if listing.truncated and listing.files:
            yield posixpath.dirname(listing.files[0].path) + "/... (too many items to list them all)"

    def glob(
        self, path: str, pattern: str, *, include_dirs: bool = False, max_results: int = 200
    ) -> tuple[list[str], bool]:
        with self._synced():
            found = self._client.glob(self.workspace, _at_any_depth(pattern), path)
        paths = [
            item.path
            for item in found.files
            if (item.type == "file" or (include_dirs and item.type == "folder")) and _wanted(item.path, path)
        ]
        return paths[:max_results], found.truncated or len(paths) > max_results

    def grep(
        self,
        path: str,
        pattern: str,
        *,
        glob: str | None = None,
        literal: bool = False,
        case_sensitive: bool = False,
        max_results: int = 100,
    ) -> tuple[list[GrepMatch], bool]:
        with self._synced():
            found = self._client.grep(
                self.workspace,
                pattern,
                path,
                regexp=not literal,
                ignore_case=not case_sensitive,
                include=_at_any_depth(glob) if glob else "",
            )
        matches = [
            GrepMatch(m.path, m.line, truncate_line(m.text)) for m in found.matches if _wanted(m.path, path)
        ]
        return matches[:max_results], found.truncated or len(matches) > max_results

    @contextmanager
    def _synced(self, *, changes: bool = False) -> Iterator[None]:
        """Brings the host's files in first, and any changes out afterwards."""
        try:
            if self.mirror:
                self.mirror.sync()
            with self.mirror.changing() if self.mirror and changes else nullcontext():
                yield
        except (FileMissingError, IsAFolderError, NotAFolderError):
            raise
        except ForbiddenError as error:
            raise _DeniedError(explain(error)) from error
        except Error as error:
            raise _FailedError(explain(error)) from error


def _at_any_depth(pattern: str) -> str:
    """DeerFlow matches a relative pattern against the end of a path."""
    return pattern if pattern.startswith(("/", "**/")) else f"**/{pattern}"


def _wanted(path: str, root: str) -> bool:
    return not should_ignore_path(path.removeprefix(posixpath.normpath(root)))
