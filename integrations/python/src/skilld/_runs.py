"""Runs that a framework or its model asked for, unaware of what the daemon accepts.

The daemon alone knows its limits and which variables it refuses, and it refuses before anything has run. So
an adapter asks, leaves out the part that was refused, and asks again. That never grants a run more.
It does the same for a session that has ended, with a new one.
"""

import asyncio
import dataclasses
import functools
import logging

from ._async_client import AsyncClient
from ._client import Client
from ._errors import Error
from ._thread_session import ThreadSession
from ._types import Options, Result

logger = logging.getLogger("skilld")


def run(
    client: Client, options: Options, timeout: float | None, session: ThreadSession | None = None
) -> Result:
    request = _Request(options, timeout, session)
    request.enter()
    while True:
        try:
            return request.finish(client.execute(**request.options))
        except Error as error:
            if not request.amend(error):
                raise


async def run_async(
    client: AsyncClient, options: Options, timeout: float | None, session: ThreadSession | None = None
) -> Result:
    # The calls that keep the session block. In a thread they also finish when the task is cancelled, so no
    # session is opened and then forgotten.
    request = _Request(options, timeout, session)
    await asyncio.to_thread(request.enter)
    while True:
        try:
            return request.finish(await client.execute(**request.options))
        except Error as error:
            if not await asyncio.to_thread(request.amend, error):
                raise


class _Request:
    def __init__(self, options: Options, timeout: float | None, session: ThreadSession | None) -> None:
        self.options = options.copy()
        self._session = session
        self._recovered = False
        self._notes: list[str] = []
        if timeout:
            self.options["limits"] = {"timeout": timeout}

    def enter(self) -> None:
        if self._session:
            self.options["session"] = self._session.open()

    def amend(self, error: Error) -> bool:
        """Changes what the daemon refused, and reports whether the request is worth sending again."""
        if self._session and error.code in ("session_ended", "session_not_found") and not self._recovered:
            self._recovered = True
            # In another folder, a command such as `rm -r *` would hit other files than the model meant.
            folder = self._session.replace(self.options["session"], error)
            self.options.setdefault("cwd", folder)
            self.options["session"] = self._session.id
            return True
        return self._reduce(error)

    def _reduce(self, error: Error) -> bool:
        if error.code == "limit_exceeded":
            # A timeout above the operator's gives way to it.
            return self.options.pop("limits", None) is not None
        if error.code == "invalid_request" and 'no field "detect_skill"' in error.detail:
            _warn_once(
                "The daemon is too old to detect skills, so commands get nothing from a skill's entry."
            )
            return self.options.pop("detect_skill", False)
        env = self.options.get("env", {})
        for name in env:
            if error.code == "env_not_allowed" and f"cannot set {name}:" in error.detail:
                self.options["env"] = {key: env[key] for key in env if key != name}
                self._notes.append(f"The variable {name} was left out, since {error.detail}.")
                _warn_once(self._notes[-1])
                return True
        return False

    def finish(self, result: Result) -> Result:
        if self._session and self.options["session"]:
            self._session.note_folder(self.options["session"], result.cwd)
        # What was left out concerns the model only where it may explain a failure.
        if result.status == "ok":
            return result
        return dataclasses.replace(result, hint=" ".join(filter(None, [result.hint, *self._notes])))


@functools.lru_cache(maxsize=256)
def _warn_once(message: str) -> None:
    logger.warning("%s", message)
