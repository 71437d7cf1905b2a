"""Testing agents: a scripted model, and the pytest fixture `harness`, which runs them on a real Temporal server."""

from surefoot.testing.scripted import ScriptedModel, call

__all__ = ["ScriptedModel", "call"]
