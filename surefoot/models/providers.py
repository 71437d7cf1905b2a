"""The table of providers, and the function that turns a spec such as `openai:NAME` into a model."""

from difflib import get_close_matches
from typing import NamedTuple

from surefoot.core.base import truncate
from surefoot.core.errors import DefinitionError
from surefoot.core.model import Model
from surefoot.environment.redaction import redact
from surefoot.models.adapter import Adapter
from surefoot.models.anthropic import ANTHROPIC, Anthropic
from surefoot.models.endpoints import Vendor
from surefoot.models.ollama import OLLAMA, Ollama
from surefoot.models.openai_chat import OPENAI, OpenAIChat
from surefoot.models.openai_responses import OpenAI
from surefoot.models.pydantic_ai import PydanticAI


class Provider(NamedTuple):
    adapter: type[Adapter]
    vendor: Vendor


PROVIDERS = {
    "openai": Provider(OpenAI, OPENAI),
    "openai-chat": Provider(OpenAIChat, OPENAI),
    "anthropic": Provider(Anthropic, ANTHROPIC),
    "ollama": Provider(Ollama, OLLAMA),
}
# pydantic-ai's name for each provider that a spec may name. This is a fixed list because a run's request can hold a
# spec, and some of pydantic-ai's providers start a program or use the login of the worker's user.
THROUGH_PYDANTIC_AI = {"gemini": "google", "vertex": "google-cloud"} | {
    name: name
    for name in (
        "google",
        "google-cloud",
        "bedrock",
        "mistral",
        "azure",
        "cohere",
        "groq",
        "cerebras",
        "fireworks",
        "together",
    )
}

_FORMS = "Write " + ", ".join(f"{each}:NAME" for each in (*PROVIDERS, "google", "bedrock", "mistral")) + " or rules."
_COMPATIBLE = ("vllm", "llama.cpp", "llamacpp", "llama-server", "deepseek", "qwen", "openrouter", "lmstudio")
_FAMILIES = {"gpt": "openai", "claude": "anthropic", "gemini": "google", "mistral": "mistral"}


def from_spec(spec: str) -> Model:
    """A spec can come from a run's request, so it must never be able to set a URL or a key."""
    provider, _, name = spec.strip().partition(":")
    if provider in PROVIDERS and name.strip():
        return PROVIDERS[provider].adapter(name)
    if provider in THROUGH_PYDANTIC_AI and name.strip():
        return PydanticAI(f"{THROUGH_PYDANTIC_AI[provider]}:{name.strip()}")
    shown = truncate(redact(spec.strip()), 120)
    raise DefinitionError(f"{shown!r} names no model. {_FORMS}{_nearest(shown)}")


def _nearest(spec: str) -> str:
    provider, _, name = spec.partition(":") if ":" in spec else spec.partition("/")
    provider, name = provider.strip().lower(), name.strip() or "NAME"
    if provider in _COMPATIBLE:
        return f" Did you mean 'openai-chat:{name}', with OPENAI_BASE_URL set to that server?"
    if close := get_close_matches(provider, [*PROVIDERS, *THROUGH_PYDANTIC_AI], n=1, cutoff=0.7):
        return f" Did you mean '{close[0]}:{name}'?"
    for family, vendor in _FAMILIES.items():
        if provider.startswith(family):
            return f" Did you mean '{vendor}:{name if provider == family else spec}'?"
    return ""
