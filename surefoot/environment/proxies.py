"""Which proxy, if any, a request goes through.

httpx reads every proxy variable when a client is made, and fails on one that it cannot parse, even if the request
needs no proxy. So each client asks here about its own URL, and tells httpx not to read the variables.
"""

import ipaddress
from urllib.parse import urlsplit
from urllib.request import getproxies


def proxy_for(url: str) -> str | None:
    """The proxy that the `*_PROXY` variables name for this URL. None for this machine and for hosts in `NO_PROXY`."""
    target = urlsplit(url)
    host = (target.hostname or "").rstrip(".")
    if is_local(host):
        return None
    proxies = getproxies()
    proxy = (proxies.get(target.scheme) or proxies.get("all") or "").strip()
    port = target.port or (443 if target.scheme == "https" else 80)
    exempt = proxies.get("no", "").lower().replace(",", " ").split()
    if not proxy or any(_covers(entry, target.scheme, host, port) for entry in exempt):
        return None
    # GNOME writes `socks://` for a SOCKS 5 proxy.
    return proxy.replace("socks://", "socks5://", 1) if "://" in proxy else f"http://{proxy}"


def is_local(host: str) -> bool:
    """Whether the host is this machine. A proxy cannot reach such a host, and should not see its requests."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".rstrip(".").endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def _covers(entry: str, scheme: str, host: str, port: int) -> bool:
    """An entry is `*`, a network, or a host with its subdomains. A host may have a scheme and a port."""
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        pass
    try:
        named = urlsplit(entry if "://" in entry else f"//{entry}")
        if named.scheme not in ("", "all", scheme) or named.port not in (None, port):
            return False
    except ValueError:
        return False
    return named.hostname == "*" or f".{host}".endswith("." + (named.hostname or "").strip("*."))
