"""Runs with a timeout that a framework or its model chose, unaware of the operator's limit."""

from ._async_client import AsyncClient
from ._client import Client
from ._errors import Error
from ._types import Options, Result


def run(client: Client, options: Options, timeout: float | None) -> Result:
    """A timeout above the operator's gives way to it, and so does none or 0."""
    if timeout:
        try:
            return client.execute(**_within(options, timeout))
        except Error as error:
            if error.code != "limit_exceeded":
                raise
    return client.execute(**options)


async def run_async(client: AsyncClient, options: Options, timeout: float | None) -> Result:
    if timeout:
        try:
            return await client.execute(**_within(options, timeout))
        except Error as error:
            if error.code != "limit_exceeded":
                raise
    return await client.execute(**options)


def _within(options: Options, timeout: float) -> Options:
    return {**options, "limits": {"timeout": timeout}}
