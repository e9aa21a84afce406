"""Drives the frameworks' own agent and tools, where they are installed or checked out."""

import asyncio
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import pytest

import frameworks
from skilld import Client, workspace_name
from skilld.deepagents import SkilldSandbox

from conftest import OUTPUTS, SKILL, WORK, Process, eventually


def real(module: str) -> Any:
    name = module.partition(".")[0]
    if not frameworks.is_real(name):
        pytest.skip(f"{name} is not installed, and {name.upper()}_CHECKOUT is not set")
    return import_module(module)


def scripted(calls: list[tuple[str, dict[str, Any]]], prompts: list[str]) -> Any:
    message = real("langchain_core.messages").AIMessage
    base = real("langchain_core.language_models.fake_chat_models").GenericFakeChatModel
    turns = [
        message("", tool_calls=[{"name": n, "args": a, "id": f"c{i}"}]) for i, (n, a) in enumerate(calls)
    ]

    def generate(self: Any, messages: list[Any], *args: Any, **options: Any) -> Any:
        prompts.append(str(messages[0].content))
        return base._generate(self, messages)

    model = type(
        "Scripted",
        (base,),
        {"bind_tools": lambda self, *_, **__: self, "_generate": generate, "__module__": __name__},
    )
    return model(messages=iter([*turns, message("done")]))


@pytest.mark.parametrize("use_async", [False, True])
def test_a_deep_agent(client: Client, workspace: str, use_async: bool) -> None:
    create_deep_agent, get_config = real("deepagents").create_deep_agent, real("langgraph.config").get_config
    steps: list[tuple[str, dict[str, Any], str]] = [
        ("ls", {"path": "/mnt/skills/public"}, SKILL),
        ("read_file", {"file_path": f"{SKILL}/SKILL.md"}, "scripts/count.sh FILE"),
        ("write_file", {"file_path": f"{WORK}/a", "content": "x y"}, f"{WORK}/a"),
        ("edit_file", {"file_path": f"{WORK}/a", "old_string": "y", "new_string": "y z"}, "1 instance"),
        ("execute", {"command": f"bash {SKILL}/scripts/count.sh a", "timeout": 600}, "3 words"),
        ("glob", {"pattern": "*.txt", "path": OUTPUTS}, f"{OUTPUTS}/report.txt"),
        ("grep", {"pattern": "3 words", "path": "/"}, f"{OUTPUTS}/report.txt"),
        ("read_file", {"file_path": f"{OUTPUTS}/report.txt"}, "3 words"),
        ("write_file", {"file_path": f"{WORK}/a.key", "content": "x"}, "/**/*.key"),
        ("execute", {"command": "echo x >a.key"}, "/**/*.key"),
        ("execute", {"command": "seq 30000"}, "/large_tool_results/c10"),
        ("read_file", {"file_path": "/large_tool_results/c10", "offset": 20000, "limit": 1}, "20001"),
    ]
    prompts: list[str] = []
    agent = create_deep_agent(
        model=scripted([(name, args) for name, args, _ in steps], prompts),
        backend=SkilldSandbox(client, lambda: workspace_name(get_config()["configurable"]["thread_id"])),
        skills=["/mnt/skills/public"],
    )
    request = (
        {"messages": [{"role": "user", "content": "Count."}]},
        {"configurable": {"thread_id": workspace}},
    )
    state = asyncio.run(agent.ainvoke(*request)) if use_async else agent.invoke(*request)
    assert f"{SKILL}/SKILL.md" in prompts[0]
    answers = [str(message.content) for message in state["messages"] if message.type == "tool"]
    for (_, _, want), answer in zip(steps, answers, strict=True):
        assert want in answer
    assert client.execute(command="ls", workspace=workspace_name(workspace)).stdout == "a\n"


@pytest.mark.usefixtures("configure")
@pytest.mark.parametrize("use_async", [False, True])
def test_deerflows_tools(workspace: str, use_async: bool) -> None:
    tools, providers = real("deerflow.sandbox.tools"), real("deerflow.sandbox.sandbox_provider")
    paths = real("deerflow.config.paths").get_paths()
    paths.ensure_thread_dirs(workspace, user_id="default")
    user_data: Path = paths.sandbox_user_data_dir(workspace, user_id="default")
    (user_data / "uploads/a").write_text("x y")
    steps: list[tuple[str, dict[str, Any], str]] = [
        ("ls", {"path": "/mnt/user-data"}, "/mnt/user-data/uploads/a"),
        ("str_replace", {"path": "/mnt/user-data/uploads/a", "old_str": "y", "new_str": "y z"}, "OK"),
        ("bash", {"command": f"bash {SKILL}/scripts/count.sh /mnt/user-data/uploads/a"}, "3 words"),
        ("glob", {"pattern": "*.txt", "path": OUTPUTS}, f"{OUTPUTS}/report.txt"),
        ("grep", {"pattern": "WORDS", "path": OUTPUTS}, f"{OUTPUTS}/report.txt:1"),
        ("read_file", {"path": f"{OUTPUTS}/report.txt"}, "3 words"),
        ("read_file", {"path": f"{OUTPUTS}/none"}, "File not found"),
        ("write_file", {"path": f"{WORK}/a.key", "content": "x"}, "/**/*.key"),
        ("bash", {"command": "echo x >a.key"}, "/**/*.key"),
    ]
    create: Callable[..., Any] = real("langchain.agents").create_agent
    agent = create(
        model=scripted([(name, args | {"description": "test"}) for name, args, _ in steps], []),
        tools=[getattr(tools, f"{name}_tool") for name in {name for name, _, _ in steps}],
        middleware=[real("deerflow.sandbox.middleware").SandboxMiddleware()],
    )
    request, context = {"messages": [{"role": "user", "content": "Count."}]}, {"thread_id": workspace}
    try:
        state = (
            asyncio.run(agent.ainvoke(request, context=context))
            if use_async
            else agent.invoke(request, context=context)
        )
    finally:
        providers.shutdown_sandbox_provider()
    answers = [str(message.content) for message in state["messages"] if message.type == "tool"]
    for (_, _, want), answer in zip(steps, answers, strict=True):
        assert want in answer
    assert (user_data / "outputs/report.txt").read_text() == "3 words\n"


def test_a_server_outlasts_deerflows_turn(
    configure: Callable[..., None], lasting: Client, lasting_daemon: Process, workspace: str
) -> None:
    tools, providers = real("deerflow.sandbox.tools"), real("deerflow.sandbox.sandbox_provider")
    configure(skilld={"address": str(lasting_daemon.socket)})

    def turn(command: str) -> str:
        agent = real("langchain.agents").create_agent(
            model=scripted([("bash", {"command": command, "description": "test"})], []),
            tools=[tools.bash_tool],
            middleware=[real("deerflow.sandbox.middleware").SandboxMiddleware()],
        )
        state = agent.invoke({"messages": [("user", "Go on.")]}, context={"thread_id": workspace})
        return str(state["messages"][-2].content)

    try:
        turn("python3 -m http.server -b 127.0.0.1 8000 >/tmp/log 2>&1 &")
        eventually(lambda: "up" in turn("(: </dev/tcp/127.0.0.1/8000) 2>/dev/null && echo up"))
        provider = providers.get_sandbox_provider()
        save = real("deerflow.agents.middlewares.tool_output_budget_middleware")._externalize_to_sandbox
        sandbox = provider.get(provider.acquire(workspace))
        # DeerFlow's own commands, which save a long result, must not get the note for the model.
        lasting.end_session(sandbox.session.id)
        assert save("text", tool_name="bash", tool_call_id="c", storage_subdir="long", sandbox=sandbox)
        assert "has ended" in turn("true")
    finally:
        providers.shutdown_sandbox_provider()
    assert lasting.sessions().sessions == []
