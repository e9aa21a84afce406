import asyncio
import base64
from concurrent.futures import ThreadPoolExecutor

import pytest

from skilld import Client
from skilld.deepagents import SkilldSandbox

from conftest import OUTPUTS, SKILL, WORK, eventually, succeeds


@pytest.fixture
def backend(client: Client, workspace: str) -> SkilldSandbox:
    return SkilldSandbox(client, workspace, env={"TEAM": "blue"})


def test_commands_and_file_methods_share_files(backend: SkilldSandbox) -> None:
    assert backend.write(f"{WORK}/a", "x y\n").error is None
    assert backend.execute('printf "$TEAM"; echo z >>a; echo oops >&2').output == "blue\noops\n"
    assert backend.run_script("report", "count", ["a"]).exit_code == 0
    assert backend.download_files([f"{OUTPUTS}/report.txt"])[0].content == b"3 words\n"


@pytest.mark.parametrize(
    ("command", "code", "words"),
    [
        ("(echo x >a.key) 2>/dev/null; true", 0, "/**/*.key"),
        ("no-such-program", 127, "[skilld] The program no-such-program is missing"),
        ("seq 100000", 0, "[skilld] The output was truncated"),
        ("a\0b", 125, "invalid_request"),
    ],
)
def test_the_model_is_told_why(backend: SkilldSandbox, command: str, code: int, words: str) -> None:
    response = backend.execute(command)
    assert (response.exit_code, response.truncated) == (code, "truncated" in words)
    assert words in response.output


def test_timeouts(backend: SkilldSandbox) -> None:
    response = backend.execute("sleep 20", timeout=1)
    assert response.exit_code == 124
    assert "timeout of 1s" in response.output
    for timeout in (0, 3600):
        assert backend.execute("echo a", timeout=timeout).output == "a\n"
        assert asyncio.run(backend.aexecute("echo a", timeout=timeout)).output == "a\n"


def test_cancelling_ends_the_command(backend: SkilldSandbox, client: Client, workspace: str) -> None:
    async def main() -> None:
        task = asyncio.create_task(backend.aexecute("touch up; sleep 29"))
        await asyncio.to_thread(eventually, lambda: succeeds(lambda: client.stat(workspace, "up")))
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(main())
    eventually(lambda: succeeds(lambda: client.remove_workspace(workspace)))


def test_rules_bind_file_methods(backend: SkilldSandbox) -> None:
    assert "/**/*.key" in str(backend.write(f"{WORK}/a.key", "x").error)
    assert "read_only" in str(backend.edit(f"{SKILL}/SKILL.md", "Count", "x").error)
    assert "read_only" in str(backend.delete(f"{SKILL}/SKILL.md").error)
    assert "use the shell" in str(backend.write("/a", "x").error)
    uploads = backend.upload_files([("a.key", b"x"), ("a.secret", b"needle"), (WORK, b"")])
    assert [u.error for u in uploads] == ["permission_denied", None, "is_directory"]
    downloads = backend.download_files(["a.key", "a.secret", WORK, "a\0"])
    assert [d.error for d in downloads] == [
        "file_not_found",
        "permission_denied",
        "is_directory",
        "invalid_path",
    ]
    assert "path_denied" in str(backend.read("a.secret").error)
    assert backend.grep("needle").matches == []
    assert backend.ls(WORK).entries == []


@pytest.mark.parametrize("data", [b"a\nb\nc\n", b"\xef\xbb\xbfa\r\nb\r\nc\r\n"])
def test_reads_pages(backend: SkilldSandbox, data: bytes) -> None:
    backend.upload_files([("f", data)])
    page = backend.read("f", -1, 2)
    assert page.file_data == {"content": "a\nb\n", "encoding": "utf-8"}
    assert (page.start_line, page.end_line, page.total_lines, page.next_offset) == (1, 2, 3, 2)
    assert backend.read("f", 2, 5).next_offset is None
    assert backend.read("f", 0, 0).no_lines_requested
    assert "3 lines" in str(backend.read("f", 3).error)


def test_reads_binary_empty_and_huge_files(backend: SkilldSandbox) -> None:
    backend.upload_files([("a.PDF", b"%PDF"), ("a.bin", b"\0\xff"), ("empty", b"")])
    for name, data in (("a.PDF", b"%PDF"), ("a.bin", b"\0\xff")):
        assert backend.read(name).file_data == {
            "content": base64.b64encode(data).decode(),
            "encoding": "base64",
        }
    assert backend.read("empty").file_data == {"content": "", "encoding": "utf-8"}
    backend.execute("truncate -s 33M huge")
    assert "file_too_large" in str(backend.read("huge").error)


def test_edit_changes_only_the_match(backend: SkilldSandbox) -> None:
    backend.upload_files([("f", b"\xef\xbb\xbfa\r\nb\r\nb\xff\r\n")])
    assert "multiple times (2)" in str(backend.edit("f", "b", "c").error)
    assert "not found" in str(backend.edit("f", "z", "c").error)
    assert "empty" in str(backend.edit("f", "", "c").error)
    assert backend.edit("f", "a\nb", "x\ny\nb").occurrences == 1
    assert backend.edit("f", "b", "c", replace_all=True).occurrences == 2
    assert backend.download_files(["f"])[0].content == b"\xef\xbb\xbfx\r\ny\r\nc\r\nc\xff\r\n"


def test_edit_keeps_the_line_ends_of_the_lines_that_it_matches(backend: SkilldSandbox) -> None:
    backend.upload_files([("f", b"a\r\nb\r\na\nb\n")])
    backend.edit("f", "a\nb", "x\ny")
    backend.edit("f", "\nb", "\nc\nd")
    assert backend.download_files(["f"])[0].content == b"a\r\nc\r\nd\r\nx\ny\n"


def test_parallel_edits_all_land(backend: SkilldSandbox) -> None:
    backend.write("f", "abcdef")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda letter: backend.edit("f", letter, letter.upper()), "abcdef"))
    assert backend.download_files(["f"])[0].content == b"ABCDEF"


@pytest.mark.parametrize(
    ("pattern", "want"),
    [
        ("*.py", [".hid/c.py", "src/b.py", "top.py"]),
        ("/*.py", ["top.py"]),
        ("**/*.py", ["src/b.py", "top.py"]),
        ("src/**", ["src/b.py"]),
        (".env", [".env"]),
        ("*", [".hid/c.py", "src/b.py", "top.py"]),
    ],
)
def test_glob_keeps_the_frameworks_contract(backend: SkilldSandbox, pattern: str, want: list[str]) -> None:
    backend.upload_files([(name, b"x") for name in ("top.py", "src/b.py", ".hid/c.py", ".env")])
    assert [m["path"] for m in backend.glob(pattern, WORK).matches or []] == [
        f"{WORK}/{name}" for name in want
    ]


def test_grep_ls_and_delete(backend: SkilldSandbox) -> None:
    backend.upload_files([("a.py", b"a.c\nabc\n"), ("d/b.py", b"a.c")])
    assert backend.grep("a.c", glob="/*.py").matches == [{"path": f"{WORK}/a.py", "line": 1, "text": "a.c"}]
    assert backend.grep("a.c", max_count=1).truncated
    assert not backend.grep("a.c", "/", max_count=2).truncated
    assert [e["path"] for e in backend.ls(WORK).entries or []] == [f"{WORK}/a.py", f"{WORK}/d"]
    assert backend.delete(f"{WORK}/d").error is None


def test_errors_have_the_frameworks_words(backend: SkilldSandbox) -> None:
    backend.execute("mkdir closed; touch f; chmod 0 closed f")
    for folder, code in (("none", "path_not_found"), ("closed", "permission_denied")):
        assert backend.ls(folder).error == backend.glob("*", folder).error == f"Path '{folder}': {code}"
    assert "permission_denied" in str(backend.read("f").error)
    assert "not_a_file" in str(backend.read(WORK).error)


def test_offloaded_results_can_be_found_again(backend: SkilldSandbox) -> None:
    path = "/large_tool_results/call-1"
    assert backend.write(path, "long").error is None
    assert backend.grep("long", "/large_tool_results/").matches == [{"path": path, "line": 1, "text": "long"}]
    assert backend.execute("cat .deepagents/large_tool_results/call-1").output == "long"


def test_one_backend_serves_many_workspaces(client: Client, workspace: str) -> None:
    name = workspace
    backend = SkilldSandbox(client, lambda: name)
    backend.write("a", "x")
    assert backend.execute("ls").output == "a\n"
    name += "-2"
    assert backend.execute("ls").output == ""
