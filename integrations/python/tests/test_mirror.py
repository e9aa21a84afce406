import json
import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from skilld import Client, UnreachableError
from skilld.deerflow._mirror import FOLDERS, Mirror

from conftest import OUTPUTS, eventually, succeeds


class Thread:
    """One of DeerFlow's threads, seen from both sides of its outputs."""

    def __init__(self, client: Client, workspace: str, folder: Path) -> None:
        self.client, self.workspace, self.user_data = client, workspace, folder / "thread/user-data"
        self.outputs = self.user_data / "outputs"
        self.mirror = self.restart()
        self.mirror.sync()

    def restart(self) -> Mirror:
        return Mirror(self.client, self.workspace, self.user_data, FOLDERS, 1 << 20)

    def run(self, command: str) -> str:
        self.mirror.sync()
        with self.mirror.changing():
            result = self.client.execute(command=f"set -e; cd {OUTPUTS}; {command}", workspace=self.workspace)
        assert result.status == "ok", result.stderr
        return result.stdout

    def put(self, name: str, text: str) -> None:
        self.client.write_file(self.workspace, f"{OUTPUTS}/{name}", text)

    def on_host(self) -> dict[str, str]:
        return {
            str(p.relative_to(self.outputs)): p.read_text() for p in self.outputs.rglob("*") if p.is_file()
        }

    def in_sandbox(self) -> dict[str, str]:
        paths = [f.path for f in self.client.glob(self.workspace, "**", OUTPUTS).files if f.type == "file"]
        return {
            p.removeprefix(OUTPUTS + "/"): self.client.read_file(self.workspace, p).decode() for p in paths
        }

    def notes(self) -> str:
        return "\n".join(self.mirror.take_notes())


@pytest.fixture
def thread(client: Client, workspace: str, tmp_path: Path) -> Thread:
    return Thread(client, workspace, tmp_path)


def test_changes_and_deletions_pass_both_ways(thread: Thread) -> None:
    thread.run("mkdir d; echo 1 >d/a; echo 2 >b; echo 3 >c")
    (thread.outputs / "b").write_text("edited")
    (thread.outputs / "c").unlink()
    thread.mirror = thread.restart()
    thread.run("mv d/a e")
    assert thread.on_host() == thread.in_sandbox() == {"b": "edited", "e": "1\n"}
    assert thread.notes() == ""


def test_a_file_and_a_folder_can_swap(thread: Thread) -> None:
    thread.run("mkdir -p d/e; echo 1 >d/e/a; echo 2 >f")
    thread.run("rm -r d f; echo 3 >d; mkdir f; echo 4 >f/a")
    assert thread.on_host() == {"d": "3\n", "f/a": "4\n"}


def test_unchanged_files_are_left_alone(thread: Thread) -> None:
    def versions() -> object:
        return (thread.outputs / "a").stat().st_ctime_ns, thread.client.stat(thread.workspace, f"{OUTPUTS}/a")

    thread.run("echo 1 >a")
    before = versions()
    thread.mirror = thread.restart()
    thread.run("true")
    assert versions() == before


def test_a_lost_workspace_is_refilled_and_deletes_nothing(thread: Thread) -> None:
    thread.run("echo 1 >a")
    thread.client.remove_workspace(thread.workspace)
    assert thread.run("cat a") == "1\n"
    assert thread.on_host() == {"a": "1\n"}


@pytest.mark.parametrize("state", ["", "[]", json.dumps({"format": 99, "files": {}})])
def test_a_lost_record_costs_nothing(thread: Thread, state: str) -> None:
    thread.run("echo 1 >a")
    (thread.user_data.parent / "skilld-sync/state.json").write_text(state)
    thread.mirror.sync()
    assert thread.on_host() == thread.in_sandbox() == {"a": "1\n"}


@pytest.mark.parametrize(("host_age", "winner", "loser"), [(-60, "host", "sandbox"), (60, "sandbox", "host")])
def test_a_conflict_keeps_both_versions(thread: Thread, host_age: int, winner: str, loser: str) -> None:
    thread.run("echo 1 >a.txt")
    thread.put("a.txt", "sandbox")
    file = thread.outputs / "a.txt"
    file.write_text("host")
    os.utime(file, (0, file.stat().st_mtime - host_age))
    thread.mirror.sync()
    files = thread.on_host()
    assert files == thread.in_sandbox()
    assert files.pop("a.txt") == winner
    [(copy, text)] = files.items()
    assert text == loser
    assert copy in thread.notes()


def test_a_change_outlives_a_deletion(thread: Thread) -> None:
    thread.run("echo 1 >a; echo 1 >b")
    with thread.mirror.changing():
        (thread.outputs / "a").write_text("host")
        thread.client.delete_file(thread.workspace, f"{OUTPUTS}/a")
        (thread.outputs / "b").unlink()
        thread.put("b", "sandbox")
    assert thread.on_host() == thread.in_sandbox() == {"a": "host", "b": "sandbox"}


def test_a_parallel_call_does_not_undo_a_running_commands_deletion(thread: Thread) -> None:
    thread.run("echo 1 >a")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(thread.run, "rm a; touch up; until [ -e go ]; do sleep 0.05; done")
        eventually(lambda: succeeds(lambda: thread.client.stat(thread.workspace, f"{OUTPUTS}/up")))
        thread.restart().sync()
        thread.put("go", "")
        running.result()
    assert thread.on_host() == thread.in_sandbox() == {"up": "", "go": ""}


def test_a_scripts_symlinks_stay_in_the_sandbox(thread: Thread, tmp_path: Path) -> None:
    (tmp_path / "private").write_text("private")
    thread.run(f"ln -s {tmp_path}/private file; ln -s {tmp_path} folder")
    assert list(thread.outputs.iterdir()) == []
    assert thread.notes().count("symlink") == 2
    thread.run("true")
    assert thread.notes() == ""


def test_symlinks_on_the_host_are_not_followed(thread: Thread, tmp_path: Path) -> None:
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "private").write_text("private")
    (thread.outputs / "file").symlink_to(outside / "private")
    (thread.outputs / "folder").symlink_to(outside)
    (thread.user_data / "uploads").rmdir()
    (thread.user_data / "uploads").symlink_to(outside)
    assert thread.run("find . ../uploads -type f; mkdir folder; touch file folder/new ../uploads/new") == ""
    assert {p.name: p.read_text() for p in outside.iterdir()} == {"private": "private"}


def test_rules_bind_the_mirror(thread: Thread) -> None:
    (thread.outputs / "a.key").write_text("key")
    (thread.outputs / "a.secret").write_text("secret")
    for _ in range(2):
        assert thread.run("ls") == ""
    assert "/**/*.key" in thread.notes()
    assert thread.on_host() == {"a.key": "key", "a.secret": "secret"}


def test_the_hosts_copy_is_bounded(thread: Thread) -> None:
    thread.run(
        "truncate -s 600K a b; touch c; mkdir ../workspace/node_modules; touch ../workspace/node_modules/x"
    )
    assert sorted(thread.on_host()) == ["a", "c"]
    assert "more than 1 MiB" in thread.notes()
    assert list((thread.user_data / "workspace").iterdir()) == []


def test_an_upload_past_the_disk_limit_stops_no_command(thread: Thread) -> None:
    with (thread.outputs / "huge").open("wb") as file:
        file.truncate(80 << 20)
    assert thread.run("ls") == ""
    assert "larger than" in thread.notes()


def test_odd_names_stop_no_other_file(thread: Thread) -> None:
    (thread.outputs / os.fsdecode(b"host\xff")).touch()
    thread.run(r"touch $'box\xff' $'a\nb' '[x]*' é")
    assert {"a\nb", "[x]*", "é"} < thread.on_host().keys()
    assert len(thread.mirror.take_notes()) == 2


def test_an_outage_is_an_error_and_changes_nothing(thread: Thread, tmp_path: Path) -> None:
    thread.run("echo 1 >a")
    with Client(tmp_path / "none") as thread.client, pytest.raises(UnreachableError):
        thread.restart().sync()
    assert thread.on_host() == {"a": "1\n"}


def test_random_edits_converge_and_lose_no_write(thread: Thread) -> None:
    dice = random.Random(1)
    for step in range(12):
        on_host, in_sandbox = f"host {step}".ljust(20 + step), f"sandbox {step}".ljust(20 + step)
        with thread.mirror.changing():
            (thread.outputs / dice.choice("abc")).unlink(missing_ok=True)
            (thread.outputs / dice.choice("abc")).write_text(on_host)
            succeeds(lambda: thread.client.delete_file(thread.workspace, f"{OUTPUTS}/{dice.choice('abc')}"))
            thread.put(dice.choice("abc"), in_sandbox)
        assert thread.on_host() == thread.in_sandbox()
        assert {on_host, in_sandbox} <= set(thread.on_host().values())
