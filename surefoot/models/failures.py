"""Classifies a server's error as retry, blocked, overflow or fatal, by its status, its code and its wording."""

import html
import re
from dataclasses import dataclass
from functools import cached_property

from surefoot.core.base import Json, as_object, compact_json
from surefoot.core.model import Attachment, ModelError, Packet, PromptRefused
from surefoot.environment.retry_after import LONGEST_WAIT, retry_after
from surefoot.models import attachments
from surefoot.models.decoding import as_count, as_objects, as_text, storable
from surefoot.models.endpoints import Endpoint
from surefoot.models.transport import HttpResponse

_NUMBER = r"\d{1,9}(?:\.\d{1,12})?"
_PART = rf"({_NUMBER}) ?(ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hours?)(?![a-z])"
# The text is searched, and not the parsed body, because gateways wrap the provider's JSON in a string of their own.
_FIELD = re.compile(rf"""retry[_-]?(?:delay|after)(?:_seconds)?[\\"']*\s*:[\s\\"']*({_NUMBER})s?(?![\w.])""", re.I)
_SENTENCE = re.compile(rf"(?:retry|try again) (?:in|after) ((?:{_PART} ?)+)", re.I)


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_UNREADABLE_CALL = _any_of(
    "tool_use_failed|json_validate_failed|output_parse_failed",
    "error parsing tool call|failed to parse tool call|failed to parse input at pos",
)
_NO_TOOLS = _any_of(
    "does not support tools|no endpoints found that support tool use",
    "requires --jinja|requires --enable-auto-tool-choice",
)
_OVERFLOW = _any_of(
    "context_length_exceeded|exceed_context_size|request_too_large|request too large for",
    "maximum (context|prompt|model) length|(prompt|input) (is )?too long|range of input length",
    r"exceed\w* .{0,40}context[ _](window|size|length|limit)|context (window|size|length) .{0,20}exceeded",
    "input token count .{0,40}exceeds|reduce the length of the messages",
)
# Codes and exact phrases only: a temporary rate limit often links to a billing page too.
_ACCOUNT = _any_of(
    "insufficient_quota|spend_limit|billing_(error|required|unavailable|hard_limit|not_active)|arrearage",
    "organization_on_hold|credit balance is too low|insufficient balance|specified .{0,20}usage limits",
    "exceeded_current_quota_error|余额不足",
)
# Qwen reports its limit of tokens a minute with the code that OpenAI uses for an account with no credit.
_THROTTLED = _any_of(r"\bThrottling(\.\w+|Exception)|allocated quota exceeded|error-code#(token|rate)-limit")
_QWEN_HOSTS = ".aliyuncs.com"
# These come as a 429, and some name a short wait, but they last until the next day or until the plan changes.
_QUOTA_USED_UP = _any_of(
    r'quotaId[\\":\s]+[\w-]{0,80}PerDay|Quota exceeded for metric: \S+ limit: 0\b',
    "free-models-per-day|free allocated quota exceeded",
)
_FILTERED = _any_of(
    "content_?filter|ResponsibleAIPolicyViolation|content management policy|content_policy_violation",
    "invalid_prompt|bio_policy|prohibited_content|input was flagged|content exists risk|data_?inspection_?failed",
)
# Local servers answer 500 to these, and would do so at every attempt.
_CANNOT_RUN_MODEL = _any_of("requires more system memory|jinja exception|roles must alternate")
_BAD_KEY = _any_of("invalid_api_key|authentication_error|api key not valid|(incorrect|invalid) api key")
_NO_MODEL = _any_of(
    "model_not_found|model_decommissioned|invalid_model|not a valid model|invalid model|unknown model",
    r"\bmodel (\S+ )?(is |was |does )?not (found|exist)",
)
_ABOUT_FILES = _any_of(
    r"image|\bpdf|document(?!ation)|(?<![a-z])files?(?![a-z])|\bvision|multi-?modal|mmproj|media.type",
    r"content\S* (type|must be a string)|content\[\]\.type",
)
# Local servers answer 500 to a file that the model cannot take, and would do so at every attempt.
_CANNOT_READ = _any_of(
    "support|missing data|unknown format|invalid|decode|failed to (load|process) (the )?(input|image)"
)
_NO_STREAMING = _any_of(
    r"(cannot|not support\w*|unsupported|not (allowed|authorized|implemented)).{0,80}(?<!up)(?<!down)stream",
    r"\bstream.{0,60}(unsupported|not (supported|allowed|implemented))",
)
# Some servers send an error in a 200 response, with a text code and no status. This gives the status for each code.
_STATUSES = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "bio_policy": 400,
    "misalignment_policy_violation": 400,
    "permission_error": 403,
    "data_residency_mismatch": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}
# Groq answers 498 when it has no capacity, and gateways answer 499 when they gave up on the provider.
_RETRYABLE_STATUSES = (408, 409, 425, 429, 498, 499)
_SEARCHED_AT_EACH_END = 10_000


@dataclass(frozen=True)
class ErrorResponse:
    status: int
    """The HTTP status or, for an error inside a 2xx response, the status that the body implies."""
    full_message: str
    """The server's message and codes. The message may repeat a secret, or the whole request."""
    response: HttpResponse

    @cached_property
    def message(self) -> str:
        """The part of the message to search. Never quote it: a secret that was cut in two cannot be redacted."""
        return _searchable(self.full_message)

    @property
    def lacks_tools(self) -> bool:
        return bool(_NO_TOOLS.search(self.message))

    @property
    def is_unreadable_call(self) -> bool:
        """The model replied, and the server could not parse what it wrote."""
        return bool(_UNREADABLE_CALL.search(self.message))

    def may_refuse_streaming(self, endpoint: Endpoint, packet: Packet) -> bool:
        """Servers refuse a field in many wordings, and some name no field. So any unexplained refusal counts."""
        if self.response.status < 400 or self.lacks_tools or self.is_unreadable_call:
            return False
        error = self.error(endpoint, "", packet)
        return bool(_NO_STREAMING.search(self.message)) or (error.kind, type(error)) == ("fatal", ModelError)

    def error(self, endpoint: Endpoint, model: str, packet: Packet | None = None) -> ModelError:
        status, message = self.status, self.message
        summary = f"{endpoint.address} answered {self.response.status}"
        summary += f": {quoted.rstrip('.')}." if (quoted := endpoint.quote(self.full_message)) else "."
        if status == 401 or _BAD_KEY.search(message):
            remedy = f"Check {endpoint.key_source}" if endpoint.key else f"No key was sent. Set {endpoint.key_source}"
            if endpoint.headers:
                remedy = f"Check the model's headers, and {endpoint.key_source}"
            return ModelError(f"{summary} {remedy} for the worker.", kind="blocked")
        if status < 500 and _FILTERED.search(message):
            return PromptRefused(summary)
        if status == 429 and _QUOTA_USED_UP.search(_searchable(self.response.text)):
            return ModelError(f"{summary} The quota is used up. Raise it, or wait until it is renewed.", kind="blocked")
        at_qwen = status == 429 and endpoint.url.host.endswith(_QWEN_HOSTS) and "insufficient_quota" in message
        if at_qwen or _THROTTLED.search(message):
            return ModelError(summary, retry_after=retry_delay(self.response))
        if status == 402 or _ACCOUNT.search(message):
            return ModelError(f"{summary} Check the account's credit and spending limit.", kind="blocked")
        if status in (403, 407):
            return ModelError(f"{summary} Check that {endpoint.key_source} may use {model}.", kind="blocked")
        if packet and (files := self._refused_files(packet)):
            return attachments.refusal(model, files, summary)
        if status == 413 or _OVERFLOW.search(message):
            return ModelError(f"{summary} The packet does not fit the window of {model}.", kind="overflow")
        if status in (404, 405, 410, 501, 505) or 300 <= status < 400 or (status < 500 and _NO_MODEL.search(message)):
            return ModelError(f"{summary} Check the name {model}, and {endpoint.url_source}.", kind="blocked")
        advice = self.response.headers.get("x-should-retry")
        if advice != "true" and 400 <= status < 500 and status not in _RETRYABLE_STATUSES:
            return ModelError(summary, kind="fatal")
        if advice == "false":
            return ModelError(f"{summary} It says that trying again will not help.", kind="blocked")
        if _CANNOT_RUN_MODEL.search(message):
            return ModelError(f"{summary} Check that the server can run {model}.", kind="blocked")
        return ModelError(summary, retry_after=retry_delay(self.response))

    def _refused_files(self, packet: Packet) -> list[Attachment]:
        new = attachments.new_files(packet)
        if self.status == 413:
            return new  # Compaction can remove only older files.
        refuses = self.status in (400, 404, 415, 422) or (
            self.status in (500, 501) and _CANNOT_READ.search(self.message)
        )
        has_other_cause = _OVERFLOW.search(self.message) or _NO_MODEL.search(self.message)
        if refuses and _ABOUT_FILES.search(self.message) and not has_other_cause:
            return new or attachments.files_in(packet)
        return []


def failure_in(response: HttpResponse) -> ErrorResponse | None:
    """The failure that a response reports, whatever its status."""
    body = next(iter(as_objects(response.body)), {})
    choice = next(iter(as_objects(body.get("choices"))), {})
    error = body.get("error") or choice.get("error") or (body if body.get("object") == "error" else None)
    succeeded = 200 <= response.status < 300
    if succeeded and not error:
        return None
    fields = {"message": error} if isinstance(error, str) else as_object(error) or body
    codes = _codes(fields)
    status = response.status
    if succeeded:
        numbers = (as_count(fields.get("code")), as_count(fields.get("status")), *map(_status_of, codes))
        status = next((number for number in numbers if 400 <= number < 600), 500)
    # OpenRouter puts the message of the upstream provider under `metadata`.
    messages = (fields.get("message"), fields.get("detail"), as_object(fields.get("metadata")).get("raw"))
    message = " ".join(filter(None, map(as_text, messages))) or _plain(response)
    return ErrorResponse(status, storable(f"{message} ({', '.join(codes)})" if codes else message), response)


def no_reply_error(response: HttpResponse, endpoint: Endpoint) -> ModelError:
    """The error for a 2xx response with no reply in it. An overloaded gateway or a wrong URL can cause this."""
    held = endpoint.quote(storable(_plain(response))) or "nothing"
    return ModelError(
        f"{endpoint.address} answered {response.status} with no reply in it: {held}. "
        f"If this lasts, check {endpoint.url_source}."
    )


def _searchable(text: str) -> str:
    """The text without encoded files, and only its two ends if it is long. The cause comes first, and the codes last.

    An error can repeat a request of megabytes. Searching all of it would block the worker for seconds, and base64
    can spell a word such as "image" by chance.
    """
    text, size = attachments.without_encoded_files(text), _SEARCHED_AT_EACH_END
    return text if len(text) <= 2 * size else f"{text[:size]}\n{text[-size:]}"


def _codes(fields: dict[str, Json]) -> list[str]:
    found = (fields.get("code"), as_object(fields.get("details")).get("error_code"), fields.get("type"))
    return list(dict.fromkeys(filter(None, map(as_text, found))))


def _status_of(code: str) -> int:
    return int(code) if re.fullmatch("[0-9]{3}", code) else _STATUSES.get(code, 0)


def _plain(response: HttpResponse) -> str:
    """The text of a body, which may be a proxy's HTML page. Escapes are decoded, so that an escaped key is redacted."""
    if response.body is not None:
        return compact_json(storable(response.body))
    text = response.text
    if not text.lstrip().startswith("<"):
        return text
    pieces = (piece.partition(">") for piece in text.split("<"))
    return html.unescape(" ".join(message for tag, _, message in pieces if not tag.startswith(("style", "script"))))


def retry_delay(response: HttpResponse) -> float | None:
    """The wait that the server asks for: in a header, a field such as Gemini's `retryDelay`, or "Try again in 9s"."""
    if (seconds := retry_after(response.headers)) is not None:
        return seconds
    text = _searchable(response.text)
    field, sentence = _FIELD.search(text), _SENTENCE.search(text)
    # Gemini rounds its field down, so a zero there does not mean "at once".
    seconds = float(field[1]) if field else 0
    if sentence and not seconds:
        seconds = sum(float(number) * _seconds_in(unit) for number, unit in re.findall(_PART, sentence[1].lower()))
    return min(seconds, LONGEST_WAIT) or None


def _seconds_in(unit: str) -> float:
    return 0.001 if unit.startswith(("ms", "milli")) else {"s": 1, "m": 60, "h": 3600}[unit[0]]
