from dataclasses import dataclass
from typing import Any

FileInfo = dict[str, Any]
GrepMatch = dict[str, Any]


class SandboxBackendProtocol:
    pass


@dataclass
class ExecuteResponse:
    output: str
    exit_code: int | None = None
    truncated: bool = False


@dataclass(kw_only=True)
class _Fallible:
    error: str | None = None


@dataclass(kw_only=True)
class _AtPath(_Fallible):
    path: str | None = None


WriteResult = _AtPath
DeleteResult = _AtPath
FileUploadResponse = _AtPath


@dataclass(kw_only=True)
class FileDownloadResponse(_AtPath):
    content: bytes | None = None


@dataclass(kw_only=True)
class EditResult(_AtPath):
    occurrences: int | None = None


@dataclass(kw_only=True)
class LsResult(_Fallible):
    entries: list[FileInfo] | None = None


@dataclass(kw_only=True)
class GlobResult(_Fallible):
    matches: list[dict[str, Any]] | None = None
    truncated: bool = False


GrepResult = GlobResult


@dataclass(kw_only=True)
class ReadResult(_Fallible):
    file_data: dict[str, str] | None = None
    total_lines: int | None = None
    start_line: int | None = None
    end_line: int | None = None
    next_offset: int | None = None
    no_lines_requested: bool = False
