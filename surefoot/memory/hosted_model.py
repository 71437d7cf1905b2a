"""Embeddings from OpenAI's `/embeddings`, or from any compatible server."""

from collections.abc import Sequence

import httpx
from pydantic import BaseModel, ValidationError

from surefoot.core.errors import SurefootError
from surefoot.core.model import ModelError
from surefoot.environment import settings
from surefoot.environment.proxies import proxy_for
from surefoot.memory.embedders import VARIABLE, Refused
from surefoot.models.endpoints import Vendor, resolve

_URL = "https://api.openai.com/v1"
_OPENAI = Vendor(_URL, "OPENAI_BASE_URL", "OPENAI_API_KEY", prices="openai")
# A separate embeddings URL has a separate key, so that the OpenAI key is never sent to another server.
_SEPARATE = Vendor(_URL, f"{VARIABLE}_URL", f"{VARIABLE}_KEY", prices="openai")
_TIMEOUT_SECONDS = 10
_BAD_INPUT_STATUSES = (400, 413, 422)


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
