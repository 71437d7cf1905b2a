"""The answer's validators. They add to the engine's check that each figure is somewhere in the evidence."""

import re

from surefoot import ToolContext, find_unsupported
from surefoot.agents.research.records import Findings


def nothing_is_missing(answer: Findings, ctx: ToolContext) -> None:
    evidence = ctx.workspace.get("evidence")
    if evidence["missing"]:
        raise ValueError(f"The evidence lacks {'; '.join(evidence['missing'])}. Call give_up, with that as `missing`.")
    if evidence["sample"] and "sample" not in answer.summary.lower():
        raise ValueError("The summary must say that it is about the sample, since the user named no source.")


def claims_are_supported(answer: Findings, ctx: ToolContext) -> None:
    """Require each claim's figures to be in that claim's own quotes. The engine would accept any source."""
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
