"""The models that an agent can use, and the types for writing another. See docs/models.md."""

from surefoot.activities.models.anthropic import Anthropic
from surefoot.activities.models.chat import OpenAIChat
from surefoot.activities.models.ollama import Ollama
from surefoot.activities.models.prices import Price
from surefoot.activities.models.responses import OpenAI
from surefoot.contracts.model import (
    Exchange,
    Model,
    ModelError,
    Packet,
    ProposedCall,
    Reply,
    ToolSpec,
    Turn,
    Usage,
    propose,
)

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
