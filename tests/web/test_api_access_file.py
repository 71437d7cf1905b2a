"""The access file, as people type and save it."""

import pytest

from surefoot.errors import SurefootError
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
        ("tokens: [{name: a, token: S3CRET, rights: [admin]}]", "'view', 'start' or 'approve'"),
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
