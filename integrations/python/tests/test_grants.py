"""A skill with a network grant and a secret, under each adapter, by the command that its SKILL.md gives."""

import asyncio
import shlex
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest
from deerflow.sandbox.exceptions import SandboxError

import frameworks
from skilld import Client, Error, Result
from skilld.deepagents import SkilldSandbox
from skilld.deerflow import SkilldSandboxProvider

from conftest import OUTPUTS, TESTDATA, WORK, serve

STOCK = TESTDATA / "granted/stock"
COMMAND = (STOCK / "SKILL.md").read_text().split("```")[1].removeprefix("bash\n")
OTHER_SPELLINGS = (TESTDATA / "granted/other-spellings.txt").read_text().splitlines()
TOKEN = "t0ken-of-the-warehouse"

Shell = Callable[[str], str]


@dataclass
class Daemon:
    socket: Path
    commands: bool
    sessions: int
    asked: list[tuple[str, str]]
    """The path and the token of each request that the skill's service got."""


@pytest.fixture(
    scope="module",
    params=[(False, 0), (True, 0), (False, 1), (True, 1)],
    ids=["commands off", "commands on", "commands off, in a session", "commands on, in a session"],
)
def running(
    request: pytest.FixtureRequest, binary: str, socket: Path, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Daemon]:
    commands, sessions = request.param
    asked: list[tuple[str, str]] = []

    class Service(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            asked.append((self.path, self.headers["Authorization"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"7 in stock")

    token = tmp_path_factory.mktemp("secrets") / "token"
    token.write_text(TOKEN)
    with HTTPServer(("127.0.0.1", 0), Service) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        # Where the skill's commands are on they reach the service, which then sees what they were given.
        entry = f"""sessions: {{max: {sessions}}}
skills:
  public/stock:
    commands: {str(commands).lower()}
    env: {{STOCK_URL: "http://{host}"}}
    network: {{allow: ["{host}"]}}
    secrets: {{STOCK_TOKEN: {{file: {token}}}}}
"""
        with serve(binary, entry, skills=[STOCK], commands=commands) as path:
            yield Daemon(path, commands, sessions, asked)
        server.shutdown()


@pytest.fixture
def daemon(running: Daemon) -> Daemon:
    running.asked.clear()
    with Client(running.socket) as client:
        for session in client.sessions().sessions:
            client.end_session(session.id)
    return running


def deep_shell(client: Client, workspace: str, use_async: bool, **options: Any) -> Shell:
    backend = SkilldSandbox(client, workspace, **options)
    if not frameworks.is_real("deepagents"):
        return lambda text: (
            (asyncio.run(backend.aexecute(text)) if use_async else backend.execute(text)).output
        )
    tools = import_module("deepagents.middleware.filesystem").FilesystemMiddleware(backend=backend).tools
    tool = next(tool for tool in tools if tool.name == "execute")
    runtime = SimpleNamespace(state={}, tool_call_id="call")
    return lambda text: str(
        (asyncio.run(tool.coroutine(text, runtime)) if use_async else tool.func(text, runtime)).content
    )


def deerflow_shell(thread: str, request: pytest.FixtureRequest) -> Shell:
    """The bash tool, called for a user of a chat channel."""
    user = "it's me; $(x)"
    if frameworks.is_real("deerflow"):
        request.addfinalizer(import_module("deerflow.sandbox.sandbox_provider").shutdown_sandbox_provider)
        runtime = SimpleNamespace(state={}, config={}, context={"thread_id": thread, "channel_user_id": user})
        return lambda text: str(import_module("deerflow.sandbox.tools").bash_tool.func(runtime, "test", text))
    provider = SkilldSandboxProvider()
    request.addfinalizer(provider.shutdown)
    sandbox: Any = provider.get(provider.acquire(thread))

    def bash(text: str) -> str:
        prefix = f"export DEERFLOW_CHANNEL_USER_ID={shlex.quote(user)}; cd {WORK}; "
        try:
            return str(
                sandbox.execute_command(prefix + text, {"PATH": "/lark"} if "lark-cli" in text else None)
            )
        except SandboxError as error:
            return f"Error: {error}"

    return bash


@pytest.fixture(params=["deepagents", "deepagents async", "deerflow"])
def connect(
    request: pytest.FixtureRequest, daemon: Daemon, workspace: str, configure: Callable[..., None]
) -> Iterator[Callable[..., Shell]]:
    """Gives a real framework's own shell tool, and else what that tool would call."""
    with Client(daemon.socket) as client:

        def connect(env: dict[str, str] | None = None, **options: bool) -> Shell:
            if request.param != "deerflow":
                return deep_shell(client, workspace, "async" in request.param, env=env, **options)
            configure(skilld={"address": str(daemon.socket), **options}, environment=env or {})
            return deerflow_shell(workspace, request)

        yield connect


def test_the_skills_own_command_gets_its_grants(connect: Callable[..., Shell], daemon: Daemon) -> None:
    shell = connect()
    assert "7 in stock" in shell(COMMAND)
    with Client(daemon.socket) as client:
        assert len(client.sessions().sessions) == daemon.sessions
    assert "7 in stock" in shell("cd /mnt/skills/public/stock && python3 scripts/ask.py --item lark-cli")
    assert daemon.asked == [("/green%20tea", TOKEN), ("/lark-cli", TOKEN)]


def test_no_other_spelling_gets_the_secret(connect: Callable[..., Shell], daemon: Daemon) -> None:
    shell = connect()
    for command in OTHER_SPELLINGS:
        assert ("7 in stock" if daemon.commands else "commands are off") in shell(command), command
    assert daemon.asked == [("/tea", "none")] * (len(OTHER_SPELLINGS) if daemon.commands else 0)


def test_detection_can_be_turned_off(connect: Callable[..., Shell], daemon: Daemon) -> None:
    assert ("STOCK_URL" if daemon.commands else "commands are off") in connect(detect_skill=False)(COMMAND)
    assert daemon.asked == []


def test_refused_variables_are_left_out(connect: Callable[..., Shell], daemon: Daemon) -> None:
    shell = connect({"STOCK_TOKEN": "the framework's", "PYTHONPATH": WORK})
    assert "left out" not in shell(COMMAND)
    assert daemon.asked == [("/green%20tea", TOKEN)]
    assert "PYTHONPATH was left out" in shell(COMMAND.replace("--item", "--wrong"))


def test_file_tools_need_no_commands(daemon: Daemon, workspace: str, configure: Callable[..., None]) -> None:
    configure(skilld={"address": str(daemon.socket)})
    provider = SkilldSandboxProvider()
    sandbox: Any = provider.get(provider.acquire(workspace))
    sandbox.write_file(f"{OUTPUTS}/a", "one")
    with Client(daemon.socket) as client:
        backend = SkilldSandbox(client, sandbox.workspace)
        assert backend.edit(f"{OUTPUTS}/a", "one", "two").error is None
        assert backend.grep("two", OUTPUTS).matches == [{"path": f"{OUTPUTS}/a", "line": 1, "text": "two"}]
    assert (sandbox.list_dir(OUTPUTS), sandbox.read_file(f"{OUTPUTS}/a")) == ([f"{OUTPUTS}/a"], "two")
    provider.shutdown()


def test_a_daemon_without_detection_still_runs_commands(socket: Path, workspace: str) -> None:
    class Older(Client):
        def execute(self, **options: Any) -> Result:
            if "detect_skill" in options:
                raise Error('a request has no field "detect_skill"', "invalid_request", 400)
            return super().execute(**options)

    with Older(socket) as client:
        assert SkilldSandbox(client, workspace).execute("echo a").output == "a\n"
