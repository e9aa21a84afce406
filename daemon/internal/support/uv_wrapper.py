#!/usr/bin/env python3
"""Stands on PATH for uv and uvx, and for pip where the image has none.

A request for packages that the sandbox has is answered from those. All else goes
to uv itself or, on an image without it, to pip.
"""

from __future__ import annotations

import contextlib
import getopt
import importlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any, NoReturn

TOOL = Path(sys.argv[0]).name
OTHER_DIRS = [d for d in os.get_exec_path() if d != "/.skilld-support/bin"]
REAL = shutil.which(TOOL, path=os.pathsep.join(OTHER_DIRS))
ONLINE = "pip" in os.environ.get("SKILLD_INDEXES", "")
# Options that do not change which packages are wanted, in getopt's notation.
NEUTRAL = """quiet verbose offline no-progress no-cache no-cache-dir no-config color= frozen locked
    isolated active no-dev no-default-groups no-group= system user break-system-packages upgrade
    python= disable-pip-version-check"""
SHORT = {"-w": "--with", "-m": "--module", "-s": "--script", "-p": "--python", "-r": "--requirement"}
PROJECT = "directory= project= extra= all-extras group="
ENTRY_POINT = """import sys, importlib.metadata
value = sys.argv[1]
del sys.argv[:2]
sys.exit(importlib.metadata.EntryPoint("", value, "").load()())"""
FIRST_DIR, FIRST_ENV = os.getcwd(), dict(os.environ)


def hand_over() -> NoReturn:
    if REAL:
        os.chdir(FIRST_DIR)
        os.execve(REAL, [REAL, *sys.argv[1:]], FIRST_ENV)
    print(f"skilld: the image has no {TOOL}, and this command needs the real one", file=sys.stderr)
    sys.exit(127)


def library(*names: str) -> Any:
    """Return the first of the modules that this Python has, or None."""
    for name in names:
        try:
            return importlib.import_module(name)
        except ImportError:
            pass
    return None


def parse(args: list[str], known: str, anywhere: bool = False) -> tuple[dict[str, list[str]], list[str]]:
    read = getopt.gnu_getopt if anywhere else getopt.getopt
    pairs, rest = read(args, "qvnUmsw:p:r:", f"{NEUTRAL} {known}".split())
    options: dict[str, list[str]] = {}
    for name, value in pairs:
        options.setdefault(SHORT.get(name, name), []).append(value)
    # With an index, uv can fetch another Python, or a newer version.
    if REAL and ONLINE and options.keys() & {"--python", "--upgrade", "-U"}:
        hand_over()
    return options, rest


def read_toml(text: str) -> Any:
    toml = library("tomllib", "tomli", "pip._vendor.tomli")
    return toml.loads(text) if toml else {}


def read_requirements(files: list[str]) -> list[str]:
    found = []
    for file in map(Path, files):
        for line in file.read_text("utf-8-sig").replace("\\\n", " ").splitlines():
            line = re.sub(r"(^|\s)(#|--hash).*", "", line).strip()
            if line.startswith("-r "):
                found += read_requirements([str(file.parent / line[3:].strip())])
            elif line and not re.match(r"-[ic]|--(extra-)?index-url", line):
                found.append(line)
    return found


def script_block(file: str) -> Any:
    """Return a script's inline metadata (PEP 723), or None."""
    text = Path(file).read_text("utf-8-sig", "replace")
    block = re.search(r"(?m)^# /// script[ \t]*\n((?:#(?: .*)?\n)*)# ///[ \t]*$", text)
    return block and read_toml(re.sub(r"(?m)^# ?", "", block[1]))


def is_there(line: str, path: list[str], extra: str = "", seen: tuple[str, ...] = ()) -> bool:
    requirements = library("packaging.requirements", "pip._vendor.packaging.requirements")
    named = re.match(r"(\w[\w.-]*)\s*($|[\[(<>=!~;@])", line)
    if not named or named[1].endswith((".whl", ".zip", ".gz")):
        return False
    found = next(iter(metadata.distributions(name=named[1], path=path)), None)
    if not requirements:
        return found is not None
    wanted = requirements.Requirement(line)
    if line in seen or (wanted.marker and not wanted.marker.evaluate({"extra": extra})):
        return True
    if found is None or not wanted.specifier.contains(found.version, prereleases=True):
        return False
    for_extras = [each for each in found.requires or [] if "extra" in each.partition(";")[2]]
    return all(is_there(each, path, name, (*seen, line)) for name in wanted.extras for each in for_extras)


def missing(wanted: list[str]) -> list[str]:
    """Return the requirements that the python3 on PATH lacks, and leave a line for the run's hint."""
    path = sys.path
    if wanted and os.environ.get("VIRTUAL_ENV", sys.prefix) != sys.prefix:
        ask = ["python3", "-c", "import sys; print(*sys.path, sep='\\n')"]
        path = subprocess.check_output(ask, text=True).splitlines()
    lacking = [line for line in wanted if not is_there(line, path)]
    if lacking and not ONLINE and not any("/" in line or line[0] in ".-" for line in lacking):
        print(
            f"skilld: these pip packages are not prepared: {json.dumps(lacking)}", file=sys.stderr, flush=True
        )
    return lacking


def prepend(variable: str, *dirs: Path) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [*map(str, dirs), os.environ.get(variable)]))


def activate(venv: Path) -> None:
    if (venv / "bin/python3").exists():
        os.environ["VIRTUAL_ENV"] = str(venv)
        prepend("PATH", venv / "bin")


def find_project(options: dict[str, list[str]]) -> tuple[Path, Any, list[str]]:
    """Return the project's folder, its pyproject.toml, and its requirements."""
    start = Path(options.get("--project", ["."])[-1]).resolve()
    root = next((d for d in [start, *start.parents] if (d / "pyproject.toml").is_file()), None)
    if root is None or "--no-project" in options:
        return start, {}, []
    file = read_toml((root / "pyproject.toml").read_text("utf-8-sig"))
    extras = file.get("project", {}).get("optional-dependencies", {})
    lists = [file.get("project", {}).get("dependencies", [])]
    lists += [extras[name] for name in (extras if "--all-extras" in options else options.get("--extra", []))]
    lists += [file["dependency-groups"][name] for name in options.get("--group", [])]
    return root, file, [line for lines in lists for line in lines if isinstance(line, str)]


def given(options: dict[str, list[str]]) -> list[str]:
    lines = [
        line for value in options.get("--with", []) for line in re.split(r",\s*(?=\w)(?![^\[]*\])", value)
    ]
    return lines + read_requirements(
        options.get("--with-requirements", []) + options.get("--requirement", [])
    )


def start(command: list[str], wanted: list[str]) -> NoReturn:
    lacking = missing(wanted)
    if not lacking and shutil.which(command[0]):
        os.execvp(command[0], command)
    if REAL:
        hand_over()
    with tempfile.TemporaryDirectory() as target:
        install = ["python3", "-I", "-m", "pip", "install", "--quiet", "--target", target, "--"]
        if lacking and subprocess.call(install + lacking, stdout=sys.stderr) != 0:
            sys.exit(1)
        prepend("PYTHONPATH", Path(target))
        prepend("PATH", Path(target, "bin"))
        if not shutil.which(command[0]):
            print(f"{TOOL}: 1: {command[0]}: not found", file=sys.stderr)
            sys.exit(127)
        status = subprocess.call(command)
    sys.exit(128 - status if status < 0 else status)


def run(args: list[str]) -> NoReturn:
    options, command = parse(args, PROJECT + " with= with-requirements= script module no-project no-sync")
    os.chdir(options.get("--directory", ["."])[-1])
    first, wanted = command[0], given(options)
    if "--module" in options:
        command = ["python3", "-m", *command]
    elif "--script" in options or first == "-" or first.lower().endswith((".py", ".pyw")):
        command = ["python3", *command]
        block = script_block(first) if os.path.isfile(first) else None
        if block is not None:
            start(command, wanted + block.get("dependencies", []))
    elif first == "python":
        command[0] = "python3"
    root, project, lines = find_project(options)
    # Anybody may have left a project in the workspace, and it is not a skill's.
    foreign = command[0] != first and os.path.isfile(first) and root not in Path(first).resolve().parents
    if foreign and not options.keys() & {"--project", "--directory"}:
        start(command, wanted)
    activate(root / ".venv")
    if "build-system" in project or project.get("tool", {}).get("uv", {}).get("package"):
        prepend("PYTHONPATH", root / "src" if (root / "src").is_dir() else root)
    entry = project.get("project", {}).get("scripts", {}).get(first)
    if entry:
        command = ["python3", "-c", ENTRY_POINT, entry, *command]
    start(command, wanted if "--no-sync" in options else wanted + lines)


def run_tool(args: list[str]) -> NoReturn:
    options, command = parse(args, "from= with= with-requirements=")
    wanted = options.get("--from", [command[0]])[-1]
    if ONLINE and REAL and wanted.endswith("@latest"):
        hand_over()
    wanted = re.sub(r"@(?=\d)", "==", re.sub("@latest$", "", wanted))
    command[0] = re.split(r"[@\[<>=~]", command[0])[0]
    # The image or a conda package may have the program, with no record that Python can read.
    on_path = wanted == command[0] and shutil.which(wanted)
    start(command, given(options) + ([] if on_path else [wanted]))


def make_venv(folder: Path) -> int:
    return subprocess.call(["python3", "-m", "venv", "--system-site-packages", "--without-pip", str(folder)])


def install(verb: str, args: list[str]) -> NoReturn:
    if REAL and ONLINE:
        hand_over()
    if verb == "pip install" and "VIRTUAL_ENV" not in os.environ and TOOL == "uv" and "--system" not in args:
        activate(Path(".venv").resolve())
    options, wanted = parse(args, PROJECT + " requirement= dev force with=", anywhere=True)
    os.chdir(options.get("--directory", ["."])[-1])
    wanted += given(options)
    if verb == "sync":
        root, project, wanted = find_project(options)
        if not project:
            hand_over()
        if not REAL and os.access(root, os.W_OK) and not (root / ".venv").exists():
            make_venv(root / ".venv")
        activate(root / ".venv")
    elif not wanted:
        hand_over()
    lacking = missing(wanted)
    if not lacking:
        print("Requirements already satisfied:", ", ".join(wanted), file=sys.stderr)
        sys.exit(0)
    if REAL:
        hand_over()
    os.execvp("python3", ["python3", "-m", "pip", "install", "--", *lacking])


def main(args: list[str]) -> NoReturn:
    if TOOL == "uvx":
        run_tool(args)
    args = args if TOOL == "uv" else ["pip", *args]
    # Options may also come before the command.
    words = getopt.getopt(args, "qvnV", f"{NEUTRAL} {PROJECT} version".split())[1]
    options = args[: len(args) - len(words)]
    length = 2 if words[:1] in (["pip"], ["tool"]) else 1
    verb, rest = " ".join(words[:length]), options + words[length:]
    if verb == "run":
        run(rest)
    if verb == "tool run":
        run_tool(rest)
    if verb in ("pip install", "tool install", "add", "sync"):
        with contextlib.suppress(getopt.GetoptError, UnicodeDecodeError):
            install(verb, rest)
    if not REAL and verb.startswith("pip "):
        os.execvp("python3", ["python3", "-m", *words])
    # With no index to fill it from, an environment is of use only with the image's packages.
    if REAL and verb == "venv" and not ONLINE and "--system-site-packages" not in rest:
        sys.argv.append("--system-site-packages")
    if not REAL and verb == "venv":
        folders = parse(rest, "seed system-site-packages allow-existing clear", anywhere=True)[1]
        sys.exit(make_venv(Path(folders[0] if folders else ".venv")))
    if not REAL and args in (["--version"], ["-V"]):
        print("uv 0.0.0 (skilld's stand-in, for prepared packages)")
        sys.exit(0)
    hand_over()


if __name__ == "__main__":
    # Python ignores this signal, and so would the program that takes its place.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        main(sys.argv[1:])
    except (getopt.GetoptError, LookupError, OSError, ValueError) as error:
        # What this cannot read is for uv itself to take or to refuse.
        if REAL or isinstance(error, getopt.GetoptError):
            hand_over()
        print(f"{TOOL}: {type(error).__name__}: {error}", file=sys.stderr)
        sys.exit(2)
