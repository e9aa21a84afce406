import asyncio
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from skilld import Client, ForbiddenError

from conftest import WORK, serve


@pytest.fixture
def callers(binary: str, socket: Path, tmp_path: Path) -> Iterator[tuple[Client, Client]]:
    for name in ("agent", "lead"):
        (tmp_path / name).write_text(name)
    rules = [{"operations": ["write"], "paths": ["/**/*.md"], "mode": "interrupt"}]
    profiles = {
        "agent": {"token_file": str(tmp_path / "agent"), "permissions": rules},
        "lead": {"token_file": str(tmp_path / "lead"), "approver": True},
    }
    with (
        serve(binary, f"profiles: {json.dumps(profiles)}\n") as path,
        Client(path, token="agent") as agent,
        Client(path, token="lead") as lead,
    ):
        yield agent, lead


def test_an_approver_decides_what_a_run_waits_for(callers: tuple[Client, Client]) -> None:
    agent, lead = callers
    run = agent.submit(command="echo >a.md; echo >b.md; ls")
    [asked] = lead.approvals(wait=20)
    assert (asked.run, asked.operation, asked.path) == (run.id, "write", f"{WORK}/a.md")
    with pytest.raises(ForbiddenError):
        agent.decide(asked.id, "allow")
    lead.decide(asked.id, "allow", scope="rule")
    result = agent.wait(run.id).result
    assert result
    assert result.stdout == "a.md\nb.md\n"


def test_a_file_write_waits_too(callers: tuple[Client, Client]) -> None:
    agent, lead = callers

    async def deny() -> None:
        async with lead.as_async() as client:
            [asked] = await client.approvals(wait=20)
            await client.decide(asked.id, "deny", reason="because")

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(agent.write_file, "w", "a.md", "text")
        asyncio.run(deny())
        with pytest.raises(ForbiddenError, match="because"):
            writing.result()
