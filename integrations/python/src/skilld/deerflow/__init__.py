"""A sandbox provider for DeerFlow: `sandbox.use: skilld.deerflow:SkilldSandboxProvider`."""

from ._provider import SkilldSandboxProvider

__all__ = ["SkilldSandboxProvider"]
