"""Turns `provider:NAME` into a model. A spec travels in a run's request, so it can never set a URL or a key."""

from difflib import get_close_matches

from surefoot.activities.models.adapter import Adapter
from surefoot.activities.models.anthropic import Anthropic
from surefoot.activities.models.chat import OpenAIChat
from surefoot.activities.models.ollama import Ollama
from surefoot.activities.models.responses import OpenAI
from surefoot.contracts.base import clip
from surefoot.contracts.model import Model
from surefoot.errors import DefinitionError
from surefoot.redaction import redact

_ADAPTERS: dict[str, type[Adapter]] = {
    adapter._provider: adapter for adapter in (OpenAI, OpenAIChat, Anthropic, Ollama)
}
_FORMS = "Write " + ", ".join(f"{provider}:NAME" for provider in _ADAPTERS) + " or rules."
_COMPATIBLE = ("vllm", "llama.cpp", "llamacpp", "llama-server", "deepseek", "qwen", "openrouter", "groq", "lmstudio")
_FAMILIES = {"gpt": "openai", "claude": "anthropic"}


def from_spec(spec: str) -> Model:
    """The model that the spec names. It opens nothing and reads no variable."""
    provider, _, name = spec.strip().partition(":")
    if provider in _ADAPTERS and name.strip():
        return _ADAPTERS[provider](name)
    shown = clip(redact(spec.strip()), 120)
    raise DefinitionError(f"{shown!r} names no model. {_FORMS}{_nearest(shown)}")


def _nearest(spec: str) -> str:
    provider, _, name = spec.partition(":") if ":" in spec else spec.partition("/")
    provider, name = provider.strip().lower(), name.strip() or "NAME"
    if provider in _COMPATIBLE:
        return f" Did you mean 'openai-chat:{name}', with OPENAI_BASE_URL set to that server?"
    if close := get_close_matches(provider, _ADAPTERS, n=1, cutoff=0.7):
        return f" Did you mean '{close[0]}:{name}'?"
    for family, vendor in _FAMILIES.items():
        if provider.startswith(family):
            return f" Did you mean '{vendor}:{name if provider == family else spec}'?"
    return ""
