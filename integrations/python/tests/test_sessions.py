"""Sessions, through the clients."""

import asyncio

import pytest

from skilld import Client, Error, Output, Session

from conftest import TESTDATA, WORK, Process, eventually, succeeds

SERVER = (TESTDATA / "echo-server.py").read_text()
START = "cat >server.py; python3 server.py >/dev/null 2>&1 &"


def test_commands_share_a_session_until_its_block_ends(lasting: Client) -> None:
    with lasting.open_session() as session:
        session.execute(command="mkdir d; cd d; export A=1")
        assert next(iter(list(session.stream(command="pwd")))) == Output("stdout", f"{WORK}/d\n".encode())
        result = lasting.wait(session.submit(command="echo $A").id).result
        assert result
        assert result.stdout == "1\n"
        listing = lasting.sessions()
        assert ([(s.id, s.cwd) for s in listing.sessions], listing.max) == ([(session.id, f"{WORK}/d")], 2)
        assert Session(lasting, listing.sessions[0]).execute(command="echo $A").stdout == "1\n"
    assert lasting.sessions().sessions == []
    with pytest.raises(Error, match="on request") as caught:
        session.execute(command="true")
    assert caught.value.code == "session_ended"


def test_a_port(lasting: Client) -> None:
    with lasting.open_session() as session:
        with pytest.raises(Error) as caught:
            session.request(8000)
        assert caught.value.code == "port_unreachable"
        session.execute(command=START, stdin=SERVER)
        eventually(lambda: succeeds(lambda: session.request(8000)))
        answer = session.request(
            8000, "/a%2Fb/?c=../d", method="POST", headers={"X-Status": "503"}, content=bytes(100_000)
        )
        assert (answer.status_code, answer.text) == (503, "POST /a%2Fb/?c=../d 100000")
        with pytest.raises(Error, match="max_size"):
            session.request(8000, max_size=3)
        for path in ("a", "/../8001/", "/a/%2e%2e/../8001/"):
            with pytest.raises(Error, match="must start with"):
                session.request(8000, path)


def test_the_async_client(lasting: Client, workspace: str) -> None:
    async def main() -> None:
        async with lasting.as_async() as client:
            async with await client.open_session(workspace=workspace, skill="report") as session:
                await session.execute(command=START + " export A=1", stdin=SERVER)
                wait = "until (: </dev/tcp/127.0.0.1/8000) 2>/dev/null; do sleep 0.02; done"
                assert (await client.wait((await session.submit(command=wait)).id)).status == "ok"
                assert (await session.request(8000)).text == "GET / 0"
                events = [event async for event in session.stream(command="echo $A ${SKILL_DIR##*/}")]
                assert events[0] == Output("stdout", b"1 report\n")
            assert (await client.sessions()).sessions == []

    asyncio.run(main())
    assert lasting.read_file(workspace, "server.py").decode() == SERVER


def test_leaving_the_block_after_a_restart(lasting: Client, lasting_daemon: Process) -> None:
    with lasting.open_session() as session:
        lasting_daemon.crash_and_restart()
        with pytest.raises(Error) as caught:
            session.execute(command="true")
    assert caught.value.code == "session_not_found"


def test_sessions_are_off_by_default(client: Client) -> None:
    assert client.sessions().max == 0
    with pytest.raises(PermissionError, match=r"sessions\.max"):
        client.open_session()
