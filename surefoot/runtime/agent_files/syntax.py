"""Parses a file into YAML nodes. Scalars stay untyped here, because their types depend on the schema."""

import contextlib
import logging
import re
from pathlib import Path
from typing import Any

import yaml

from surefoot.core.errors import DefinitionError
from surefoot.environment import user_files
from surefoot.runtime.agent_files import mistyped

UNTAGGED = "?"
_LARGEST = 1_000_000
_DEEPEST = 100
_VARIABLE = re.compile(r"\$\{[^{}\n\"'\\]*\}")
_PLACEHOLDER = re.compile("\U0010fff0(\\d+)\U0010fff1")
_REMEDIES = {
    "mapping values are not allowed": "Check the indentation, and put quotes around a text that holds ': '.",
    "'\\t'": "Indent with spaces: YAML does not allow a tab here.",
    "escape": "Within double quotes a backslash is special. Use single quotes.",
    "alias": "Put quotes around a text that starts with '*'.",
    "'`'": "Remove any ``` lines, and put quotes around a text that starts with '`'.",
    "cannot start any token": "Put quotes around the value.",
    "block end": "Check the indentation and the quotes.",
}

_log = logging.getLogger(__name__)


class ShallowLoader(yaml.BaseLoader):
    """Refuses deep brackets at once. PyYAML would scan them for seconds before it ran out of stack."""

    def fetch_flow_collection_start(self, token_class: Any) -> None:
        if self.flow_level >= _DEEPEST:
            raise RecursionError
        super().fetch_flow_collection_start(token_class)


class _Loader(ShallowLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        return UNTAGGED

    def scan_to_next_token(self) -> None:
        """YAML allows a tab anywhere but in indentation. PyYAML allows none."""
        scanner: Any = self
        while True:
            super().scan_to_next_token()
            if scanner.peek() != "\t":
                return
            text, at = scanner.buffer, scanner.pointer
            before, after = text[text.rfind("\n", 0, at) + 1 : at], text[at : text.find("\n", at)]
            if not (scanner.flow_level or before.strip() or after.strip()[:1] in ("", "#")):
                return
            scanner.forward(len(after) - len(after.lstrip(" \t")))


class Source:
    def __init__(self, path: Path, shown: str) -> None:
        self.shown = shown
        self._variables: list[str] = []
        text = re.sub(r"\r\n?", "\n", self._decode(self._read(path))).lstrip("\ufeff") + "\n"
        # Text that was pasted from a web page is indented with no-break spaces.
        text = re.sub(r"(?m)^[ \xa0]+|(?<=[:-])\xa0", lambda match: " " * len(match[0]), text)
        # Within [ ] or { }, the braces of ${NAME} would be taken for YAML's.
        self._text = _VARIABLE.sub(self._placeholder, text)
        self.root = self._compose(self._text)
        for line, warning in mistyped.warnings(self.root, self._text):
            _log.warning("%s:%d: %s", shown, line, warning)

    def text(self, node: yaml.ScalarNode) -> str:
        """The scalar as it was written, with its variables not yet filled in."""
        return _PLACEHOLDER.sub(lambda match: self._variables[int(match[1])], node.value)

    def error(self, line: int, message: str) -> DefinitionError:
        return DefinitionError(f"{self.shown}:{line}: {message}")

    def lookalike_hint(self, first: int, last: int) -> str:
        """A sentence to add to an error about these lines, if they have a look-alike of YAML punctuation."""
        return mistyped.lookalike_hint(self._text, first, last)

    def _placeholder(self, match: re.Match[str]) -> str:
        self._variables.append(match[0])
        return f"\U0010fff0{len(self._variables) - 1}\U0010fff1"

    def _read(self, path: Path) -> bytes:
        try:
            return user_files.read(path, _LARGEST)
        except OSError as error:
            raise DefinitionError(f"Cannot read the YAML file {self.shown}: {error.strerror}.") from None
        except user_files.TooLarge:
            raise DefinitionError(f"{self.shown} is larger than 1 MB, which is the limit for a YAML file.") from None

    def _decode(self, data: bytes) -> str:
        try:
            return user_files.decode(data, if_not_unicode="utf-8").text
        except user_files.NotText as error:
            line = error.line
        # If the file has any valid UTF-8 beyond ASCII, it is damaged UTF-8 and not in another encoding.
        if data.decode(errors="ignore").isascii():
            with contextlib.suppress(user_files.NotText):
                text = user_files.decode(data, if_not_unicode="cp1252").text
                _log.warning("%s:%d is not UTF-8, so the file is read as Windows-1252.", self.shown, line)
                return text
        raise self.error(line, "This line is not valid text. Save the file as UTF-8.")

    def _compose(self, text: str) -> yaml.Node:
        try:
            documents = [node for node in yaml.compose_all(text, _Loader) if node.value != ""]
        except yaml.MarkedYAMLError as error:
            problem, mark, start = str(error.problem), error.problem_mark, error.context_mark
            cause = f"{problem}{error.context}"
            remedy = next((f" {remedy}" for sign, remedy in _REMEDIES.items() if sign in cause), "")
            within = ""
            if start and mark and start.line < mark.line:
                within = f" ({error.context} from line {start.line + 1})"
            line = min(mark.line + 1, text.rstrip().count("\n") + 1) if mark else 1
            remedy = self.lookalike_hint(min(line - 1, start.line + 1 if start else line), line) or remedy
            raise self.error(line, f"This is not valid YAML: {problem}{within}.{remedy}") from None
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            raise self.error(line, f"Remove the control character U+{error.character:04X}.") from None
        except RecursionError:
            raise self.error(1, "The file is nested too deeply.") from None
        if not documents:
            raise self.error(1, "The file is empty. An agent needs at least a name, as in `name: shop`.")
        if len(documents) > 1:
            raise self.error(documents[1].start_mark.line + 1, "A second document starts here. Keep one to a file.")
        root: yaml.Node = documents[0]
        return root
