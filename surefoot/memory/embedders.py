"""Embedding models, which turn text into vectors: one behind an `/embeddings` API, and two local kinds."""

import os
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeAlias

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
    from tokenizers import CompiledTokenizer, Encoding

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_TOKENIZER = ("tokenizer.json",)
DEFAULT_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MOST_TOKENS = 128
VARIABLE = "SUREFOOT_EMBEDDINGS"
_URL = "https://api.openai.com/v1"
_OPENAI = Vendor(_URL, "OPENAI_BASE_URL", "OPENAI_API_KEY", prices="openai")
# A separate embeddings URL has a separate key, so that the OpenAI key is never sent to another server.
_SEPARATE = Vendor(_URL, f"{VARIABLE}_URL", f"{VARIABLE}_KEY", prices="openai")
_TIMEOUT_SECONDS = 10
_BAD_INPUT_STATUSES = (400, 413, 422)

_Run: TypeAlias = Callable[["Encoding"], list[float]]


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


class LocalModel(ABC):
    """A model that ONNX Runtime runs in this process. It is a folder, or a name on Hugging Face."""

    kind: ClassVar[str]
    """The word before the colon in the setting."""
    files: ClassVar[Sequence[Sequence[str]]]
    """The files that the model needs besides its tokenizer. A folder may use any of a file's paths."""

    def __init__(self, name: str) -> None:
        extras.require("embeddings", "A local embedding model")
        folder = Path(name).expanduser()
        self._found = None
        if folder.is_dir() or not _HUB_NAME.fullmatch(name):
            name = str(folder.resolve())
            self._found = self._in_folder(Path(name))
        self.name = name
        self._loading = threading.Lock()
        self._loaded: tuple[CompiledTokenizer, _Run] | None = None

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        try:
            with self._loading:
                tokenizer, run = self._loaded = self._loaded or self._load()
            # One at a time: a batch is padded to its longest text, which costs a CPU more than batching saves.
            return [run(tokenizer.encode(text)) for text in texts]
        except SurefootError:
            raise
        except Exception as error:  # The errors of these libraries have no base class in common.
            raise SurefootError(
                f"Cannot use the model {self.name}: {_cause(error)} Check that {VARIABLE} names an embedding model "
                f"with {self._needs()}."
            ) from None

    def close(self) -> None:
        self._loaded = None

    @abstractmethod
    def _start(self, files: Sequence[Path]) -> _Run: ...

    def _load(self) -> tuple["CompiledTokenizer", _Run]:
        from tokenizers import Tokenizer, Truncation

        tokenizer_file, *files = self._found or [self._from_hub(paths[0]) for paths in (_TOKENIZER, *self.files)]
        tokenizer = Tokenizer.from_file(tokenizer_file)
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=_MOST_TOKENS)
        return tokenizer.compile(), self._start(files)

    def _in_folder(self, folder: Path) -> list[Path]:
        found = []
        for paths in (_TOKENIZER, *self.files):
            if not (present := [folder / path for path in paths if (folder / path).is_file()]):
                raise SurefootError(
                    f"{VARIABLE} names {folder}, which is not a folder with {self._needs()}. Name such a folder, or a "
                    "model on Hugging Face as OWNER/NAME."
                )
            found.append(present[0])
        return found

    def _from_hub(self, file: str) -> Path:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        # Prefer the cached copy: newer weights would not match the vectors already stored under this name.
        cached = try_to_load_from_cache(self.name, file)
        try:
            return Path(cached if isinstance(cached, str) else hf_hub_download(self.name, file))
        except Exception as error:  # It may come from the hub's client, its HTTP library or the disk.
            files = " ".join(paths[0] for paths in (_TOKENIZER, *self.files))
            raise SurefootError(
                f"Cannot download {file} of the model {self.name}: {_cause(error)} If this machine is offline, run "
                f"`hf download {self.name} {files} --local-dir FOLDER` on another, copy the folder here, and set "
                f"{VARIABLE}={self.kind}:FOLDER. Or set {VARIABLE} back to a model that this machine has."
            ) from None

    def _needs(self) -> str:
        return ", ".join(" or ".join(paths) for paths in (_TOKENIZER, *self.files))


class OnnxModel(LocalModel):
    """A model that was exported to ONNX. A text's embedding is the mean of the vectors for its tokens."""

    kind = "onnx"
    files = (("onnx/model.onnx", "model.onnx"),)

    def _start(self, files: Sequence[Path]) -> _Run:
        import numpy

        session = _session(files[0])

        def run(tokens: "Encoding") -> list[float]:
            given = {
                "input_ids": tokens.ids,
                "attention_mask": tokens.attention_mask,
                "token_type_ids": tokens.type_ids,
            }
            inputs = {each.name: numpy.array([given[each.name]], dtype=numpy.int64) for each in session.get_inputs()}
            return list(numpy.atleast_2d(session.run(None, inputs)[0][0]).mean(axis=0).tolist())

        return run


class SafetensorsModel(LocalModel):
    """A model in the format of sentence-transformers."""

    kind = "local"
    files = (("config.json",), ("1_Pooling/config.json",), ("model.safetensors",))

    def __init__(self, name: str) -> None:
        # Only this kind needs these two, so an install of the extra from 0.1 still runs an ONNX model.
        extras.require("embeddings", "A local embedding model", also=("onnx", "safetensors"))
        super().__init__(name)

    def _start(self, files: Sequence[Path]) -> _Run:
        from surefoot.memory.encoder import Encoder

        encoder = Encoder(*files)
        session = _session(encoder.graph())
        return lambda tokens: list(session.run(None, encoder.inputs(tokens.ids))[0][0].tolist())


def named_embedder(setting: str) -> Embedder:
    """Checks the setting, but does not load the model or contact its server."""
    kind, _, name = setting.partition(":")
    if kind == SafetensorsModel.kind:
        return SafetensorsModel(name or DEFAULT_MODEL)
    if kind == OnnxModel.kind and name:
        return OnnxModel(name)
    if kind == "openai" and name:
        return HostedModel(name)
    # The value is not shown: it may be a key or a URL that was pasted into the wrong variable.
    raise SurefootError(
        f"{VARIABLE} must be local, local:NAME, onnx:NAME or openai:MODEL. NAME is a model on Hugging Face, or a "
        "folder. Leave the variable empty to recall by keywords alone."
    )


def _session(model: Path | bytes) -> Any:
    # ONNX Runtime sends usage data to its maker, unless this is set before the import.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # By default ONNX Runtime uses every core and keeps them busy between calls, which slows the worker's runs.
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _cause(error: Exception) -> str:
    return truncate(" ".join(redact(str(error)).split()), 400)
