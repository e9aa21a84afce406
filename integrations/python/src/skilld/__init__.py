"""A client of the skilld daemon.

The sandboxes for agent frameworks are in `skilld.deepagents` and `skilld.deerflow`.
"""

from ._agent import describe, workspace_name
from ._async_client import AsyncClient
from ._client import Client
from ._errors import (
    Error,
    FileMissingError,
    ForbiddenError,
    IsAFolderError,
    NotAFolderError,
    UnreachableError,
)
from ._types import (
    Activation,
    Denial,
    File,
    FileInfo,
    FileList,
    Health,
    Limits,
    Match,
    MatchList,
    Need,
    NeedsList,
    Options,
    Output,
    Problem,
    Readiness,
    Requirement,
    Result,
    ScriptReadiness,
    Skill,
    SkillDetail,
    SkillList,
    SkillNeeds,
    Usage,
    Workspace,
)

__all__ = [
    "Activation",
    "AsyncClient",
    "Client",
    "Denial",
    "Error",
    "File",
    "FileInfo",
    "FileList",
    "FileMissingError",
    "ForbiddenError",
    "Health",
    "IsAFolderError",
    "Limits",
    "Match",
    "MatchList",
    "Need",
    "NeedsList",
    "NotAFolderError",
    "Options",
    "Output",
    "Problem",
    "Readiness",
    "Requirement",
    "Result",
    "ScriptReadiness",
    "Skill",
    "SkillDetail",
    "SkillList",
    "SkillNeeds",
    "UnreachableError",
    "Usage",
    "Workspace",
    "describe",
    "workspace_name",
]
