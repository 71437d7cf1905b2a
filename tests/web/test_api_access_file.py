"""The access file, as people type and save it."""

import pytest

from surefoot.core.errors import SurefootError
from surefoot.web.access_file import parse

FILE = """\
# Who may do what
tokens:
  - name: trésorerie
    token: 00123
    rights: view
    roles: [no]
    users:
"""
PROXY = "proxy: {name_header: X-User, addresses: %s, hosts: %s}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_file_reads_as_typed_however_it_was_saved(encoding, newline):
    (token,) = parse(FILE.replace("\n", newline).encode(encoding)).tokens
    assert (token.name, token.token, token.rights, token.roles) == ("trésorerie", "00123", {"view"}, {"no"})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("tokens: [{name: a, token: S3CRET}]", "tokens #1: give it `rights`"),
        ("tokens: [{name: a, token: S3CRET, rights: [admin]}]", "'view', 'start', 'approve' or 'erase'"),
        ("tokens: [{name: a, token: S3CRET, rights: 'view, start'}]", "brackets"),
        ("tokens: [{name: a, token: S3CRET, rights: view, role: x}]", "role: there is no such key"),
        ("tokens: [{name: a, token:S3CRET, rights: view}]", "no such key"),
        ("tokens: [{name: a, token: S3CRET, rights: view, roles: [*]}]", "line 1 is not valid YAML"),
        ("tokens: [{name: a, token: *S3CRET}]", "line 1 is not valid YAML"),
        ("tokens: [{name: a, token: S3CRET, rights: view, name: b}]", "a key twice"),
        ("tokens: [{name: a, sha256: S3CRET, rights: view}]", "64 hexadecimal"),
        ("tokens: [{name: a, token: ' ', rights: view}]", "empty"),
        ("tokens: [{name: a, rights: view}]", "either `token` or `sha256`"),
        ("tokens: [{name: a, token: S3CRET, rights: view}, {name: b, token: S3CRET, rights: view}]", "same token"),
        ("tokens: [{name: a, token: S3CRET, rights: view, roles: [finance\uff0clegal]}]", "line 1: A name has U+FF0C"),
        ("tokens: [{name: a, token: S3CRET, rights: view, users: \u201cann\u201d}]", "U+201C"),
        ("tokens:\n  - name: a\n\xa0\xa0\xa0\xa0token: S3CRET\n    rights: view", "Line 3 has U+00A0 (no-break"),
        ("tokens:\n  - name: a\n    token\uff1aS3CRET\n    rights: view", "Line 3 has U+FF1A"),
        ("tokens:\n  - name:\xa0a\n    token: S3CRET", "Line 2 has U+00A0"),
        ("S3CRET", "must hold `tokens:`"),
        (PROXY % ("0.0.0.0/0", "a.example"), "anyone"),
        (PROXY % ("nginx", "a.example"), "an address or a network"),
        (PROXY % ("10.0.0.1", "'https://a.example'"), "no scheme"),
    ],
    ids=lambda value: value[-40:],
)
def test_mistake_is_named_and_no_token_is_quoted(text, words):
    with pytest.raises(SurefootError) as caught:
        parse(text.encode())
    assert words in str(caught.value)
    assert "S3CRET" not in str(caught.value)


def test_name_may_hold_any_punctuation_within_quotes():
    text = 'tokens: [{name: a, token: t, rights: view, users: ["Li\uff0cNa", O\u2019Brien]}]'
    assert parse(text.encode()).tokens[0].users == {"Li\uff0cNa", "O\u2019Brien"}


def test_token_that_is_cut_at_a_hash_gets_a_warning_that_does_not_quote_it(caplog):
    parse(b"tokens:\n  - name: a\n    token: S3CRET #S3CRET\n    rights: view")
    assert "Line 3 of the access file: YAML takes '#'" in caplog.text
    assert "S3CRET" not in caplog.text
