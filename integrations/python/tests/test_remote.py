import asyncio
import re
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from skilld import AsyncClient, Client, Error, UnreachableError
from skilld.deerflow import SkilldSandboxProvider

from conftest import need_sandboxes, serve

TOKEN = "0123456789abcdef0123456789abcdef"


@pytest.fixture(scope="module")
def remote(binary: str, tmp_path_factory: pytest.TempPathFactory) -> Iterator[tuple[str, Path]]:
    """The URL and the certificate of a TLS listener on loopback."""
    folder = tmp_path_factory.mktemp("tls")
    (folder / "token").write_text(TOKEN)
    request = "req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=test"
    request += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split()], cwd=folder, check=True, capture_output=True)
    config = (
        f"listen: {{address: '127.0.0.1:0', tls_cert: {folder}/cert, tls_key: {folder}/key}}\n"
        f"profiles: {{agent: {{token_file: {folder}/token}}}}\n"
    )
    with serve(binary, config) as socket:
        with Client(socket, token=TOKEN) as client:
            need_sandboxes(client)
        [address] = re.findall(r"127\.0\.0\.1:\d+", socket.with_name("log").read_text())
        yield f"https://{address}", folder / "cert"


def test_both_clients_work_over_tls(remote: tuple[str, Path]) -> None:
    url, cert = remote

    async def read(client: AsyncClient) -> bytes:
        async with client:
            return await client.read_file("w", "a")

    with Client(url, token=TOKEN + "\r\n", ca_file=cert) as client:
        client.execute(command="echo hi >a", workspace="w")
        assert asyncio.run(read(client.as_async())) == b"hi\n"
        with pytest.raises(PermissionError):
            client.write_file("w", "a.key", bytes(8 << 20))


def test_the_token_and_the_certificate_count(remote: tuple[str, Path]) -> None:
    url, cert = remote
    with Client(url, token="wrong", ca_file=cert) as client, pytest.raises(Error) as caught:
        client.skills()
    assert (caught.value.status, caught.value.code) == (401, "invalid_token")
    with (
        Client(url, token=TOKEN) as client,
        pytest.raises(UnreachableError, match="CERTIFICATE_VERIFY_FAILED"),
    ):
        client.skills()


def test_deerflow_on_another_machine(
    remote: tuple[str, Path], configure: Callable[..., None], tmp_path: Path
) -> None:
    url, cert = remote
    configure(skilld={"address": url, "token": TOKEN, "ca_file": str(cert), "sync": ["outputs"]})
    provider: Any = SkilldSandboxProvider()
    provider.get(provider.acquire("t", user_id="u")).execute_command("touch a ../outputs/b")
    provider.shutdown()
    user_data = tmp_path / "users/u/threads/t/user-data"
    assert sorted(str(path.relative_to(user_data)) for path in user_data.rglob("*")) == [
        "outputs",
        "outputs/b",
    ]
