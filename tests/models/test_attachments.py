import base64
import json

import pytest

from surefoot.core.model import Attachment, Exchange, PromptRefused, Turn
from surefoot.models import ModelError
from surefoot.models.providers import PROVIDERS
from tests.models.mock import Raw, Say
from tests.models.packets import PACKET, after, with_turns
from tests.models.vendors import calls_and_results, messages_of


def attachment(name, media_type="image/png", repeat=100):
    return Attachment(name=name, media_type=media_type, data=b"\x89\xff\x00" + name.encode() * repeat, tokens=1500)


def encoded(file):
    return base64.b64encode(file.data).decode()


def with_files(*files):
    return PACKET.model_copy(update={"files": list(files)})


def conversation(media_type):
    """A packet with a file in every place, and those files in order."""
    files = [attachment(name, media_type) for name in ("task", "early", "result", "later", "alone", "merged")]
    calls = [
        Exchange(id="c1", tool="lookup", arguments={"id": 7}, content="{}", files=[files[2]]),
        Exchange(id="c2", tool="lookup", arguments={"id": 8}, content="{}"),
    ]
    turns = [
        Turn(files=[files[1]]),
        Turn(calls=calls, messages=["And this."], files=[files[3]]),
        Turn(text="I see.", files=[files[4]]),
        Turn(messages=["One more."], files=[files[5]]),
    ]
    return with_turns(*turns).model_copy(update={"files": files[:1]}), files


@pytest.mark.parametrize(
    ("api", "media_type", "json_mode", "marker"),
    [
        ("openai", "image/jpeg", None, "input_image"),
        ("openai", "application/pdf", None, '"task.pdf"'),
        ("openai-chat", "image/webp", None, "data:image/webp;base64,"),
        ("openai-chat", "application/pdf", None, '"task.pdf"'),
        ("openai-chat", "image/png", True, "The result includes the files"),
        ("anthropic", "image/gif", None, '"image"'),
        ("anthropic", "application/pdf", None, '"document"'),
        ("ollama", "image/png", None, '"images"'),
        ("ollama", "image/png", True, '"images"'),
    ],
)
async def test_every_file_is_sent_once_and_in_order(server, make, api, media_type, json_mode, marker):
    packet, files = conversation(media_type)
    server.script(Say('{"answer":"Seen."}'))
    await make(api, json_mode=json_mode).complete(packet)
    sent = json.dumps(server.requests[0].body)
    assert [sent.count(encoded(file)) for file in files] == [1] * 6
    assert files == sorted(files, key=lambda file: sent.index(encoded(file)))
    assert marker in sent
    assert r"File \"task\"" in sent


async def test_file_from_a_tool_is_tied_to_its_call(server, model, api):
    packet, files = conversation("image/png")
    server.script(Say("Seen."))
    await model.complete(packet)
    body = server.requests[0].body
    if api in ("openai", "anthropic"):
        assert encoded(files[2]) in str(calls_and_results(api, body)[1][0])
    else:
        [holder] = [message for message in messages_of(body) if encoded(files[2]) in str(message)]
        assert holder["role"] == "user"
        assert "result of call c1 to lookup. The user did not send them." in str(holder["content"])


async def test_signed_thinking_still_goes_back_after_a_file(server, make):
    server.default, model = Say("Seen.", thinking="A parcel."), make("anthropic")
    packet = with_files(attachment("parcel.png"))
    await model.complete(after(packet, await model.complete(packet), "Thanks."))
    assert server.requests[1].body["messages"][1]["content"][0]["signature"] == "sealed"


async def test_estimate_counts_a_file_and_not_its_base64(server, model):
    server.default = Say("Seen.", tokens=None)
    plain = await model.complete(PACKET)
    reply = await model.complete(with_files(attachment("photo.png", repeat=100_000)))
    assert 1500 < reply.usage.input_tokens - plain.usage.input_tokens < 1600


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (500, "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj"),
        (500, "this model is missing data required for image input"),
        (400, "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum: 7340032 bytes > 5242880 bytes"),
        (400, "unknown variant `image_url`, expected `text`"),
        (400, "unsupported content[].type"),
        (400, "m is not a multimodal model"),
        (404, "No endpoints found that support image input"),
        (413, "Request exceeds the maximum allowed number of bytes."),
    ],
)
async def test_refused_file_is_named_and_not_sent_again(server, make, status, message):
    server.default = Raw({"error": {"message": message}}, status)
    with pytest.raises(
        PromptRefused, match=r'"parcel.png" \(image/png, 1,003 bytes\).*Use a model that takes'
    ) as raised:
        async for _ in make("openai-chat").complete_streaming(with_files(attachment("parcel.png"))):
            pass
    assert (raised.value.kind, len(server.requests)) == ("fatal", 1)


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (503, "The image service is busy.", "retry"),
        (500, 'File "server.py", line 7: RuntimeError', "retry"),
        (400, "The prompt is too long: 9 images and 200000 tokens.", "overflow"),
        (404, "The model qwen-vision does not exist.", "blocked"),
    ],
)
async def test_other_errors_keep_their_kind_when_there_is_a_file(server, make, status, message, kind):
    server.script(Raw({"error": {"message": message}}, status))
    with pytest.raises(ModelError) as raised:
        await make("openai-chat").complete(with_files(attachment("parcel.png")))
    assert raised.value.kind == kind


async def test_ollama_refuses_a_pdf_with_no_request(server, make):
    with pytest.raises(PromptRefused, match=r'"receipt.pdf".*no PDFs'):
        await make("ollama").complete(with_files(attachment("a.png"), attachment("receipt.pdf", "application/pdf")))
    assert not server.requests


# All the APIs read an error with the same code, so one of them gets the large file.
@pytest.mark.parametrize(("api", "repeat"), [*((api, 100) for api in PROVIDERS), ("ollama", 500_000)])
async def test_error_that_repeats_the_request_shows_no_base64(server, model, repeat):
    file = attachment("parcel.png", repeat=repeat)
    server.script(lambda request: Raw({"detail": [{"msg": "No image", "input": messages_of(request.body)[-1]}]}, 422))
    with pytest.raises(PromptRefused) as raised:
        await model.complete(with_files(file))
    assert encoded(file)[:12] not in str(raised.value)
