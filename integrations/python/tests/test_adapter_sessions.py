"""The session that each adapter keeps for a thread."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

from skilld import Client, Error, SessionList
from skilld.deepagents import SkilldSandbox
from skilld.deerflow import SkilldSandboxProvider

from conftest import OUTPUTS, WORK, Process

Shell = Callable[[str], str]
START = "export A=1; sleep 300 >/dev/null 2>&1 & echo $! >~/pid"
SHOW = 'echo "[$A]"; grep -qs sleep /proc/$(cat ~/pid)/comm && echo alive; true'


@pytest.fixture
def providers(
    lasting: Client, lasting_daemon: Process, configure: Callable[..., None]
) -> Iterator[Callable[..., Any]]:
    made: list[SkilldSandboxProvider] = []

    def make(**options: bool) -> SkilldSandboxProvider:
        configure(skilld={"address": str(lasting_daemon.socket), **options})
        made.append(SkilldSandboxProvider())
        return made[-1]

    yield make
    for provider in made:
        provider.shutdown()


@pytest.fixture(params=["deepagents", "deepagents async", "deerflow"])
def connect(
    request: pytest.FixtureRequest, lasting: Client, providers: Callable[..., Any], workspace: str
) -> Callable[..., Shell]:
    """Each call makes a new adapter."""

    def connect(thread: str = workspace, **options: Any) -> Shell:
        if request.param == "deerflow":
            provider = providers(**options)
            return lambda text: str(provider.get(provider.acquire(thread)).execute_command(text))
        backend = SkilldSandbox(lasting, thread, **options)
        if "async" in request.param:
            return lambda text: asyncio.run(backend.aexecute(text)).output
        return lambda text: backend.execute(text).output

    return connect


def end_all(client: Client) -> None:
    for session in client.sessions().sessions:
        client.end_session(session.id)


def test_a_thread_has_one_session(connect: Callable[..., Shell], lasting: Client, workspace: str) -> None:
    shell = connect()
    with ThreadPoolExecutor() as pool:
        list(pool.map(shell, [START, "true", "true"]))
    assert shell(SHOW) == connect()(SHOW) == "[1]\nalive\n"
    assert len(lasting.sessions().sessions) == 1
    assert connect(workspace + "2")('echo "[$A]"') == "[]\n"


def test_a_session_that_ended_is_replaced(connect: Callable[..., Shell], lasting: Client) -> None:
    shell = connect()
    shell(f"""mkdir "it's"; cd "it's"; {START}""")
    end_all(lasting)
    output = shell(f"pwd; export B=2; {SHOW}")
    assert output.startswith(f"{WORK}/it's\n[]\n[skilld] ")
    assert "has ended: it was ended on request. Its background processes and exported variables" in output
    assert shell("echo $PWD $B") == f"{WORK}/it's 2\n"


def test_a_command_never_runs_in_the_wrong_folder(lasting: Client, workspace: str) -> None:
    backend = SkilldSandbox(lasting, workspace)
    backend.execute("touch kept; mkdir d; cd d")
    end_all(lasting)
    lasting.delete_file(workspace, "d")
    output = backend.execute("rm -f *").output
    assert "invalid_cwd" in output
    assert "has ended" in output
    assert backend.execute("ls").output == "kept\n"


def test_a_restart_is_told(lasting: Client, lasting_daemon: Process, workspace: str) -> None:
    backend = SkilldSandbox(lasting, workspace)
    backend.execute(START)
    lasting_daemon.crash_and_restart()
    assert "has ended: the daemon was restarted" in backend.execute("export A=2").output
    assert backend.execute(SHOW).output == "[2]\n"


def test_at_the_limit_commands_run_without_one(connect: Callable[..., Shell], lasting: Client) -> None:
    shell = connect()
    shell("cd /tmp")
    end_all(lasting)
    with lasting.open_session(), lasting.open_session():
        output = shell("pwd; export A=1")
        assert output.startswith("/tmp\n")
        assert "No new session could be opened" in output
        assert shell('echo "$PWD [$A]"') == f"{WORK} []\n"
    shell("export A=2")
    assert shell("echo $A") == "2\n"


def test_sessions_can_be_turned_off(connect: Callable[..., Shell], lasting: Client) -> None:
    shell = connect(sessions=False)
    shell("export A=1")
    assert (shell('echo "[$A]"'), lasting.sessions().sessions) == ("[]\n", [])


def test_an_older_daemon_is_asked_once(socket: Path, workspace: str) -> None:
    asked = []

    class Older(Client):
        def sessions(self) -> SessionList:
            asked.append(True)
            raise Error("there is no such route", "route_not_found", 404)

    with Older(socket) as client:
        backend = SkilldSandbox(client, workspace)
        assert [backend.execute("echo a").output for _ in range(2)] == ["a\n", "a\n"]
    assert len(asked) == 1


def test_deepagents_own_calls_stay_apart_and_close_ends_it(lasting: Client, workspace: str) -> None:
    with SkilldSandbox(lasting, workspace) as backend:
        backend.execute("cd /tmp; export PATH=/none")
        backend.write("a", "x y")
        assert backend.run_script("report", "count", ["a"]).output == "2 words\n"
        assert backend.execute("echo $PWD $PATH").output == "/tmp /none\n"
    assert lasting.sessions().sessions == []
    assert lasting.read_file(workspace, f"{WORK}/a") == b"x y"


def test_deerflows_session_outlasts_release_but_not_shutdown(
    providers: Callable[..., Any], lasting: Client, workspace: str
) -> None:
    provider = providers()
    sandbox = provider.get(provider.acquire(workspace))
    sandbox.execute_command(f"cd {WORK}; cd /tmp; {START}")
    provider.release(sandbox.id)
    sandbox = provider.get(provider.acquire(workspace))
    assert sandbox.execute_command(f"cd {WORK}; pwd; {SHOW}") == f"{WORK}\n[1]\nalive\n"

    threadless = provider.get(provider.acquire())
    threadless.execute_command(START)
    provider.release(threadless.id)
    assert threadless.workspace not in [w.name for w in lasting.workspaces()]
    assert [s.workspace for s in lasting.sessions().sessions] == [sandbox.workspace]
    provider.shutdown()
    assert lasting.sessions().sessions == []


def test_deerflows_helpers_and_secrets_stay_apart(
    providers: Callable[..., Any], lasting: Client, workspace: str
) -> None:
    provider = providers()
    sandbox = provider.get(provider.acquire(workspace))
    sandbox.execute_command(f"export DEERFLOW_CHANNEL_USER_ID=u1; cd {WORK}; {START}")
    assert sandbox.execute_command('echo "[$DEERFLOW_CHANNEL_USER_ID]"') == "[]\n"
    output = sandbox.execute_command(f"echo $GH_TOKEN; {SHOW}; false", {"GH_TOKEN": "t"})
    assert output.startswith("t\n[]\n[skilld] ")
    assert "ran apart" in output

    sandbox.execute_command("export PATH=/none")
    assert sandbox.execute_command(f"mkdir -p '{OUTPUTS}/long results'") == "(no output)"
    sandbox.write_file(f"{OUTPUTS}/a", "x")
    end_all(lasting)
    assert sandbox.execute_command(f"test -s {OUTPUTS}/a && echo OK || echo MISSING") == "OK\n"
    assert "has ended" in sandbox.execute_command("true")
