"""The tools that read sources. Only the user names sources, so text in one cannot make the agent fetch another."""

import asyncio
from typing import Annotated

from pydantic import Field

from surefoot import ToolContext, ToolError, redact, tool
from surefoot.agents.common.retries import with_retries
from surefoot.agents.research.facts import needs_of, source_of
from surefoot.agents.research.locations import named_in, question_in
from surefoot.agents.research.reader import Settings, SourceReader
from surefoot.agents.research.records import Brief, Evidence

MAX_SOURCES = 20
_PAGE = 6000


@tool(effect="read", timeout=900)
async def gather_evidence(ctx: ToolContext) -> Evidence:
    """Read every source that the user has named. Gives each one's type and main facts, and what is missing."""
    settings: Settings = ctx.deps
    brief, said = ctx.input or Brief(), ctx.workspace.get("said") if "said" in ctx.workspace else []
    said = list(dict.fromkeys([*said, ctx.goal]))
    named = list(dict.fromkeys([*brief.urls, *brief.files, *named_in("\n".join(said))]))
    if len(named) > MAX_SOURCES:
        raise ToolError(f"{len(named)} sources are named, and the limit is {MAX_SOURCES}. Name fewer.")
    reader, locations = (settings.reader, named) if named else (SourceReader(), settings.sample)
    read = await asyncio.gather(*(_read(reader, each) for each in locations))
    outcomes = list(zip(map(redact, locations), read, strict=True))
    texts = {location: text for location, text in outcomes if isinstance(text, str)}
    question = question_in(" ".join(said))
    needs = needs_of(question) if brief.needs is None else brief.needs
    sources = [await asyncio.to_thread(source_of, *each, question, financial=bool(needs)) for each in texts.items()]
    missing = [f"the {need}" for need in needs if not any(need in each.types for each in sources)]
    missing += [f"{location} ({str(error).rstrip('.')})" for location, error in outcomes if location not in texts]
    ctx.workspace.put("said", said)
    ctx.workspace.put("evidence", {"missing": missing, "sample": not named, "texts": texts})
    return Evidence(missing=missing, sample=not named, sources=sources)


@tool(effect="read", requires=[gather_evidence], needed=False)
def read_source(
    location: str, ctx: ToolContext, find: str = "", offset: Annotated[int, Field(ge=0)] = 0
) -> dict[str, object]:
    """Read a part of a source that gather_evidence listed: from `offset`, or from the next place that has `find`."""
    texts = ctx.workspace.get("evidence")["texts"]
    if location not in texts:
        raise ToolError(f"That is not one of the sources, which are: {', '.join(texts)}.", "not_found")
    text = texts[location]
    if find:
        if (at := text.lower().find(find.lower(), offset)) < 0:
            raise ToolError(f"From offset {offset} on, it does not have {find!r}.", "not_found")
        offset = max(at - _PAGE // 10, offset)
    end = offset + _PAGE
    return {"text": text[offset:end], "next_offset": end if end < len(text) else None}


async def _read(reader: SourceReader, location: str) -> str | ToolError:
    try:
        return await with_retries(reader.read, location)
    except ToolError as error:
        return error
