"""Testing agents: a scripted model, and the pytest fixture `harness`, which runs them on a real Temporal server."""

from typing import TYPE_CHECKING

from surefoot.core.lazy import lazy_exports

if TYPE_CHECKING:
    from surefoot.testing.harness import Harness as Harness
    from surefoot.testing.scripted import ScriptedModel as ScriptedModel
    from surefoot.testing.scripted import call as call
else:
    __getattr__ = lazy_exports(__name__)
