"""Gives each of DeerFlow's threads a workspace, and a session where those are allowed."""

import logging
import threading
import uuid
from collections import OrderedDict
from contextlib import suppress
from typing import Any

from deerflow.config import get_app_config
from deerflow.config.paths import get_paths
from deerflow.runtime.user_context import get_effective_user_id
from deerflow.sandbox.sandbox import Sandbox
from deerflow.sandbox.sandbox_provider import SandboxProvider

from .._agent import workspace_name
from .._client import Client
from .._errors import Error
from ._mirror import FOLDERS, Mirror
from ._sandbox import SkilldSandbox

logger = logging.getLogger("skilld")

_KEYS = {
    "address": str,
    "token": str,
    "ca_file": str,
    "sync": list,
    "sync_limit_mib": int,
    "detect_skill": bool,
    "sessions": bool,
}
# DeerFlow acquires a forgotten sandbox again, and finds its files and its session.
_MAX_REMEMBERED = 4096


class SkilldSandboxProvider(SandboxProvider):
    """Reads `sandbox.skilld` and `sandbox.environment` of DeerFlow's configuration."""

    # DeerFlow then writes to the host's folders only, and the mirror does the rest.
    uses_thread_data_mounts = True
    needs_upload_permission_adjustment = False

    def __init__(self) -> None:
        config = get_app_config().sandbox
        if config.mounts:
            raise ValueError("sandbox.mounts cannot be kept: list the mounts in skilld's own configuration")
        settings = _checked(getattr(config, "skilld", None))
        self._client = Client(
            settings["address"], token=settings.get("token"), ca_file=settings.get("ca_file")
        )
        self._folders = settings.get("sync", FOLDERS)
        self._limit = settings.get("sync_limit_mib", 1024) << 20
        self._env = dict(config.environment)
        self._detect_skill = settings.get("detect_skill", True)
        self._sessions = settings.get("sessions", True)
        self._lock = threading.Lock()
        self._sandboxes: OrderedDict[str, SkilldSandbox] = OrderedDict()

    def acquire(self, thread_id: str | None = None, *, user_id: str | None = None) -> str:
        if thread_id is None:
            workspace, mirror = workspace_name("deerflow", uuid.uuid4().hex), None
        else:
            user_id = user_id or get_effective_user_id()
            workspace = workspace_name("deerflow", user_id, thread_id)
            user_data = get_paths().sandbox_user_data_dir(thread_id, user_id=user_id)
            mirror = Mirror(self._client, workspace, user_data, self._folders, self._limit)
        sandbox = SkilldSandbox(
            self._client, workspace, mirror, self._env, self._detect_skill, self._sessions
        )
        with self._lock:
            self._sandboxes.setdefault(sandbox.id, sandbox)
            self._sandboxes.move_to_end(sandbox.id)
            if len(self._sandboxes) > _MAX_REMEMBERED:
                self._sandboxes.popitem(last=False)
        return sandbox.id

    def get(self, sandbox_id: str) -> Sandbox | None:
        with self._lock:
            return self._sandboxes.get(sandbox_id)

    def release(self, sandbox_id: str) -> None:
        """Ends an agent's run. A thread's sandbox stays usable, as a sub-agent may share it.

        Its session goes on, since DeerFlow releases after every turn and expects servers to outlast that.
        """
        with self._lock:
            sandbox = self._sandboxes.get(sandbox_id)
            if sandbox is None:
                return
            if sandbox.mirror is None:
                del self._sandboxes[sandbox_id]
        if sandbox.mirror is None:
            sandbox.end_session()
            with suppress(Error):  # never used, or still in use
                self._client.remove_workspace(sandbox.workspace)
            return
        try:
            sandbox.mirror.settle()
        except OSError as error:
            logger.warning("the files of %s were not synchronised: %s", sandbox_id, error)

    def reset(self) -> None:
        with self._lock:
            sandboxes = list(self._sandboxes.values())
        for sandbox in sandboxes:
            sandbox.end_session()

    def shutdown(self) -> None:
        self.reset()
        self._client.close()


def _checked(settings: object) -> dict[str, Any]:
    if not isinstance(settings, dict) or "address" not in settings:
        raise ValueError("sandbox.skilld.address is missing: give the path of skilld's socket, or its URL")
    for key, value in settings.items():
        if key not in _KEYS:
            raise ValueError(f"sandbox.skilld has no key {key!r}; its keys are {', '.join(_KEYS)}")
        if type(value) is not _KEYS[key]:
            raise ValueError(f"sandbox.skilld.{key} must be of type {_KEYS[key].__name__}")
    if any(folder not in FOLDERS for folder in settings.get("sync", [])):
        raise ValueError(f"sandbox.skilld.sync can list only {', '.join(FOLDERS)}")
    if settings.get("sync_limit_mib", 1) < 1:
        raise ValueError("sandbox.skilld.sync_limit_mib must be at least 1")
    return settings
