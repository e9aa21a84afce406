"""A sandbox backend for deepagents: `create_deep_agent(backend=SkilldSandbox(client, "name"))`."""

import base64
import io
import posixpath
import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Self

from deepagents.backends import protocol

from ._agent import MAX_TEXT, REFUSED, describe, exit_code, explain, with_notes
from ._client import Client
from ._errors import Error, ForbiddenError
from ._runs import run, run_async
from ._thread_session import ThreadSession
from ._types import FileInfo, Options, Result
from ._wire import WORKSPACE_DIR

__all__ = ["SkilldSandbox"]

# deepagents puts long results and old messages in folders of the root, which is read-only.
_OFFLOADED = re.compile(r"/(large_tool_results|conversation_history)(/|$)")
_OFFLOAD_DIR = WORKSPACE_DIR + "/.deepagents"
# deepagents expects base64 for these, whatever their bytes are.
_MEDIA = re.compile(
    r"\.(3gpp|aac|aiff|avi|flac|flv|gif|hei[cf]|jpe?g|mkv|mov|mp[34]|mpe?g|ogg|pdf|png|pptx?|wav|web[mp]|wmv)$",
    re.IGNORECASE,
)
# A forgotten thread's session is found again in the daemon's list, or ends when it is idle.
_MAX_REMEMBERED = 4096
_FILE_ERRORS = {
    "file_not_found": "file_not_found",
    "is_a_folder": "is_directory",
    "not_a_folder": "invalid_path",
    "invalid_path": "invalid_path",
    "symlink_loop": "invalid_path",
}


class SkilldSandbox(protocol.SandboxBackendProtocol):
    """Runs commands in skilld's sandboxes, and reaches files through the daemon's file API.

    `workspace` is a name, or a function that is asked for one at each call, so that one agent can serve
    many threads. `env` is added to every run. Unless `detect_skill` is off, a command that only starts a
    skill's script runs as that script, with the skill's grants. Unless `sessions` is off, each workspace's
    commands share a session where the daemon allows one.
    """

    def __init__(
        self,
        client: Client,
        workspace: str | Callable[[], str],
        *,
        env: Mapping[str, str] | None = None,
        detect_skill: bool = True,
        sessions: bool = True,
    ) -> None:
        self._client = client
        self._name = workspace
        self._env = dict(env or {})
        self._detect_skill = detect_skill
        self._use_sessions = sessions
        self._sessions: OrderedDict[str, ThreadSession] = OrderedDict()
        self._lock = threading.Lock()
        # A model's parallel edits of one file would otherwise undo each other.
        self._editing = threading.Lock()

    @property
    def id(self) -> str:
        return f"skilld:{self._name}" if isinstance(self._name, str) else "skilld"

    @property
    def workspace(self) -> str:
        name = self._name if isinstance(self._name, str) else self._name()
        if not name:
            raise ValueError("the workspace's name is empty, so no file would outlast its command")
        return name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the sessions, with their processes. The workspaces stay, and a later command opens another."""
        with self._lock:
            sessions, self._sessions = self._sessions, OrderedDict()
        for session in sessions.values():
            session.end()

    def execute(self, command: str, *, timeout: int | None = None) -> protocol.ExecuteResponse:
        options = self._command(command)
        return self._run(options, timeout, self._session(options["workspace"]))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> protocol.ExecuteResponse:
        options = self._command(command)
        session = self._session(options["workspace"])
        # Not the inherited thread, which would let a cancelled command run on. A client serves one
        # event loop, and callers use many.
        try:
            async with self._client.as_async() as client:
                return _response(await run_async(client, options, timeout, session), session)
        except Error as error:
            return _response(error, session)

    def run_script(self, skill: str, script: str, args: Sequence[str] = ()) -> protocol.ExecuteResponse:
        """Runs a skill's script with that skill's image, rules and grants, apart from the model's session."""
        return self._run(self._options({"skill": skill, "script": script, "args": args}), None, None)

    def _run(
        self, options: Options, timeout: int | None, session: ThreadSession | None
    ) -> protocol.ExecuteResponse:
        try:
            return _response(run(self._client, options, timeout, session), session)
        except Error as error:
            return _response(error, session)

    def _command(self, command: str) -> Options:
        return self._options({"command": command, "detect_skill": self._detect_skill})

    def _options(self, what: Options) -> Options:
        return {**what, "workspace": self.workspace, "env": self._env}

    def _session(self, workspace: str) -> ThreadSession | None:
        if not self._use_sessions:
            return None
        with self._lock:
            session = self._sessions.setdefault(workspace, ThreadSession(self._client, workspace))
            self._sessions.move_to_end(workspace)
            if len(self._sessions) > _MAX_REMEMBERED:
                self._sessions.popitem(last=False)
        return session

    def ls(self, path: str) -> protocol.LsResult:
        try:
            listing = self._client.list_files(self.workspace, _real(path))
        except Error as error:
            return protocol.LsResult(error=_folder_error(path, error))
        if listing.truncated:
            return protocol.LsResult(error=f"{path!r} has too many items to list; use glob")
        return protocol.LsResult(entries=[_info(item) for item in listing.files])

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> protocol.ReadResult:
        try:
            data = self._client.read_file(self.workspace, _real(file_path), max_size=MAX_TEXT)
        except Error as error:
            kind = "not_a_file: " if error.code in ("is_a_folder", "not_a_regular_file") else ""
            return protocol.ReadResult(error=kind + explain(error))
        if _MEDIA.search(file_path) or b"\0" in data:
            return protocol.ReadResult(
                file_data={"content": base64.b64encode(data).decode(), "encoding": "base64"}
            )
        return _page(data, max(offset, 0), limit)

    def write(self, file_path: str, content: str) -> protocol.WriteResult:
        try:
            with self._editing:
                self._client.write_file(self.workspace, _real(file_path), content)
        except Error as error:
            return protocol.WriteResult(error=f"Error: {explain(error)}")
        return protocol.WriteResult(path=file_path)

    def edit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> protocol.EditResult:
        try:
            with self._editing:
                data = self._client.read_file(self.workspace, _real(file_path), max_size=MAX_TEXT)
                data, count = _replace(data, old_string, new_string, replace_all)
                self._client.write_file(self.workspace, _real(file_path), data)
        except Error as error:
            return protocol.EditResult(error=f"Error: {explain(error)}")
        except ValueError as error:
            return protocol.EditResult(error=f"Error: {error}")
        return protocol.EditResult(path=file_path, occurrences=count)

    def delete(self, file_path: str) -> protocol.DeleteResult:
        try:
            self._client.delete_file(self.workspace, _real(file_path), recursive=True)
        except Error as error:
            return protocol.DeleteResult(error=f"Error: {explain(error)}")
        return protocol.DeleteResult(path=file_path)

    def glob(self, pattern: str, path: str | None = None) -> protocol.GlobResult:
        root = _real(path) if path else "/" if pattern.startswith("/") else WORKSPACE_DIR
        anchored = "/" in pattern
        try:
            found = self._client.glob(
                self.workspace, pattern.lstrip("/") if anchored else f"**/{pattern}", root
            )
        except Error as error:
            return protocol.GlobResult(error=_folder_error(path or root, error))
        # deepagents' wildcards skip dot files, and skilld's do not.
        wants_dots = re.search(r"(^|[/{,])\.[^/]", pattern)
        matches = []
        for item in found.files:
            name = item.path.removeprefix(root) if anchored else posixpath.basename(item.path)
            if item.type == "file" and (wants_dots or "/." not in "/" + name):
                matches.append(_info(item))
        return protocol.GlobResult(matches=matches, truncated=found.truncated)

    def grep(
        self, pattern: str, path: str | None = None, glob: str | None = None, *, max_count: int | None = None
    ) -> protocol.GrepResult:
        root, include = _real(path or WORKSPACE_DIR), glob or ""
        try:
            found = self._client.grep(
                self.workspace, pattern, root, include=include.lstrip("/"), max_matches=max_count or 0
            )
        except Error as error:
            return protocol.GrepResult(error=explain(error))
        top_only = include.rfind("/") == 0
        matches: list[protocol.GrepMatch] = [
            {"path": _shown(match.path), "line": match.line, "text": match.text}
            for match in found.matches
            if not top_only or posixpath.dirname(match.path) == posixpath.normpath(root)
        ]
        return protocol.GrepResult(matches=matches[:max_count], truncated=found.truncated)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[protocol.FileUploadResponse]:
        responses = []
        for path, content in files:
            try:
                self._client.write_file(self.workspace, _real(path), content)
                responses.append(protocol.FileUploadResponse(path=path))
            except Error as error:
                responses.append(protocol.FileUploadResponse(path=path, error=_file_error(error)))
        return responses

    def download_files(self, paths: list[str]) -> list[protocol.FileDownloadResponse]:
        responses = []
        for path in paths:
            try:
                content = self._client.read_file(self.workspace, _real(path), max_size=1 << 30)
                responses.append(protocol.FileDownloadResponse(path=path, content=content))
            except Error as error:
                responses.append(protocol.FileDownloadResponse(path=path, error=_file_error(error)))
        return responses


def _real(path: str) -> str:
    return _OFFLOAD_DIR + path if _OFFLOADED.match(path) else path


def _shown(path: str) -> str:
    short = path.removeprefix(_OFFLOAD_DIR)
    return short if _OFFLOADED.match(short) else path


def _response(outcome: Result | Error, session: ThreadSession | None) -> protocol.ExecuteResponse:
    notes = session.take_notes() if session else []
    if isinstance(outcome, Error):
        return protocol.ExecuteResponse(with_notes("", [explain(outcome), *notes]), REFUSED)
    output = with_notes(describe(outcome), notes)
    return protocol.ExecuteResponse(output, exit_code(outcome), outcome.truncated)


def _file_error(error: Error) -> str:
    if isinstance(error, ForbiddenError):
        return "permission_denied"
    return _FILE_ERRORS.get(error.code, explain(error))


def _folder_error(path: str, error: Error) -> str:
    """Callers compare these with the words of deepagents' own sandboxes. A rule's refusal keeps its cause."""
    code = {"file_not_found": "path_not_found", "permission_denied": "permission_denied"}.get(error.code)
    return f"Path '{path}': {code}" if code else explain(error)


def _info(item: FileInfo) -> protocol.FileInfo:
    return {
        "path": _shown(item.path),
        "is_dir": item.type == "folder",
        "size": item.size,
        "modified_at": item.modified.isoformat(),
    }


def _page(data: bytes, offset: int, limit: int) -> protocol.ReadResult:
    if limit <= 0:
        return protocol.ReadResult(file_data={"content": "", "encoding": "utf-8"}, no_lines_requested=True)
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace").readlines()
    if not lines:
        return protocol.ReadResult(file_data={"content": "", "encoding": "utf-8"})
    if offset >= len(lines):
        return protocol.ReadResult(error=f"offset {offset} is past the file's {len(lines)} lines")
    end = min(offset + limit, len(lines))
    return protocol.ReadResult(
        file_data={"content": "".join(lines[offset:end]), "encoding": "utf-8"},
        total_lines=len(lines),
        start_line=offset + 1,
        end_line=end,
        next_offset=end if end < len(lines) else None,
    )


def _replace(data: bytes, old_text: str, new_text: str, every: bool) -> tuple[bytes, int]:
    """Works on bytes, so that all outside the match stays as it is."""
    if not old_text:
        raise ValueError("old_string is empty")
    old, new = old_text.encode(), new_text.encode()
    # The model was shown LF. In a file of both kinds, lines that do end with LF are matched first.
    old_crlf, new_crlf = (re.sub(rb"\r?\n", b"\r\n", text) for text in (old, new))
    matches_lf = old != old_crlf and re.search(rb"(?<!\r)" + re.escape(old), data)
    if b"\r\n" in data and old_crlf in data and not matches_lf:
        old, new = old_crlf, new_crlf
    count = data.count(old)
    if count == 0:
        raise ValueError("old_string was not found in the file")
    if count > 1 and not every:
        raise ValueError(
            f"old_string is in the file multiple times ({count}); add lines around it, or set replace_all"
        )
    return data.replace(old, new), count
