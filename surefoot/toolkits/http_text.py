"""A response's bytes as text that a model can read."""

import codecs
import contextlib
import re
from email.message import Message
from html.parser import HTMLParser
from urllib.parse import urljoin

from surefoot.authoring.outcomes import ToolError
from surefoot.environment import user_files

# A page that declares one of these charsets often uses its superset, and browsers read it as the superset.
_SUPERSETS = {"iso8859-1": "cp1252", "gb2312": "gb18030", "gbk": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949"}
_BINARY = re.compile(r"(image/(?!svg)|audio/|video/|font/|application/(pdf|zip|gzip))", re.IGNORECASE)

_HIDDEN_TAGS = {"script", "style", "template", "svg"}
_BLOCKS = {"address", "article", "aside", "blockquote", "br", "caption", "dd", "div", "dl", "dt", "figure", "footer"}
_BLOCKS |= {"form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr", "li", "main", "nav", "ol", "option", "p"}
_BLOCKS |= {"pre", "section", "title", "ul"}


def decode(content: bytes, content_type: str) -> str:
    """The body as text. Servers often declare a wrong charset, so a byte-order mark or valid UTF-8 overrides it."""
    charset = user_files.byte_order_mark(content) or _declared_charset(content, content_type) or ""
    if _BINARY.match(content_type) or (b"\0" in content and not charset.startswith(("utf-16", "utf-32"))):
        raise ToolError(f"It is not text, but {len(content):,} bytes of {content_type[:100] or 'an unknown type'}.")
    # The bytes of UTF-16 and ISO-2022 can be valid UTF-8 too, so for those the declared charset decides.
    certain = charset if b"\0" in content or charset.startswith("iso2022") else None
    return user_files.decode(content, certain, if_not_unicode=charset, errors="replace").text


def _declared_charset(content: bytes, content_type: str) -> str | None:
    """The charset in the header, or else in the page. UTF-8 comes last, because `decode` has tried it already."""
    from bs4.dammit import EncodingDetector

    header = Message()
    header["content-type"] = content_type
    labels = [header.get_content_charset()]
    if content[:4096].lstrip().startswith(b"<"):
        labels.append(EncodingDetector.find_declared_encoding(content[:4096], True, search_entire_document=True))
    names = []
    for label in filter(None, labels):
        with contextlib.suppress(LookupError, ValueError):
            "a".encode(label)  # Refuses a codec that is not for text, such as base64.
            name = codecs.lookup(label).name
            names.append(_SUPERSETS.get(name, name))
    return min(names, key=lambda name: name == "utf-8", default=None)


def is_html(text: str, content_type: str) -> bool:
    return "html" in content_type.lower() or (not content_type and bool(re.match(r"(?i)\s*<(!doctype )?html", text)))


def readable(content: bytes, content_type: str, base: str | None = None) -> str:
    text = decode(content, content_type)
    return html_text(text, base) if is_html(text, content_type) else text


def html_text(html: str, base: str | None = None) -> str:
    """A line for each block and table row. With `base`, each link is followed by its address."""
    reader = _TextExtractor(base)
    # Python's parser asserts on a marked section that it does not know, where a browser sees a comment.
    # The space ends any last text. `close` would take quadratic time on a tag that never ends, which a browser drops.
    reader.feed(html.replace("<![", "<! [") + " ")
    lines = (line.rstrip(" |") for line in "".join(reader.parts).split("\n"))
    tidy = (line.replace("\0", " ").rstrip() for line in (" ".join(filter(None, line.split(" "))) for line in lines))
    return "\n".join(filter(None, tidy))


class _TextExtractor(HTMLParser):
    def __init__(self, base: str | None) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._base = base
        self._hidden: list[str] = []
        self._link = ""
        self._in_cell = False
        self._in_pre = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = dict(attrs)
        if tag in _HIDDEN_TAGS:
            self._hidden.append(tag)
        if self._hidden:
            return
        if tag in ("td", "th"):
            self.parts.append(" | " * self._in_cell)
            self._in_cell = True
        elif tag == "a" and self._base and not (href := given.get("href") or "#").startswith(("#", "javascript:")):
            with contextlib.suppress(ValueError):
                self._link = urljoin(self._base, href)
        elif tag == "img" and given.get("alt"):
            self.handle_data(f" [{given['alt']}] ")
        else:
            self._break(tag)
            # Without the caret, a footnote's mark would become one more digit of its figure.
            self.parts.append({"li": "- ", "sup": "^"}.get(tag, ""))
        self._in_pre |= tag == "pre"

    def handle_endtag(self, tag: str) -> None:
        if self._hidden:
            if tag == self._hidden[-1]:
                self._hidden.pop()
        elif tag == "a" and self._link:
            self.handle_data(f" ({self._link})")
            self._link = ""
        else:
            self._in_pre &= tag != "pre"
            self._break(tag)

    def handle_data(self, data: str) -> None:
        if not self._hidden:
            # NUL marks a space inside <pre>, which must survive when `html_text` collapses spaces.
            self.parts.append(data.replace(" ", "\0") if self._in_pre else re.sub(r"\s+", " ", data))

    def _break(self, tag: str) -> None:
        if tag in ("tr", "table"):
            self._in_cell = False
            self.parts.append("\n")
        elif tag in _BLOCKS:
            self.parts.append(" " if self._in_cell else "\n")
