"""The sources that a goal names."""

import re

SUFFIXES = ("txt", "md", "html", "htm", "pdf", "csv", "tsv", "xlsx", "json", "jsonl")

# Match unsupported file types too, so that the user gets an error and the file is not silently skipped.
_FILE = rf"\.(?:{'|'.join(SUFFIXES)}|docx?|xls|pptx?|odt|ods|rtf)"
_STOPS = r"\s\"<>`\u2018\u2019\u201c\u201d\u3001\u3002\uff08\uff09\uff0c\uff1a\uff1b\uff1f"
_NAMED = re.compile(
    rf"(?P<url>https?://[^{_STOPS}]+)"
    rf"|(?<!\w)[\"'`\u2018\u201c](?!https?://)(?P<quoted>[^\"'`\n]{{1,300}}?{_FILE})[\"'`\u2019\u201d]"
    rf"|(?<![^{_STOPS},;(\[])(?P<bare>[^{_STOPS},;(\[]{{1,300}}{_FILE})(?![a-z0-9/]|\.\w)",
    re.IGNORECASE,
)


def is_url(location: str) -> bool:
    return "://" in location


def named_in(goal: str) -> list[str]:
    return [_trimmed(each["url"]) if each["url"] else each["quoted"] or each["bare"] for each in _NAMED.finditer(goal)]


def question_in(goal: str) -> str:
    return _NAMED.sub(" ", goal)


def _trimmed(url: str) -> str:
    """The URL without the punctuation of the sentence around it."""
    url = url.rstrip(".,;:!?']")
    return url[:-1].rstrip(".,;:!?") if url.endswith(")") and url.count(")") > url.count("(") else url
