"""Takes the model's command out of what DeerFlow's bash tool puts before it.

With that prefix a call of a skill's script is several commands, and skilld would not run it as the script.
"""

import re
import shlex

from .._types import Options
from .._wire import WORKSPACE_DIR

# A word in the form that shlex.quote gives.
_WORD = r"""[\w@%+=:,./-]+|(?:'[^']*'|"'")+"""
_IDENTITY = re.compile(rf"export (DEERFLOW_\w+)=({_WORD}); |unset (DEERFLOW_\w+); ", re.ASCII)
# DeerFlow runs these itself when it saves a long result. Release 2.0 puts no prefix before the model's
# commands, so the lack of one does not tell them apart.
_HELPER = re.compile(
    r"(?=\w+ -\w '?/mnt/user-data/outputs/)"
    rf"(mkdir -p ({_WORD})|test -s ({_WORD}) && echo OK \|\| echo MISSING)",
    re.ASCII,
)
_CD = f"cd {WORKSPACE_DIR}; "
_MAX_PARTS = 16


def is_helper(command: str) -> bool:
    return _HELPER.fullmatch(command) is not None


def unwrap(command: str, env: dict[str, str]) -> Options:
    """Returns a command, variables and a folder that do the same, without the prefix."""
    rest, variables = command, dict(env)
    folder: Options = {}
    for _ in range(_MAX_PARTS):
        if rest.startswith(_CD):
            rest, folder = rest.removeprefix(_CD), {"cwd": WORKSPACE_DIR}
        elif found := _IDENTITY.match(rest):
            exported, value, unset = found.groups()
            if exported:
                variables[exported] = shlex.split(value)[0]
            else:
                variables.pop(unset, None)
            rest = rest[found.end() :]
        else:
            break
    # An empty command would be refused.
    return {**folder, "command": rest or command, "env": variables}
