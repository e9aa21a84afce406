"""What the two clients share: the address, the form of requests and the reading of answers."""

import base64
import ipaddress
import json
import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import httpx

from ._errors import Error, UnreachableError, from_problem
from ._types import Options, Output, Result, decode

WORKSPACE_DIR = "/mnt/user-data/workspace"
NDJSON = "application/x-ndjson"
# The daemon bounds a run, and only it knows by how much.
RUN_TIMEOUT = httpx.Timeout(None, connect=10)

StrPath = str | os.PathLike[str]


class Endpoint:
    """Where a daemon is, and who calls it."""

    def __init__(self, address: StrPath, token: str | None, ca_file: StrPath | None) -> None:
        self.address = os.fspath(address)
        if not self.address:
            raise ValueError("the daemon's address is empty; give its socket's path or its URL")
        is_url = "://" in self.address
        self._socket = None if is_url else os.path.expanduser(self.address)
        self._url = httpx.URL(self.address if is_url else "http://skilld")
        if self._url.scheme not in ("http", "https"):
            raise ValueError(f"{self.address!r} is neither a socket's path nor an http or https URL")
        if is_url and self._url.scheme == "http" and not _is_loopback(self._url.host):
            raise ValueError(f"{self.address!r} would carry the token in the clear; use https")
        self._token = (token or "").strip()
        # Checked here because httpx would quote the token in its error.
        if not (self._token.isascii() and self._token.isprintable()):
            raise ValueError("the token must be printable ASCII")
        if self._url.scheme == "https":
            self._tls = ssl.create_default_context(cafile=ca_file)
        else:
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # unused; spares loading the roots

    def transport_options(self) -> dict[str, Any]:
        return {"uds": self._socket, "verify": self._tls, "limits": httpx.Limits(max_keepalive_connections=8)}

    def client_options(self) -> dict[str, Any]:
        return {
            "base_url": self._url,
            "headers": {"Authorization": f"Bearer {self._token}"} if self._token else {},
            "timeout": httpx.Timeout(120, connect=10),
            "trust_env": False,
        }

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """Turns what goes wrong on the way to the daemon into an Error."""
        try:
            yield
        except httpx.RequestError as error:
            cause = str(error) or type(error).__name__
            raise UnreachableError(
                f"no answer from skilld at {self.address}: {cause}", "unreachable"
            ) from error
        except (httpx.InvalidURL, UnicodeEncodeError) as error:
            raise Error(f"cannot send the request: {error}", "invalid_request") from error


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def route(collection: str, name: str, action: str = "") -> str:
    # No escaping keeps these from leading to another route.
    if name in ("", ".", ".."):
        raise Error(f"{name!r} is not a valid name", "invalid_request")
    return f"/v1/{collection}/{quote(name, safe='', errors='replace')}/{action}".removesuffix("/")


def run_body(options: Options) -> dict[str, Any]:
    body: dict[str, Any] = dict(options)
    if isinstance(body.get("stdin"), bytes):
        body["stdin_base64"] = base64.b64encode(body.pop("stdin")).decode()
    if not body.get("detect_skill"):
        body.pop("detect_skill", None)  # an older daemon refuses the field, whatever its value
    for key in body.keys() & {"env", "secrets"}:
        body[key] = dict(body[key])
    return body


def refusal(response: httpx.Response) -> Error:
    try:
        return from_problem(response.json())
    except (ValueError, KeyError, TypeError):
        detail = f"not an answer of skilld: HTTP {response.status_code} {response.text[:200]!r}"
        return Error(detail, "invalid_response", response.status_code)


def document(response: httpx.Response) -> Any:
    try:
        return response.json()
    except ValueError:
        raise refusal(response) from None


def check_size(response: httpx.Response, path: str, max_size: int | None) -> None:
    size = int(response.headers.get("Content-Length", 0))
    if max_size is not None and size > max_size:
        raise Error(f"{path!r} has {size} bytes, more than the limit of {max_size}", "file_too_large")


class Events:
    """Parses a streamed run. httpx's own lines would also end at characters that JSON leaves unescaped."""

    def __init__(self) -> None:
        self._rest = b""
        self._done = False

    def feed(self, chunk: bytes) -> Iterator[Output | Result]:
        *lines, self._rest = (self._rest + chunk).split(b"\n")
        for event in map(json.loads, filter(None, lines)):
            for stream in ("stdout", "stderr"):
                data = base64.b64decode(event.get(stream + "_base64", "")) or event.get(stream, "").encode()
                if data:
                    yield Output(stream, data)
            if "error" in event:
                raise from_problem(event["error"])
            if "result" in event:
                self._done = True
                yield decode(Result, event["result"])

    def end(self) -> None:
        if not self._done:
            raise UnreachableError("the stream ended before the run's result", "unreachable")
