import shlex
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
from deerflow.sandbox.exceptions import SandboxError

from skilld import Client
from skilld.deerflow import SkilldSandboxProvider

from conftest import OUTPUTS, SKILL, WORK


@pytest.fixture
def provider(configure: Callable[..., None]) -> Iterator[SkilldSandboxProvider]:
    configure(environment={"TEAM": "blue"})
    provider = SkilldSandboxProvider()
    yield provider
    provider.shutdown()


@pytest.fixture
def sandbox(provider: SkilldSandboxProvider, workspace: str) -> Any:
    return provider.get(provider.acquire(workspace, user_id="u"))


@pytest.fixture
def user_data(tmp_path: Path, workspace: str) -> Path:
    return tmp_path / "users/u/threads" / workspace / "user-data"


def test_uploads_go_in_and_outputs_come_out(sandbox: Any, user_data: Path) -> None:
    (user_data / "uploads").mkdir(parents=True)
    (user_data / "uploads/a.txt").write_text("x y")
    assert sandbox.execute_command(f"bash {SKILL}/scripts/count.sh ../uploads/a.txt") == "2 words\n"
    assert (user_data / "outputs/report.txt").read_text() == "2 words\n"
    sandbox.write_file(f"{OUTPUTS}/report.txt", "more", append=True)
    assert (user_data / "outputs/report.txt").read_text() == "2 words\nmore"


def test_files_outlast_release_and_the_provider(
    provider: SkilldSandboxProvider, sandbox: Any, workspace: str
) -> None:
    sandbox.execute_command("echo kept >~/a")
    provider.release(sandbox.id)
    assert provider.get(sandbox.id) is not None
    restarted: Any = SkilldSandboxProvider()
    assert restarted.get(sandbox.id) is None
    assert restarted.get(restarted.acquire(workspace, user_id="u")).execute_command("cat ~/a") == "kept\n"


def test_release_does_not_bring_back_a_deleted_thread(
    provider: SkilldSandboxProvider, sandbox: Any, user_data: Path
) -> None:
    sandbox.write_file(f"{OUTPUTS}/a", "x")
    shutil.rmtree(user_data.parent)
    provider.release(sandbox.id)
    assert not user_data.parent.exists()


def test_ids_are_distinct_and_never_local(provider: SkilldSandboxProvider) -> None:
    pairs = [("local", "local"), ("a-b", "c"), ("a", "b-c"), ("a", "B-c"), (None, "c")]
    ids = {provider.acquire(thread, user_id=user) for user, thread in pairs}
    assert len(ids) == len(pairs)
    assert all(sandbox_id.startswith("skilld:") for sandbox_id in ids)
    assert provider.acquire("c", user_id="default") in ids


def test_a_sandbox_without_a_thread_ends_at_release(provider: SkilldSandboxProvider, client: Client) -> None:
    sandbox: Any = provider.get(provider.acquire())
    sandbox.write_file("a", "x")
    assert sandbox.workspace in [w.name for w in client.workspaces()]
    provider.release(sandbox.id)
    assert sandbox.workspace not in [w.name for w in client.workspaces()]


def test_command_output(sandbox: Any) -> None:
    assert sandbox.execute_command("true") == "(no output)"
    assert sandbox.execute_command('echo "$TEAM $A"; exit 3', {"A": "$(x)"}) == "blue $(x)\nExit Code: 3"
    assert sandbox.execute_command("sleep 20", timeout=0.2).endswith("Exit Code: 124")
    assert "/**/*.key" in sandbox.execute_command("touch a.key")
    assert "symlink" in sandbox.execute_command(f"ln -s report {OUTPUTS}/link")
    with pytest.raises(ValueError, match="a;b"):
        sandbox.execute_command("true", {"a;b": ""})


@pytest.mark.parametrize("user", ["U1", "", 'it\'s; cd /; $(x) "é"\n'])
def test_deerflows_prefix_keeps_its_effect(sandbox: Any, user: str) -> None:
    show = f'cd {WORK}; echo "[${{DEERFLOW_USER_ID-unset}}] $PWD"'
    env = {"DEERFLOW_USER_ID": "another"}
    assert (
        sandbox.execute_command(f"export DEERFLOW_USER_ID={shlex.quote(user)}; {show}", env)
        == f"[{user}] {WORK}\n"
    )
    assert sandbox.execute_command(f"unset DEERFLOW_USER_ID; {show}", env) == f"[unset] {WORK}\n"
    assert sandbox.execute_command(f"export DEERFLOW_USER_ID=$TEAM; {show}") == f"[blue] {WORK}\n"
    assert sandbox.execute_command(f"cd {WORK}; ") == "(no output)"


def test_a_refused_variable_is_left_out(sandbox: Any, caplog: pytest.LogCaptureFixture) -> None:
    env = {"PATH": "/mnt/integrations/lark-cli/runtime/bin", "LD_AUDIT": "x", "LARK": "lark-cli"}
    assert sandbox.execute_command('env echo "$LARK$LD_AUDIT"', env) == "lark-cli\n"
    assert "LD_AUDIT was left out" in caplog.text
    assert "PATH was left out" in sandbox.execute_command("false", env)


def test_errors_keep_their_kind_and_name_the_rule(sandbox: Any) -> None:
    with pytest.raises(PermissionError, match=r"\*\.key") as caught:
        sandbox.write_file(f"{WORK}/a.key", "x")
    assert isinstance(caught.value, SandboxError)
    with pytest.raises(FileNotFoundError):
        sandbox.read_file(f"{WORK}/a.key")
    with pytest.raises(IsADirectoryError):
        sandbox.read_file(WORK)
    with pytest.raises(PermissionError):
        sandbox.download_file("/mnt/user-data/../skills/public/report/SKILL.md")
    with pytest.raises(SandboxError, match="invalid_pattern"):
        sandbox.grep(WORK, "(")
    sandbox.update_file(f"{WORK}/b", b"\xff")
    assert sandbox.download_file(f"{WORK}/b") == b"\xff"
    with pytest.raises(UnicodeDecodeError):
        sandbox.read_file(f"{WORK}/b")


def test_reading_and_searching(sandbox: Any) -> None:
    for name in ("a.py", "d/b.py", "d/e/c.txt", "node_modules/x.py"):
        sandbox.write_file(f"{WORK}/{name}", "\ufeffone\r\nTwo\r\nthree\r\n")
    assert sandbox.read_file(f"{WORK}/a.py") == "one\nTwo\nthree\n"
    assert sandbox.read_file(f"{WORK}/a.py", 2, 2) == "Two"
    assert sandbox.list_dir(WORK) == [f"{WORK}/{name}" for name in ("a.py", "d/", "d/b.py", "d/e/")]
    assert sandbox.glob(WORK, "*.py") == ([f"{WORK}/a.py", f"{WORK}/d/b.py"], False)
    assert sandbox.glob(WORK, "d/*", include_dirs=True, max_results=1) == ([f"{WORK}/d/b.py"], True)
    matches, truncated = sandbox.grep(WORK, "^tw", glob="e/*.txt")
    assert ([(m.path, m.line_number, m.line) for m in matches], truncated) == (
        [(f"{WORK}/d/e/c.txt", 2, "Two")],
        False,
    )
    assert (
        sandbox.grep(WORK, "^tw", literal=True)
        == sandbox.grep(WORK, "^tw", case_sensitive=True)
        == ([], False)
    )


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"skilld": None}, "address is missing"),
        ({"skilld": {"address": "s", "tokn": "x"}}, "no key 'tokn'"),
        ({"skilld": {"address": "s", "sync": "uploads"}}, "must be of type list"),
        ({"skilld": {"address": "s", "sync": [".."]}}, "can list only"),
        ({"mounts": [{"host_path": "/a", "container_path": "/b"}]}, "skilld's own configuration"),
    ],
)
def test_bad_configuration_is_refused(
    configure: Callable[..., None], keys: dict[str, object], words: str
) -> None:
    configure(**keys)
    with pytest.raises(ValueError, match=words):
        SkilldSandboxProvider()
