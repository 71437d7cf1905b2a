import json

from tests.models.mock import MockServer, Raw


def test_packet_of_a_step_that_failed_is_shown(cli, monkeypatch):
    with MockServer() as server:
        server.default = Raw({"error": {"message": "Unknown parameter."}}, 400)
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        cli("run", "shop.py", "Where is order 7?", "--model", "openai-chat:m", "--id", "failed-step", code=1)
    assert "gave no decision" in cli("show", "failed-step", "--step", 1, "--packet").out
    shown = json.loads(cli("show", "failed-step", "--step", 1, "--packet", "--json").out)
    assert (shown["context"], shown["packet"]["task"]) == (None, server.requests[0].body["messages"][1]["content"])
