"""Runs the code of skilld's that comes first on stdin, before Python opens the script."""

import os
import sys


def receive() -> "list[bytes]":
    """Reads one message, and nothing of the input that follows it."""

    def read(size: int) -> bytes:
        data = b""
        while len(data) < size:
            data += os.read(0, size - len(data)) or os._exit(1)
        return data

    return read(int(read(10))).split(b"\0")


# After an error Python would go on to the script, which nobody has asked for yet.
try:
    here = os.path.dirname(__file__)
    sys.path.remove(here)
    sys.path_importer_cache.pop(here, None)
    os.environ["PYTHONPATH"] = os.environ["PYTHONPATH"][len(here) + 1 :]

    ours = sys.modules.pop("sitecustomize")
    try:
        import sitecustomize  # noqa: F401
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
        sys.modules["sitecustomize"] = ours

    source, *arguments = receive()
    program: "dict[str, object]" = {"__name__": "skilld"}
    # Its own imports must not find a skill's modules. The last argument is where those are.
    path = sys.path[:]
    sys.path[:] = [entry for entry in path if not entry.startswith(os.fsdecode(arguments[-1]))]
    exec(source, program)
    sys.path[:] = path
    program["main"](receive, *map(os.fsdecode, arguments))  # type: ignore[operator]
except BaseException as error:
    os.write(2, repr(error).encode())
    os._exit(1)
