"""The optional parts of an install. Their libraries are imported on use, after `require`."""

from importlib.util import find_spec

from surefoot.core.errors import SurefootError

MODULES = {
    "ag-ui": ("ag_ui",),
    "embeddings": ("huggingface_hub", "numpy", "onnxruntime", "tokenizers"),
    "images": ("PIL",),
    "jsonschema": ("jsonschema",),
    "langchain": ("langchain_core", "langgraph"),
    "mcp": ("json5", "jsonschema", "mcp"),
    "openai-agents": ("agents",),
    "otel": ("opentelemetry.exporter.otlp.proto.http.trace_exporter", "opentelemetry.sdk.trace"),
    "pdf": ("pypdf",),
    "postgres": ("psycopg",),
    "pydantic-ai": ("pydantic_ai",),
}


def require(extra: str, needed_by: str, also: tuple[str, ...] = ()) -> None:
    if not all(map(_installed, MODULES[extra] + also)):
        raise SurefootError(
            f"{needed_by} needs Surefoot's `{extra}` extra. In a clone of Surefoot, run: pip install '.[{extra}]'"
        )


def _installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ImportError:  # The package above it is missing.
        return False
