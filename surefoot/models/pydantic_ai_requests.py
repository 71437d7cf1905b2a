"""Makes one request through pydantic-ai, and classifies its errors. Importing this needs the `pydantic-ai` extra."""

from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from typing import Any

import httpx
from pydantic_ai import direct, exceptions
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage

from surefoot.core.base import compact_json
from surefoot.core.model import ModelError, Packet, PromptRefused
from surefoot.models import attachments
from surefoot.models.decoding import loads, storable
from surefoot.models.endpoints import Endpoint
from surefoot.models.failures import failure_in
from surefoot.models.live_text import LiveText
from surefoot.models.prices import Tokens
from surefoot.models.pydantic_ai_messages import parameters, text_in
from surefoot.models.transport import HttpResponse

# Where the SDKs keep their key: OpenAI's and those like it, Google's, and Mistral's.
_KEY_PATHS = ("api_key", "_api_client.api_key", "sdk_configuration.security.api_key")
_FILE_FEATURES = ("image_input", "document_input")
_NEEDS_A_PERSON = (
    exceptions.ModelAuthenticationError,
    exceptions.ModelNotFoundError,
    exceptions.ModelQuotaExceededError,
)


async def request(
    model: Model, messages: list[ModelMessage], packet: Packet, max_tokens: int | None, text: LiveText | None
) -> ModelResponse:
    settings = _without_retries(model)
    if max_tokens:
        settings["max_tokens"] = max_tokens
    tools = parameters(packet)
    # pydantic-ai's own spans would hold the whole prompt, with its secrets.
    if text is None:
        response = await direct.model_request(
            model, messages, model_settings=settings, model_request_parameters=tools, instrument=False
        )
    else:
        async with direct.model_request_stream(
            model, messages, model_settings=settings, model_request_parameters=tools, instrument=False
        ) as stream:
            async for event in stream:
                text.add(text_in(event))
            response = stream.get()
    # pydantic-ai takes a stream that stops early for a complete one, and it may stream a whole request too.
    has_reason = response.finish_reason or (response.provider_details or {}).get("finish_reason")
    # A model with no provider, such as pydantic-ai's FunctionModel, never gives a finish reason.
    if response.state != "complete" or (model.provider and not has_reason):
        raise ModelError(f"The response of {model.model_id} stopped before the reply's end.")
    return response


def _without_retries(model: Model) -> ModelSettings:
    if events := _attribute(model, "client.meta.events"):
        # boto3 has no such setting for a client that exists. It obeys the first handler that gives an answer.
        events.register_first("needs-retry.bedrock-runtime", lambda **_: False, unique_id="surefoot-no-retries")
    return {} if "max_retries" in getattr(model, "unsupported_settings", ()) else {"max_retries": 0}


def endpoint_of(model: Model) -> Endpoint:
    """The model's address and key, for error messages and for hiding the key."""
    keys = [_attribute(model, f"client.{path}") for path in _KEY_PATHS]
    keys.append(model.provider and model.provider.credential_from_env())
    key = next((key for key in keys if key and isinstance(key, str)), "")
    source = next(iter(_attribute(model, "provider.credential_env_vars") or ()), "the provider's credentials")
    return Endpoint(httpx.URL(model.base_url or model.system), key, "the provider's settings", source)


def listed_usd(response: ModelResponse, tokens: Tokens) -> float | None:
    usage = RequestUsage(input_tokens=tokens.input, output_tokens=tokens.output)
    counted = response.usage.input_tokens and response.usage.output_tokens
    with suppress(LookupError, ValueError):
        # The list also holds models with no rates for tokens. Those are unknown, not free.
        return float((response if counted else replace(response, usage=usage)).cost().total_price) or None
    return None


def classified(error: Exception, endpoint: Endpoint, name: str, packet: Packet) -> Exception:
    """The error to raise in its place. The original may quote a key or a file, so it must not be stored."""
    cause = f"{endpoint.quote(storable(str(error))).rstrip('.')}."
    if isinstance(error, exceptions.ModelFeatureUnsupportedError) and error.feature in _FILE_FEATURES:
        return attachments.refusal(name, attachments.new_files(packet) or attachments.files_in(packet), cause)
    summary = f"{name} gave no reply: {cause}"
    if isinstance(error, exceptions.ContentFilterError):
        return PromptRefused(summary)
    if isinstance(error, exceptions.ModelContextWindowExceededError) and getattr(error, "status_code", 0) != 413:
        return ModelError(f"{summary} The packet does not fit the model's window.", kind="overflow")
    if isinstance(error, exceptions.ModelHTTPError) and (failure := failure_in(_http_response(error))):
        found = failure.error(endpoint, name, packet)
        found.retry_after = found.retry_after or error.retry_after
        if found.kind != "fatal" or not isinstance(error, _NEEDS_A_PERSON):
            return found
    if isinstance(error, ImportError):
        return ModelError(f"{summary} Install that package on the worker.", kind="blocked")
    # boto3 and google-auth look for credentials only when they send a request.
    if isinstance(error, (exceptions.UserError, *_NEEDS_A_PERSON)) or "Credential" in type(error).__name__:
        return ModelError(f"{summary} Check the model's name, and {endpoint.key_source}.", kind="blocked")
    if isinstance(error, exceptions.ModelRequestRejectedError):
        return ModelError(summary, kind="fatal")
    if isinstance(error, exceptions.ModelAPIError | exceptions.UnexpectedModelBehavior):
        return ModelError(summary, retry_after=getattr(error, "retry_after", None))
    # The engine takes a ValueError for a bug, and tries only a few times.
    return ValueError(f"{name} raised {type(error).__name__}: {cause}")


def _http_response(error: exceptions.ModelHTTPError) -> HttpResponse:
    body = error.body
    if isinstance(body, str):
        with suppress(ValueError):
            body = loads(body)
    if isinstance(body, dict) and isinstance(aws := body.get("Error"), dict):
        body = {"message": aws.get("Message"), "code": aws.get("Code")}
    text = compact_json(storable(body)) if isinstance(body, dict | list) else str(body or "")
    status = error.status_code if error.status_code >= 300 else 500
    return HttpResponse(status, httpx.Headers(error.headers), text, body if isinstance(body, dict | list) else None)


def _attribute(holder: object, path: str) -> Any:
    try:
        return attrgetter(path)(holder)
    except AttributeError:
        return None
