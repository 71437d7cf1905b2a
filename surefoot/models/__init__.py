"""The models that an agent can use, and the types for writing another. See docs/models.md."""

from surefoot.core.model import Exchange, Model, ModelError, Packet, ProposedCall, Reply, ToolSpec, Turn, Usage, propose
from surefoot.models.anthropic import Anthropic
from surefoot.models.chat import OpenAIChat
from surefoot.models.ollama import Ollama
from surefoot.models.prices import Price
from surefoot.models.responses import OpenAI

__all__ = [
    "Anthropic",
    "Exchange",
    "Model",
    "ModelError",
    "Ollama",
    "OpenAI",
    "OpenAIChat",
    "Packet",
    "Price",
    "ProposedCall",
    "Reply",
    "ToolSpec",
    "Turn",
    "Usage",
    "propose",
]
