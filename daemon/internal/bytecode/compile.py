"""Compiles modules, and runs none of them.

Stdin has the source of the folder's sitecustomize.py, then the paths to compile, each
after a NUL. With no paths, it compiles what lacks bytecode on the interpreter's own path.
Each result goes to stdout as its name, a NUL, its size, a NUL and its content.
"""

from __future__ import annotations

import importlib.util
import marshal
import os
import struct
import sys
import time
import warnings
from collections.abc import Iterator

# The flags say that a hash of the source follows, and that it is to be checked.
HEADER = importlib.util.MAGIC_NUMBER + struct.pack("<I", 0b11)
UNUSED = ("test", "tests", "idlelib")


def has_bytecode(path: str) -> bool:
    try:
        with open(importlib.util.cache_from_source(path), "rb") as file:
            magic, flags, date, _ = struct.unpack("<4sIII", file.read(16))
        return bool(magic == importlib.util.MAGIC_NUMBER and (flags or date == int(os.stat(path).st_mtime)))
    except (OSError, struct.error):
        return False


def lacking() -> Iterator[str]:
    for top in sys.path:
        for folder, folders, names in os.walk(top):
            folders[:] = [name for name in folders if name.isidentifier() and name not in UNUSED]
            paths = [os.path.join(folder, name) for name in names if name.endswith(".py")]
            yield from (path for path in paths if not has_bytecode(path))


def emit(path: str, source: bytes) -> int:
    code = marshal.dumps(compile(source, path, "exec", dont_inherit=True))
    data = HEADER + importlib.util.source_hash(source) + code
    name = os.fsencode(os.path.join("/", importlib.util.cache_from_source(path)))
    return sys.stdout.buffer.write(b"%s\0%d\0%s" % (name, len(data), data))


def main() -> None:
    warnings.simplefilter("ignore")
    room, deadline = int(sys.argv[1]), time.monotonic() + int(sys.argv[2])
    hook, *given = sys.stdin.buffer.read().split(b"\0")
    emit("/sitecustomize.py", hook)
    for path in [os.fsdecode(name) for name in given] or lacking():
        if room <= 0 or time.monotonic() > deadline:
            break
        try:
            with open(path, "rb") as file:
                room -= emit(path, file.read())
        except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
            continue  # a run that imports it meets the same error


main()
