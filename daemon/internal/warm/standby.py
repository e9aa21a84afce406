"""Makes the imports of a plan, waits for the run, and returns to let Python start the script.

It leaves no module of its own imported, and opens no file of the workspace.
"""

import _imp
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable


def describe(path: str) -> object:
    """Returns what trial.py noted of one of the skill's files or folders."""
    try:
        if os.path.isdir(path):
            return sorted(os.listdir(path))
        with open(path, "rb") as file:
            return _imp.source_hash(0, file.read())
    except OSError:
        return None


def dates(folders: "Iterable[str]") -> "dict[str, int]":
    return {folder: os.stat(folder).st_ctime_ns if os.path.exists(folder) else 0 for folder in folders}


def input_waiter(skills: str) -> "Callable[[int], object]":
    path, had = sys.path[:], "select" in sys.modules
    sys.path[:] = [entry for entry in path if not entry.startswith(skills)]
    import select

    sys.path[:] = path
    if not had:
        del sys.modules["select"]
    poll = select.poll()
    poll.register(0)
    return poll.poll


def main(receive: "Callable[[], list[bytes]]", plan: str, skills: str) -> None:
    first, imports, own = eval(plan)
    environment, script = dict(os.environb), sys.modules["__main__"]
    with open("/proc/self/cmdline", "rb") as file:
        command = file.read().split(b"\0")[:-1]
    await_input, before = input_waiter(skills), set(sys.modules)

    def outdated() -> bool:
        return any(describe(path) != was for path, was in own.items())

    # Python sets these two only later.
    sys.path[:0], script.__file__ = first, sys.argv[0]
    for statement in imports:
        exec(statement, {"__name__": "__main__"})
    del sys.path[: len(first)], script.__file__

    specs = [
        getattr(module, "__spec__", None) for name, module in list(sys.modules.items()) if name not in before
    ]
    files = [spec.origin for spec in specs if spec and spec.has_location]
    if outdated() or any(file.startswith(skills) for file in files):
        raise RuntimeError("the skill has changed")
    # An upgrade on the host replaces files, which dates their folders.
    libraries = dates({*sys.path, *map(os.path.dirname, files)})
    for stream in sys.stdout, sys.stderr:
        stream.flush()
        os.write(stream.fileno(), b"\0")

    patience, *arguments = receive()
    # A script may look for input without waiting, which has always come by the end of a cold start.
    await_input(int(patience))
    if outdated() or dates(libraries) != libraries:
        os.execve(sys.executable, command + arguments, environment)
    for argv in sys.argv, getattr(sys, "orig_argv", []):
        argv.extend(map(os.fsdecode, arguments))
    if "logging" in sys.modules:
        logging = vars(sys.modules["logging"])
        clock = logging["time"]
        # From this it counts a record's relativeCreated.
        logging["_startTime"] = clock.time_ns() if isinstance(logging["_startTime"], int) else clock.time()
