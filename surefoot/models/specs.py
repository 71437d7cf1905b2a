"""Turns `provider:NAME` into a model. A spec travels in a run's request, so it can never set a URL or a key."""

from difflib import get_close_matches

from surefoot.core.base import truncate
from surefoot.core.errors import DefinitionError
from surefoot.core.model import Model
from surefoot.environment.redaction import redact
from surefoot.models.adapter import Adapter
from surefoot.models.anthropic import Anthropic
from surefoot.models.chat import OpenAIChat
from surefoot.models.ollama import Ollama
from surefoot.models.responses import OpenAI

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
    shown = truncate(redact(spec.strip()), 120)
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
