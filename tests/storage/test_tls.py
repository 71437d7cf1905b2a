"""Temporal's standard settings, through an endpoint that ends TLS in front of a real server."""

import asyncio
import contextlib
import ssl

import hpack
import pytest
import trustme

from surefoot import Agent, Client
from surefoot.core.errors import SurefootError
from surefoot.testing import ScriptedModel
from tests.storage.support import connected

_PREFACE, _HEADERS = 24, 1


@contextlib.asynccontextmanager
async def behind_tls(address, authority):
    """Its address, and what each client sent it. It takes only clients with a certificate."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    authority.issue_cert("temporal.test").configure_cert(context)
    authority.configure_trust(context)
    sent, writers, relays = [], [], []

    async def pump(reader, writer, copy):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(65536):
                copy += data
                writer.write(data)

    async def relay(reader, writer):
        relays.append(asyncio.current_task())
        from_server, to_server = await asyncio.open_connection(*address.split(":"))
        writers.extend([writer, to_server])
        sent.append(bytearray())
        await asyncio.gather(pump(reader, to_server, sent[-1]), pump(from_server, writer, bytearray()))

    async with await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context) as endpoint:
        try:
            yield f"127.0.0.1:{endpoint.sockets[0].getsockname()[1]}", sent
        finally:
            for writer in writers:
                writer.transport.abort()
            await asyncio.gather(*relays)


def requests_in(stream):
    decoder, at = hpack.Decoder(), _PREFACE
    while at + 9 <= len(stream) and (end := at + 9 + int.from_bytes(stream[at : at + 3])) <= len(stream):
        if stream[at + 3] == _HEADERS:
            yield dict(decoder.decode(bytes(stream[at + 9 : end])))
        at = end


async def test_client_and_worker_speak_mutual_tls_and_send_the_api_key(surefoot_server, tmp_path):
    authority = trustme.CA()
    own = authority.issue_cert("worker.test")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    own.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    own.private_key_pem.write_to_path(tmp_path / "key.pem")
    async with behind_tls(surefoot_server.address, authority) as (address, sent):
        settings = {
            "TEMPORAL_ADDRESS": address,
            "TEMPORAL_API_KEY": "an-api-key",
            "TEMPORAL_TLS_SERVER_NAME": "temporal.test",
            "TEMPORAL_TLS_SERVER_CA_CERT_PATH": tmp_path / "ca.pem",
            "TEMPORAL_TLS_CLIENT_CERT_PATH": tmp_path / "cert.pem",
            "TEMPORAL_TLS_CLIENT_KEY_PATH": tmp_path / "key.pem",
        }
        with pytest.raises(SurefootError, match="Cannot reach"):
            await connected(surefoot_server, **settings | {"TEMPORAL_TLS_SERVER_CA_CERT_PATH": tmp_path / "other.pem"})
        assert not sent
        client, agent = Client(await connected(surefoot_server, **settings)), Agent("tls", model=ScriptedModel("Hi."))
        async with client.serving(agent):
            assert (await client.wait(await client.start(agent, "Greet"), timeout=60)).answer == "Hi."
    requests = [request for stream in sent for request in requests_in(stream)]
    assert {request["authorization"] for request in requests} == {"Bearer an-api-key"}
    assert {"StartWorkflowExecution", "PollActivityTaskQueue"} <= {
        each[":path"].rpartition("/")[2] for each in requests
    }
