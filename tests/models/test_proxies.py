"""Which proxy a URL gets. Nothing here sends a request."""

import pytest

from surefoot.environment.proxies import proxy_for

PROXY = "http://proxy.invalid:3128"


@pytest.mark.parametrize("host", ["localhost", "a.localhost.", "127.0.0.2", "[::1]", "[::ffff:127.0.0.1]", "0.0.0.0"])
def test_this_machine_never_gets_a_proxy(monkeypatch, host):
    monkeypatch.setenv("ALL_PROXY", PROXY)
    assert proxy_for(f"http://{host}:8000/v1") is None


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("::1/128,[::1],fe80::/10,[,a:b,.", "api.example", False),
        ("::1/128, 10.0.0.0/8", "10.1.2.3", True),
        ("10.0.0.0/8", "192.0.2.1", False),
        ("fd00::/8", "[fd00::7]", True),
        ("[fd00::7]", "[fd00::7]", True),
        ("a.test,*", "api.example", True),
        ("*.Corp.example", "gpu.corp.example", True),
        (".corp.example", "gpu.corp.example", True),
        ("corp.example", "notcorp.example", False),
        ("gpu.example:8000", "gpu.example:8000", True),
        ("gpu.example:8000", "gpu.example", False),
        ("https://gpu.example", "gpu.example", True),
        ("http://gpu.example", "gpu.example", False),
    ],
)
def test_no_proxy_takes_hosts_domains_and_networks(monkeypatch, no_proxy, host, direct):
    monkeypatch.setenv("HTTPS_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_for(f"https://{host}/v1") == (None if direct else PROXY)


def test_proxy_of_the_scheme_comes_before_the_one_for_all(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.invalid:3128")
    monkeypatch.setenv("ALL_PROXY", "socks://proxy.invalid:1080")
    assert [proxy_for(f"{scheme}://api.example") for scheme in ("https", "http")] == [
        PROXY,
        "socks5://proxy.invalid:1080",
    ]
