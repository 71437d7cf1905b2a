"""Connects to Temporal: the user's own server if their settings name one, and otherwise the embedded one."""

import asyncio
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig, ClientConnectConfig
from temporalio.service import GrpcCompression, RPCError, RPCStatusCode

from surefoot.core.errors import SurefootError
from surefoot.environment import blocking, settings
from surefoot.environment.redaction import redact
from surefoot.server import embedded
from surefoot.server.embedded import EmbeddedServer
from surefoot.storage.payloads import converter
from surefoot.storage.store import Store

CONNECT_SECONDS = 10.0
_ADDRESS = re.compile(r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::(\d{1,5}))?", re.ASCII)


@dataclass(frozen=True)
class Connection:
    temporal: Client
    address: str
    ui: str | None
    embedded: bool

    def link(self, workflow_id: str) -> str | None:
        """The workflow's page in the Web UI, if we know where that is."""
        if self.ui is None:
            return None
        workflows = f"{self.ui}/namespaces/{quote(self.temporal.namespace, safe='')}/workflows"
        # The UI decodes an id twice, and uses these names for other pages. So link to the list, filtered by the id.
        if "%" in workflow_id or workflow_id in (".", "..", "start-workflow"):
            query = f"WorkflowId={json.dumps(workflow_id, ensure_ascii=False)}"
            return f"{workflows}?query={quote(query, safe='')}"
        return f"{workflows}/{quote(workflow_id, safe='')}"


async def connect(*, start: bool = True) -> Connection:
    """Connect to the server that the settings name, or else to the embedded one. `start` allows starting it."""
    config = standard_settings()
    if "target_host" in config:
        return await _connect_to_own(config)
    home = settings.home()
    server = await asyncio.wrap_future(blocking.in_thread(lambda: (embedded.up if start else embedded.running)(home)))
    if server is None:
        raise SurefootError(
            f"The embedded server of {home} is not running. "
            "Start it with `surefoot up`, or set TEMPORAL_ADDRESS to a server of your own."
        )
    return await connect_to(server)


async def connect_to(server: EmbeddedServer, home: Path | None = None) -> Connection:
    """Connect to this embedded server, whatever the settings say."""
    try:
        # The server is on this machine, so compression would cost CPU and save nothing.
        client = await _open({"target_host": server.address}, home, GrpcCompression.NONE)
    except (RuntimeError, RPCError, TimeoutError) as error:
        raise SurefootError(
            f"The embedded server at {server.address} does not answer: {_reason(error)}. "
            "Restart it with `surefoot down` and `surefoot up`."
        ) from error
    return Connection(client, server.address, server.ui, embedded=True)


def standard_settings() -> ClientConnectConfig:
    # A blank variable means unset. The SDK would take a blank key as a key, and turn TLS on.
    variables = {name: value.strip() for name, value in os.environ.items() if name.startswith("TEMPORAL_")}
    try:
        return ClientConfig.load_client_connect_config(override_env_vars={k: v for k, v in variables.items() if v})
    except (RuntimeError, ValueError, OSError) as error:
        # After its first line, a TOML error quotes the file, and that may be the line with the key.
        reason = redact(str(error).partition("\n")[0])
        raise SurefootError(
            f"Cannot read Temporal's settings: {reason}. "
            "Check TEMPORAL_PROFILE, the TEMPORAL_TLS variables, and temporal.toml or TEMPORAL_CONFIG_FILE."
        ) from None


async def _connect_to_own(config: ClientConnectConfig) -> Connection:
    address = config["target_host"]
    source = "TEMPORAL_ADDRESS" if os.environ.get("TEMPORAL_ADDRESS") else "the address in your Temporal profile"
    shape = _ADDRESS.fullmatch(address)
    if not shape or not 0 < int(shape[1] or 1) < 65536:
        # The error does not quote the address, because a mistyped one may hold a password.
        raise SurefootError(f"Set {source} to HOST:PORT, such as localhost:7233, with no scheme, user or path.")
    try:
        client = await _open(config)
    except (RuntimeError, ValueError, RPCError, TimeoutError) as error:
        secrets = [config.get("api_key", ""), *config.get("rpc_metadata", {}).values()]
        raise SurefootError(_explain(error, redact(_reason(error), *secrets), config, source)) from None
    ui = (settings.text("SUREFOOT_UI_URL") or "").rstrip("/")
    return Connection(client, address, ui or None, embedded=False)


async def _open(
    config: ClientConnectConfig, home: Path | None = None, compression: GrpcCompression = GrpcCompression.GZIP
) -> Client:
    store = Store(home) if home else Store.configured()
    async with asyncio.timeout(CONNECT_SECONDS):
        client = await Client.connect(**config, data_converter=converter(store), grpc_compression=compression)
        # Connecting does not look at the namespace.
        request = DescribeNamespaceRequest(namespace=client.namespace)
        described = await client.workflow_service.describe_namespace(request, retry=True)
    store.namespace = described.namespace_info.id
    return client


def _explain(error: Exception, reason: str, config: ClientConnectConfig, source: str) -> str:
    address, namespace = config["target_host"], config.get("namespace", "default")
    status = error.status if isinstance(error, RPCError) else None
    if status == RPCStatusCode.NOT_FOUND:
        return (
            f"The Temporal server at {address} has no namespace {namespace!r}. Set TEMPORAL_NAMESPACE to one that it "
            f"has, or run `temporal operator namespace create --namespace {namespace}`."
        )
    if status in (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED):
        return (
            f"The Temporal server at {address} refused access to the namespace {namespace!r}: {reason}. "
            "Check TEMPORAL_NAMESPACE, and TEMPORAL_API_KEY or the TEMPORAL_TLS variables."
        )
    return (
        f"Cannot reach the Temporal server at {address}: {reason}. Check that it is up, and check {source}, "
        "TEMPORAL_TLS and TEMPORAL_API_KEY. With no address set, Surefoot uses its embedded server."
    )


def _reason(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"no answer in {CONNECT_SECONDS:g} seconds"
    # The SDK reports a failure to connect as a dump of nested Rust errors.
    text = str(error)
    if "InvalidContentType" in text:
        return "it does not speak TLS, which an API key turns on unless TEMPORAL_TLS=false"
    messages = re.findall(r'(?:message|error): "([^"]+)"', text)
    return (messages[-1] if messages else text).rstrip(".")
