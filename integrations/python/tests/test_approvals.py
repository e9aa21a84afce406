import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from conftest import WORK, serve
from skilld import Client, ForbiddenError


@pytest.fixture
def callers(binary, socket, tmp_path):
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


def test_an_approver_decides_what_a_run_waits_for(callers):
    agent, lead = callers
    run = agent.submit(command="echo >a.md; echo >b.md; ls")
    [asked] = lead.approvals(wait=20)
    assert (asked.run, asked.operation, asked.path) == (run.id, "write", f"{WORK}/a.md")
    with pytest.raises(ForbiddenError):
        agent.decide(asked.id, "allow")
    lead.decide(asked.id, "allow", scope="rule")
    assert agent.wait(run.id).result.stdout == "a.md\nb.md\n"


def test_a_file_write_waits_too(callers):
    agent, lead = callers

    async def deny():
        async with lead.as_async() as client:
            [asked] = await client.approvals(wait=20)
            await client.decide(asked.id, "deny", reason="because")

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(agent.write_file, "w", "a.md", "text")
        asyncio.run(deny())
        with pytest.raises(ForbiddenError, match="because"):
            writing.result()
