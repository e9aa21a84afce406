"""Takes the model's command out of what DeerFlow's bash tool puts before it.

With that prefix a call of a skill's script is several commands, and skilld would not run it as the script.
"""

import re
import shlex

from .._wire import WORKSPACE_DIR

# A value is in the form that shlex.quote gives. Every run starts in the folder that cd names.
_IDENTITY = re.compile(
    r"""export (DEERFLOW_\w+)=([\w@%+=:,./-]+|(?:'[^']*'|"'")+); |unset (DEERFLOW_\w+); """, re.ASCII
)
_CD = f"cd {WORKSPACE_DIR}; "
_MAX_PARTS = 16


def unwrap(command: str, env: dict[str, str]) -> tuple[str, dict[str, str]]:
    """Returns a command and variables that do the same, without the prefix."""
    rest, variables = command, dict(env)
    for _ in range(_MAX_PARTS):
        if rest.startswith(_CD):
            rest = rest.removeprefix(_CD)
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
    return rest or command, variables
