"""Starts real daemons: $SKILLD_BIN, or else a build of this checkout."""

import json
import os
import shutil
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pytest

import frameworks
from skilld import Client, Error

frameworks.find()

ROOT = Path(__file__).parents[3]
TESTDATA = ROOT / "testdata"
WORK = "/mnt/user-data/workspace"
OUTPUTS = "/mnt/user-data/outputs"
SKILL = "/mnt/skills/public/report"


def pytest_report_header() -> list[str]:
    return [
        f"{name}: {'real' if frameworks.is_real(name) else 'stand-in'}" for name in ("deepagents", "deerflow")
    ]


def eventually(condition: Callable[[], object], seconds: float = 20) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


def succeeds(call: Callable[[], object]) -> bool:
    try:
        call()
    except Error:
        return False
    return True


@pytest.fixture(scope="session")
def binary(tmp_path_factory: pytest.TempPathFactory) -> str:
    if not (path := os.environ.get("SKILLD_BIN")):
        path = str(tmp_path_factory.mktemp("bin") / "skilld")
        build = ["go", "build", "-o", path, "./cmd/skilld"]
        subprocess.run(build, cwd=ROOT, env=os.environ | {"CGO_ENABLED": "0"}, check=True)
    return path


@contextmanager
def serve(
    binary: str, more_config: str = "", *, skills: Sequence[Path] = (), commands: bool = True
) -> Iterator[Path]:
    """Yields the daemon's socket, which has its log beside it."""
    # pytest's own folders are too long for a socket.
    with tempfile.TemporaryDirectory(prefix="skilld-") as name:
        folder = Path(name)
        for skill in (TESTDATA / "skills/report", *skills):
            shutil.copytree(skill, folder / "skills" / skill.name)
        config, socket = folder / "skilld.yaml", folder / "skilld.sock"
        base = (TESTDATA / "integrations.yaml").read_text()
        config.write_text((base if commands else base.replace("commands: true\n", "")) + more_config)
        with (
            (folder / "log").open("w") as log,
            subprocess.Popen([binary, "serve", "--config", config], stderr=log) as daemon,
        ):
            try:
                eventually(lambda: daemon.poll() is not None or "listening" in (folder / "log").read_text())
                assert daemon.poll() is None, (folder / "log").read_text()
                yield socket
            finally:
                daemon.terminate()


def need_sandboxes(client: Client) -> None:
    try:
        client.execute(command="true")
    except Error as error:
        if error.status != 503 or (os.environ.get("CI") == "true" and os.geteuid() == 0):
            raise
        pytest.skip(f"this host cannot run the tests' sandboxes: {error}")


@pytest.fixture(scope="session")
def socket(binary: str) -> Iterator[Path]:
    with serve(binary) as path:
        with Client(path) as client:
            need_sandboxes(client)
        yield path


@pytest.fixture
def client(socket: Path) -> Iterator[Client]:
    with Client(socket) as client:
        yield client


@pytest.fixture
def workspace() -> str:
    return uuid.uuid4().hex


@pytest.fixture
def configure(socket: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Callable[..., None]:
    """Writes DeerFlow's configuration, with the given keys of `sandbox`."""
    monkeypatch.setenv("DEER_FLOW_HOME", str(tmp_path))

    def write(**keys: object) -> None:
        sandbox = {"use": "skilld.deerflow:SkilldSandboxProvider", "skilld": {"address": str(socket)}} | keys
        path = tmp_path / f"config-{uuid.uuid4().hex}.yaml"
        path.write_text(json.dumps({"sandbox": sandbox}))
        monkeypatch.setenv("DEER_FLOW_CONFIG_PATH", str(path))

    write()
    return write
