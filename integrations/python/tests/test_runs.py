"""Submitted runs."""

import asyncio
import socket as sockets
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from skilld import Client, Error, Output, Result, UnreachableError

from conftest import Process, eventually

GATED = "echo one; until [ -e go ]; do sleep 0.02; done; echo two >&2; exit 3"


def output_of(events: Iterable[Output | Result]) -> bytes:
    return b"".join(event.data for event in events if isinstance(event, Output))


def test_submit_wait_and_list(client: Client, workspace: str) -> None:
    run = client.submit(command=GATED, workspace=workspace, idempotency_key=workspace)
    assert client.submit(command=GATED, workspace=workspace, idempotency_key=workspace).id == run.id
    for key, code in [(workspace, "idempotency_conflict"), ("a\r\nb: c", "invalid_request")]:
        with pytest.raises(Error) as caught:
            client.submit(command="true", idempotency_key=key)
        assert caught.value.code == code
    first = next(client.follow(run.id))
    assert first == Output("stdout", b"one\n", 4)
    assert client.wait(run.id, timeout=0.05).state == "running"

    client.write_file(workspace, "go", "")
    done = client.wait(run.id)
    assert done.result
    assert (done.result.exit_code, done.result.stdout, done.result.stderr) == (3, "one\n", "two\n")
    assert client.get_run(run.id) == done
    assert client.get_run(run.id, output=False) == client.cancel(run.id) != done
    assert output_of(client.follow(run.id, offset=4)) == b"two\n"
    assert (client.runs()[0].id, client.runs()[0].status) == (run.id, "failed")


def test_the_async_client(client: Client, workspace: str) -> None:
    async def main() -> None:
        async with client.as_async() as other:
            run = await other.submit(command=GATED, workspace=workspace)
            async for event in other.follow(run.id):
                if isinstance(event, Output):
                    await other.cancel(run.id)
            assert isinstance(event, Result)
            assert event.status == (await other.wait(run.id)).status == "canceled"
            assert (await other.get_run(run.id)).id == (await other.runs())[0].id

    asyncio.run(main())


def test_a_run_that_cannot_start_has_an_error(client: Client) -> None:
    run = client.wait(client.submit(command="true", cwd="missing").id)
    assert run.error
    assert (run.status, run.error.code) == ("error", "invalid_cwd")
    for run_id, code in [(run.id, "invalid_cwd"), ("run-none", "run_not_found")]:
        with pytest.raises(Error) as caught:
            list(client.follow(run_id))
        assert caught.value.code == code


@pytest.fixture
def flaky(socket: Path) -> Iterator[Client]:
    """A client whose every connection is cut after 150,000 bytes of answer."""

    def relay(listener: sockets.socket) -> None:
        with suppress(OSError):
            while True:
                with listener.accept()[0] as caller, sockets.socket(sockets.AF_UNIX) as daemon:
                    daemon.connect(str(socket))
                    daemon.sendall(caller.recv(4096).replace(b"keep-alive", b"close"))
                    with daemon.makefile("rb") as answer:
                        caller.sendall(answer.read(150_000))

    with sockets.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, args=[listener], daemon=True).start()
        with Client(f"http://127.0.0.1:{listener.getsockname()[1]}") as client:
            yield client
        listener.shutdown(sockets.SHUT_RDWR)


def test_following_reads_each_byte_once(client: Client, flaky: Client) -> None:
    data = bytes(range(256)) * 700
    run = client.submit(command="cat", stdin=data)
    with pytest.raises(UnreachableError):
        list(flaky.follow(run.id, reconnect=0))
    assert output_of(flaky.follow(run.id)) == data

    async def follow() -> bytes:
        async with flaky.as_async() as other:
            return output_of([event async for event in other.follow(run.id)])

    assert asyncio.run(follow()) == data


def test_following_and_waiting_outlast_a_restart(lasting: Client, lasting_daemon: Process) -> None:
    run = lasting.submit(command=GATED)
    events = lasting.follow(run.id)
    assert next(events) == Output("stdout", b"one\n", 4)
    with ThreadPoolExecutor() as pool:
        waited, rest = pool.submit(lasting.wait, run.id), pool.submit(lambda: list(events))
        eventually(lambda: waited.running() and rest.running())
        lasting_daemon.crash_and_restart()
        [result] = rest.result()
    assert isinstance(result, Result)
    assert result.status == waited.result().status == "interrupted"


def test_a_daemon_that_stays_away_is_given_up(tmp_path: Path) -> None:
    with Client(tmp_path / "none") as client:
        with pytest.raises(UnreachableError):
            client.wait("run-1", reconnect=0.1)
        with pytest.raises(UnreachableError):
            client.wait("run-1", timeout=0.1)


def test_learn(client: Client) -> None:
    assert "a.key" in client.execute(command="touch a.key", learn=True).entry
    assert client.execute(command="touch a.key").entry == ""
