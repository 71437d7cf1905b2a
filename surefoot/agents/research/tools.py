"""The tools that read sources, and the validators that check an answer against them.

Only the user names sources, so text in one source cannot make the agent fetch another.
"""

import asyncio
import re
from typing import Annotated

from pydantic import Field

from surefoot import ToolContext, ToolError, find_unsupported, redact, tool
from surefoot.agents.common.retries import with_retries
from surefoot.agents.research.facts import needs_of, source_of
from surefoot.agents.research.reader import Settings, SourceReader, named_in, question_in
from surefoot.agents.research.records import Brief, Evidence, Findings

MAX_SOURCES = 20
_PAGE = 6000


@tool(effect="read", untrusted=True, timeout=900)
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


@tool(effect="read", untrusted=True, requires=[gather_evidence], needed=False)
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


def nothing_is_missing(answer: Findings, ctx: ToolContext) -> None:
    evidence = ctx.workspace.get("evidence")
    if evidence["missing"]:
        raise ValueError(f"The evidence lacks {'; '.join(evidence['missing'])}. Call give_up, with that as `missing`.")
    if evidence["sample"] and "sample" not in answer.summary.lower():
        raise ValueError("The summary must say that it is about the sample, since the user named no source.")


def claims_are_supported(answer: Findings, ctx: ToolContext) -> None:
    """Require each claim's figures to be in that claim's own quotes. The engine's check would accept any source."""
    texts = ctx.workspace.get("evidence")["texts"]
    for each in answer.supported:
        if each.source not in texts:
            raise ValueError(f"{each.source!r} is not one of the sources, which are: {', '.join(texts)}.")
        text = " ".join(texts[each.source].split())
        for quote in each.quotes:
            # Whole figures only: "040" is not a quote of "5,040", nor "120" of "-120".
            whole = rf"(?<![\d(-])(?<!\d[.,]){re.escape(' '.join(quote.split()))}(?![.,]?\d)"
            if not quote.strip() or not (re.search(whole, text) or quote in texts[each.source].split("\n")):
                raise ValueError(f"{each.source} does not have the words {quote!r}. Quote it exactly.")
        if stray := find_unsupported(each.claim, each.quotes, [(one.figure, one.formula) for one in each.derived]):
            raise ValueError(f"The quotes of the claim {each.claim!r} do not hold {'; '.join(stray)}. Quote more.")
