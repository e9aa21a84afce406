from typing import NamedTuple


class GrepMatch(NamedTuple):
    path: str
    line_number: int
    line: str


def should_ignore_path(path: str) -> bool:
    return "node_modules" in path.split("/")


def truncate_line(line: str) -> str:
    return line[:200]
