"""Embedding models, which turn text into vectors: one behind an `/embeddings` API, and a local ONNX model."""

import os
import re
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import httpx
from pydantic import BaseModel, ValidationError

from surefoot.core.base import truncate
from surefoot.core.errors import SurefootError
from surefoot.core.model import ModelError
from surefoot.environment import extras, settings
from surefoot.environment.proxies import proxy_for
from surefoot.environment.redaction import redact
from surefoot.models.endpoints import Vendor, resolve

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_TOKENIZER = "tokenizer.json"
_WEIGHTS = ("onnx/model.onnx", "model.onnx")
_MOST_TOKENS = 128
VARIABLE = "SUREFOOT_EMBEDDINGS"
_URL = "https://api.openai.com/v1"
_OPENAI = Vendor(_URL, "OPENAI_BASE_URL", "OPENAI_API_KEY", prices="openai")
# A separate embeddings URL has a separate key, so that the OpenAI key is never sent to another server.
_SEPARATE = Vendor(_URL, f"{VARIABLE}_URL", f"{VARIABLE}_KEY", prices="openai")
_TIMEOUT_SECONDS = 10
_BAD_INPUT_STATUSES = (400, 413, 422)


class Refused(SurefootError):
    """The embedder is working, but it rejected these texts."""


class Embedder(Protocol):
    name: str
    """Vectors are compared only with others made under the same name."""

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """One vector for each text, or a SurefootError. Called from several threads."""
        ...

    def close(self) -> None: ...


class _Item(BaseModel):
    index: int = 0
    embedding: list[float]


class _Reply(BaseModel):
    data: list[_Item]


class HostedModel:
    def __init__(self, name: str) -> None:
        vendor = _SEPARATE if settings.text(_SEPARATE.url_variable) else _OPENAI
        try:
            self._endpoint = endpoint = resolve(vendor, None, None)
        except ModelError as error:
            raise SurefootError(str(error)) from None
        self.name = name
        self._url = endpoint.url.copy_with(path=endpoint.url.path.rstrip("/") + "/embeddings")
        headers = {"user-agent": "surefoot"} | ({"authorization": f"Bearer {endpoint.key}"} if endpoint.key else {})
        transport = httpx.HTTPTransport(proxy=proxy_for(endpoint.address))
        self._client = httpx.Client(headers=headers, timeout=_TIMEOUT_SECONDS, transport=transport)

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        endpoint = self._endpoint
        check = f"Check {VARIABLE}, {endpoint.url_source} and {endpoint.key_source}."
        try:
            response = self._client.post(self._url, json={"model": self.name, "input": list(texts)})
        except httpx.HTTPError as error:
            raise SurefootError(f"No answer from {endpoint.address}: {endpoint.quote(repr(error))}. {check}") from None
        if not response.is_success:
            kind = Refused if response.status_code in _BAD_INPUT_STATUSES else SurefootError
            raise kind(f"{endpoint.address} answered {response.status_code}: {endpoint.quote(response.text)} {check}")
        try:
            items = _Reply.model_validate_json(response.content).data
        except ValidationError:
            raise SurefootError(f"The answer from {endpoint.address} holds no embeddings. {check}") from None
        return [item.embedding for item in sorted(items, key=lambda item: item.index)]

    def close(self) -> None:
        self._client.close()


class LocalModel:
    """A text's embedding is the mean of the model's vectors for its tokens."""

    def __init__(self, name: str) -> None:
        extras.require("embeddings", "A local embedding model")
        folder = Path(name).expanduser()
        self._files = None
        if folder.is_dir() or not _HUB_NAME.fullmatch(name):
            name = str(folder.resolve())
            self._files = _in_folder(Path(name))
        self.name = name
        self._loading = threading.Lock()
        self._loaded: tuple[CompiledTokenizer, Any] | None = None

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        try:
            with self._loading:
                loaded = self._loaded = self._loaded or _load(*(self._files or _from_hub(self.name)))
            # One at a time: a batch is padded to its longest text, which costs a CPU more than batching saves.
            return [_embed(*loaded, text) for text in texts]
        except Exception as error:  # The errors of these libraries have no base class in common.
            cause = truncate(" ".join(redact(str(error)).split()), 400)
            raise SurefootError(
                f"Cannot use the model {self.name}: {cause} Check that {VARIABLE} names an embedding model with "
                f"{_TOKENIZER} and {_WEIGHTS[0]}."
            ) from None

    def close(self) -> None:
        self._loaded = None


def _in_folder(folder: Path) -> tuple[Path, Path]:
    for weights in _WEIGHTS:
        if (folder / weights).is_file() and (folder / _TOKENIZER).is_file():
            return folder / _TOKENIZER, folder / weights
    raise SurefootError(
        f"{VARIABLE} names {folder}, which is not a folder with {_TOKENIZER} and {' or '.join(_WEIGHTS)}. Name such a "
        "folder, or a model on Hugging Face as OWNER/NAME."
    )


def _from_hub(name: str) -> tuple[Path, Path]:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    def fetch(file: str) -> Path:
        # Prefer the cached copy: newer weights would not match the vectors already stored under this name.
        cached = try_to_load_from_cache(name, file)
        return Path(cached if isinstance(cached, str) else hf_hub_download(name, file))

    return fetch(_TOKENIZER), fetch(_WEIGHTS[0])


def _load(tokenizer_file: Path, weights: Path) -> tuple["CompiledTokenizer", Any]:
    # ONNX Runtime sends usage data to its maker, unless this is set before the import.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime
    from tokenizers import Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(tokenizer_file)
    tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=_MOST_TOKENS)
    options = onnxruntime.SessionOptions()
    # By default ONNX Runtime uses every core and keeps them busy between calls, which slows the worker's runs.
    options.intra_op_num_threads = 1
    return tokenizer.compile(), onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])


def _embed(tokenizer: "CompiledTokenizer", session: Any, text: str) -> list[float]:
    import numpy

    tokens = tokenizer.encode(text)
    offered = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
    inputs = {wanted.name: numpy.array([offered[wanted.name]], dtype=numpy.int64) for wanted in session.get_inputs()}
    return list(numpy.atleast_2d(session.run(None, inputs)[0][0]).mean(axis=0).tolist())
