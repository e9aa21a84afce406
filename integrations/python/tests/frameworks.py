"""Finds the frameworks for the tests: a checkout, else what is installed, else the stand-ins."""

import importlib
import importlib.util
import os
import sys
import types
from pathlib import Path
from typing import Any

STANDINS = Path(__file__).parents[1] / "standins"
_CHECKOUTS = {
    "DEEPAGENTS_CHECKOUT": ["libs/deepagents"],
    "DEERFLOW_CHECKOUT": ["backend/packages/harness", "backend/packages/extension-api"],
}


def find() -> None:
    sys.path.append(str(STANDINS))
    for variable, folders in _CHECKOUTS.items():
        if checkout := os.environ.get(variable):
            # DeerFlow 2.0 has only the first.
            Path(checkout, folders[0]).resolve(strict=True)
            sys.path[:0] = [str(Path(checkout, folder).resolve()) for folder in folders]
            _backport()


def is_real(name: str) -> bool:
    spec = importlib.util.find_spec(name)
    return spec is not None and not str(spec.origin).startswith(str(STANDINS))


def _backport() -> None:
    """Lets a checkout load on conda-forge's langchain and langgraph, which are older than it asks for."""
    channels: Any = importlib.import_module("langgraph.channels")
    middleware: Any = importlib.import_module("langchain.agents.middleware.types")
    if not hasattr(channels, "DeltaChannel"):

        def create(self: Any, reducer: Any, kind: Any = list, **_: Any) -> None:
            channels.BinaryOperatorAggregate.__init__(self, kind, lambda old, new: reducer(old, [new]))

        channels.DeltaChannel = type(
            "DeltaChannel", (channels.BinaryOperatorAggregate,), {"__init__": create}
        )
        _module("langgraph.channels.delta", DeltaChannel=channels.DeltaChannel)
    for name in ("InputAgentState", "OutputAgentState"):
        if not hasattr(middleware, name):
            setattr(middleware, name, getattr(middleware, "_" + name))
    # The older parser takes a colon in a description's second line for another argument.
    tools: Any = importlib.import_module("langchain_core.tools.base")
    tools._validate_docstring_args_against_annotations = lambda *_: None

    # These are imported but never called.
    unused = type("Unused", (), {})
    for name in ("AgentEntry", "FileEntry", "SkillEntry"):
        vars(importlib.import_module("langsmith.schemas")).setdefault(name, unused)
    vars(importlib.import_module("langsmith.utils")).setdefault("parse_hub_identifier", unused)
    if "langchain_anthropic" not in sys.modules and not is_real("langchain_anthropic"):
        caching = type("Caching", (middleware.AgentMiddleware,), {"__init__": lambda *_, **__: None})
        _module("langchain_anthropic", ChatAnthropic=unused)
        _module("langchain_anthropic.middleware", AnthropicPromptCachingMiddleware=caching)
    if "langchain_openai" not in sys.modules and not is_real("langchain_openai"):
        _module("langchain_openai.chat_models.base", BaseChatOpenAI=unused)
        _module("langchain_openai", ChatOpenAI=unused)


def _module(name: str, **members: object) -> None:
    sys.modules[name] = types.ModuleType(name)
    vars(sys.modules[name]).update(members)
