"""The models that an agent can use, and the types for writing another. See docs/guides/models.md.

Most providers need only a name in `THROUGH_PYDANTIC_AI` in `providers.py`.

To add an adapter, subclass `Adapter` in a module of its own (`ollama.py` is the shortest example), add a row to
`PROVIDERS` in `providers.py`, export the class here, and name it in `MODEL_HELP` in `cli/options.py`. A server that
imitates an existing API needs no adapter: add its special demands to `quirks.py`, and its errors to `failures.py`.
"""

from surefoot.core.model import (
    Exchange,
    Model,
    ModelError,
    Packet,
    ProposedCall,
    Reply,
    StreamingModel,
    ToolSpec,
    Turn,
    Usage,
    propose,
)
from surefoot.models.anthropic import Anthropic
from surefoot.models.ollama import Ollama
from surefoot.models.openai_chat import OpenAIChat
from surefoot.models.openai_responses import OpenAI
from surefoot.models.prices import Price
from surefoot.models.pydantic_ai import PydanticAI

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
    "PydanticAI",
    "Reply",
    "StreamingModel",
    "ToolSpec",
    "Turn",
    "Usage",
    "propose",
]
