"""The daemon's refusals, as exceptions that are also Python's own kinds of OSError."""

from typing import Any


class Error(OSError):
    """A refused or failed request. `code` is stable; `status` is HTTP's, or 0 without an answer."""

    def __init__(self, detail: str, code: str, status: int = 0) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code
        self.status = status

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.detail, self.code, self.status)


class ForbiddenError(Error, PermissionError):
    """A rule, a mount or the caller's profile does not allow the request."""


class FileMissingError(Error, FileNotFoundError):
    """The path does not exist."""


class IsAFolderError(Error, IsADirectoryError):
    """A file was needed."""


class NotAFolderError(Error, NotADirectoryError):
    """A folder was needed."""


class UnreachableError(Error, ConnectionError):
    """The daemon could not be reached, or the connection broke."""


_KINDS: dict[str, type[Error]] = {
    "file_not_found": FileMissingError,
    "is_a_folder": IsAFolderError,
    "not_a_folder": NotAFolderError,
}


def from_problem(problem: dict[str, Any]) -> Error:
    code, status = problem["code"], problem["status"]
    kind = _KINDS.get(code, ForbiddenError if status == 403 else Error)
    return kind(problem["detail"], code, status)
