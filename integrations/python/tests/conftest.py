"""Starts real daemons: $SKILLD_BIN, or else a build of this checkout."""

import json
import os
import shutil
import signal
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


class Process:
    """A daemon that can be killed, and started again on the same state."""

    def __init__(self, binary: str, folder: Path) -> None:
        self.socket = folder / "skilld.sock"
        self._command = [binary, "serve", "--config", str(folder / "skilld.yaml")]
        self._log = folder / "log"

    def start(self) -> None:
        with self._log.open("w") as log:
            self._process = subprocess.Popen(self._command, stderr=log)
        eventually(lambda: self._process.poll() is not None or "listening" in self._log.read_text())
        assert self._process.poll() is None, self._log.read_text()

    def stop(self, how: int = signal.SIGTERM) -> None:
        self._process.send_signal(how)
        self._process.wait()

    def crash_and_restart(self) -> None:
        self.stop(signal.SIGKILL)
        self.start()


@contextmanager
def serve(
    binary: str, more_config: str = "", *, skills: Sequence[Path] = (), commands: bool = True
) -> Iterator[Path]:
    """Yields the daemon's socket, which has its log beside it."""
    with start(binary, more_config, skills=skills, commands=commands) as process:
        yield process.socket


@contextmanager
def start(
    binary: str, more_config: str = "", *, skills: Sequence[Path] = (), commands: bool = True
) -> Iterator[Process]:
    # pytest's own folders are too long for a socket.
    with tempfile.TemporaryDirectory(prefix="skilld-") as name:
        folder = Path(name)
        for skill in (TESTDATA / "skills/report", *skills):
            shutil.copytree(skill, folder / "skills" / skill.name)
        config, process = folder / "skilld.yaml", Process(binary, folder)
        base = (TESTDATA / "integrations.yaml").read_text()
        config.write_text((base if commands else base.replace("commands: true\n", "")) + more_config)
        try:
            process.start()
            yield process
        finally:
            process.stop()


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


@pytest.fixture(scope="session")
def lasting_daemon(binary: str, socket: Path) -> Iterator[Process]:
    """A daemon that allows two sessions."""
    with start(binary, "sessions: {max: 2}\n") as process:
        yield process


@pytest.fixture
def lasting(lasting_daemon: Process) -> Iterator[Client]:
    with Client(lasting_daemon.socket) as client:
        yield client
        for session in client.sessions().sessions:
            client.end_session(session.id)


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
