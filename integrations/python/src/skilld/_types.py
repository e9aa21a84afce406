"""The API's requests and answers. Fields that a newer daemon adds are ignored."""

import base64
import dataclasses
import functools
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, TypedDict, TypeVar, get_args, get_origin, get_type_hints

from ._errors import Error, from_problem

T = TypeVar("T")


class Limits(TypedDict, total=False):
    """Lower limits for one run, such as "30s" or "512MiB". Bare numbers are seconds or bytes."""

    timeout: str | float
    memory: str | int
    cpus: float
    pids: int
    output: str | int
    disk: str | int


class Options(TypedDict, total=False):
    """What to run, which is either `skill` and `script` or `command`, and how.

    With `skill`, a command has that skill's image, packages and variables. With `detect_skill`, a command
    that only starts a skill's script runs as that script. `cwd` is the container path to start in.
    `session` is the id of a session to run in. `learn` asks for the result's `entry`.
    """

    skill: str
    script: str
    args: Sequence[str]
    command: str
    detect_skill: bool
    cwd: str
    stdin: str | bytes
    env: Mapping[str, str]
    secrets: Mapping[str, str]
    workspace: str
    limits: Limits
    session: str
    learn: bool


@dataclass(frozen=True)
class File:
    path: str
    size: int


@dataclass(frozen=True)
class Denial:
    operation: str
    path: str
    rule: str


@dataclass(frozen=True)
class Usage:
    wall_ms: int
    cpu_ms: int
    peak_memory_bytes: int
    enforced_by: str


@dataclass(frozen=True)
class Result:
    """A finished run. `status` is ok, failed, timeout, out_of_memory, disk_limit, canceled or interrupted.

    `skill` and `script` say what ran, and are empty where there is none. After a request with `learn`,
    `entry` is what the run lacked, as YAML for the configuration. For a run in a session, `cwd` is the
    folder in which the next one starts.
    """

    id: str
    status: str
    exit_code: int
    stdout: str
    stderr: str
    truncated: bool
    backend: str
    hint: str
    workspace: str
    files: list[File]
    denials: list[Denial]
    usage: Usage
    stdout_base64: str = field(default="", repr=False)
    stderr_base64: str = field(default="", repr=False)
    skill: str = ""
    script: str = ""
    entry: str = ""
    cwd: str = ""

    @property
    def stdout_bytes(self) -> bytes:
        """Stdout exactly, also where it is not UTF-8."""
        return base64.b64decode(self.stdout_base64) or self.stdout.encode()

    @property
    def stderr_bytes(self) -> bytes:
        """Stderr exactly, also where it is not UTF-8."""
        return base64.b64decode(self.stderr_base64) or self.stderr.encode()


@dataclass(frozen=True)
class Output:
    """A piece of a run's output. For a submitted run, `offset` is where to go on after it."""

    stream: Literal["stdout", "stderr"]
    data: bytes
    offset: int = 0


@dataclass(frozen=True)
class Approval:
    """An operation that waits for an approver: read, write, connect, run or session.

    All but its ids, profile and rule may have been chosen by a model or a script, so show them as text.
    """

    id: str
    run: str
    profile: str
    skill: str
    operation: str
    path: str
    rule: str
    asked: datetime
    expires: datetime
    session: str = ""
    workspace: str = ""
    script: str = ""
    args: list[str] = field(default_factory=list)
    command: str = ""
    env_names: list[str] = field(default_factory=list)
    secret_names: list[str] = field(default_factory=list)
    exported_names: list[str] = field(default_factory=list)
    cwd: str = ""


@dataclass(frozen=True)
class Run:
    """A submitted run. `state` is queued, running or done.

    A done one has a `result`, or the `error` that kept it from starting. A list has only their `status`.
    """

    id: str
    state: str
    submitted: datetime
    finished: datetime | None = None
    skill: str = ""
    script: str = ""
    command: str = ""
    status: str = ""
    result: Result | None = None
    error: Error | None = None
    approvals: list[Approval] = field(default_factory=list)


@dataclass(frozen=True)
class SessionInfo:
    """`cwd` is where the next command starts. `expires` is the end of its lifetime."""

    id: str
    workspace: str
    cwd: str
    started: datetime
    last_used: datetime
    expires: datetime
    skill: str = ""


@dataclass(frozen=True)
class SessionList:
    """`max` is how many the caller may have; 0 means that sessions are off."""

    sessions: list[SessionInfo]
    max: int


@dataclass(frozen=True, kw_only=True)
class Skill:
    name: str
    id: str
    description: str
    source: str
    location: str
    enabled: bool
    scripts: list[str]
    shadowed: bool = False


@dataclass(frozen=True, kw_only=True)
class SkillDetail(Skill):
    instructions: str
    resources: list[str]
    truncated: bool = False
    license: str = ""
    compatibility: Any = None
    allowed_tools: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    extra: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Activation(SkillDetail):
    """A skill that a message called for, with the hash of its SKILL.md and the rest of the message."""

    sha256: str
    rest: str


@dataclass(frozen=True)
class Need:
    """What a skill lacks. `kind` is image, program, secret, package, packages or grant."""

    kind: str
    name: str
    message: str
    evidence: str = ""
    when: str = ""
    optional: bool = False


@dataclass(frozen=True)
class ScriptReadiness:
    """Whether one script starts, and what it lacks for that."""

    path: str
    starts: bool
    lacks: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Readiness:
    """`config` is YAML for the operator that would meet the needs."""

    skill: str
    image: str
    ready: bool
    missing: list[Need]
    config: str = ""
    scripts: list[ScriptReadiness] = field(default_factory=list)
    later: list[Need] = field(default_factory=list)
    incomplete: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Requirement:
    """A package, program, variable or host. `when` is start, later, declared or instructions.

    A `guessed` package's name may be somebody else's: check it before you install it.
    """

    name: str
    evidence: str
    when: str
    scripts: list[str] = field(default_factory=list)
    optional: bool = False
    guessed: bool = False
    alternatives: list[str] = field(default_factory=list)
    modules: list[str] = field(default_factory=list)
    spec: str = ""
    manifest: str = ""
    conda: str = ""
    secret: bool = False


@dataclass(frozen=True)
class SkillNeeds:
    """`incomplete` gives each reason why the lists may lack something."""

    name: str
    id: str
    pip: list[Requirement]
    npm: list[Requirement]
    programs: list[Requirement]
    env: list[Requirement]
    hosts: list[Requirement]
    incomplete: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class NeedsList:
    skills: list[SkillNeeds]


@dataclass(frozen=True)
class Problem:
    severity: str
    path: str
    message: str
    line: int = 0


@dataclass(frozen=True)
class SkillList:
    skills: list[Skill]
    problems: list[Problem]


@dataclass(frozen=True)
class Health:
    status: str
    version: str
    backend: str
    enforced_by: str


@dataclass(frozen=True)
class Workspace:
    name: str
    profile: str
    size: int
    last_used: datetime
    expires: datetime | None = None


@dataclass(frozen=True)
class FileInfo:
    """An item of a folder. `type` is file, folder, symlink or other."""

    path: str
    type: str
    size: int
    mode: int
    modified: datetime


@dataclass(frozen=True)
class FileList:
    files: list[FileInfo]
    truncated: bool


@dataclass(frozen=True)
class Match:
    path: str
    line: int
    text: str


@dataclass(frozen=True)
class MatchList:
    matches: list[Match]
    truncated: bool


def decode(kind: type[T], value: Any) -> T:
    """Builds one of the classes above from its JSON."""
    return kind(**{key: _field(hint, value[key]) for key, hint in _hints(kind).items() if key in value})


_hints: Callable[[type], dict[str, Any]] = functools.cache(get_type_hints)


def _field(hint: Any, value: Any) -> Any:
    if get_origin(hint) is list:
        return [_field(get_args(hint)[0], item) for item in value or []]
    if get_origin(hint) is types.UnionType:
        return None if value is None else _field(get_args(hint)[0], value)
    if hint is Error:
        return from_problem(value)
    if hint is datetime:
        return datetime.fromisoformat(value)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return decode(hint, value)
    return value
