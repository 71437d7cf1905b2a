"""Hides a server's secrets in its results, errors and schemas, and in the logs of the `mcp` package."""

import contextlib
import json
import logging
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from surefoot.core.base import Json, truncate
from surefoot.environment.redaction import hide, redact
from surefoot.mcp.settings import ServerSettings

SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASS(WORD|WD|PHRASE)?|CREDENTIALS?|AUTH(ORIZATION)?|COOKIE|DSN|(^|_)PAT)$", re.IGNORECASE
)
_LOGGERS = ("httpx2", "client", "mcp.client.stdio", "mcp.client.streamable_http", "mcp.client.session")


class Secrets(logging.Filter):
    def __init__(self, settings: ServerSettings, more: Iterable[str]) -> None:
        super().__init__()
        named = [value for name, value in (settings.env | settings.headers).items() if SECRET_NAME.search(name)]
        tokens = [value.rpartition(" ")[2] for value in named]
        values = [value.strip() for value in (*named, *tokens, *more)]
        values += [password for value in values for password in re.findall(r"://[^/:@]*:([^/@]+)@", value)]
        spelt = {form for value in values for form in (value, json.dumps(value)[1:-1], quote(value, safe=""))}
        self._in_errors = sorted((value for value in spelt if len(value) >= 4), key=len, reverse=True)
        # A short secret is often an ordinary word too, and hiding that word would corrupt results.
        self._in_results = [value for value in self._in_errors if len(value) >= 8]

    def message(self, text: str) -> str:
        return redact(text, *self._in_errors)

    def value(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {self.value(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        return hide(value, self._in_results) if isinstance(value, str) else value

    def schema(self, part: Json) -> Json:
        """Hide the secrets in a schema. A secret default is removed, or it would be recorded as an argument."""
        if isinstance(part, list):
            return [self.schema(item) for item in part]
        if not isinstance(part, dict):
            return self.value(part)
        return {key: self.schema(item) for key, item in part.items() if key != "default" or self.value(item) == item}

    def filter(self, record: logging.LogRecord) -> bool:
        # The traceback is dropped: a parser's error quotes fragments of its input, in which a secret cannot be found.
        record.msg, record.args, record.exc_info = truncate(self.message(record.getMessage()), 2000), (), None
        return True

    @contextlib.contextmanager
    def out_of_logs(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for logger in map(logging.getLogger, _LOGGERS):
                logger.addFilter(self)
                stack.callback(logger.removeFilter, self)
            yield
