// An ask's evidence: the age of each tool result and, on request, its content.

import { get, runPath } from "./api.js";
import { el, fold } from "./dom.js";
import { prose, spoken } from "./text.js";
import { ago, clock, inFull, span } from "./time.js";
import { valueOf } from "./values.js";
import { approvesACall } from "./words.js";

export function evidenceOf(ask) {
  if (!ask.evidence.length)
    return el("p.soft", ask.guard ? "This call needs no evidence." : "The agent named no evidence for this.");
  return el(
    "div.evidence",
    ask.evidence.map((basis) => fold(summary(basis), () => content(ask, basis))),
  );
}

function summary(basis) {
  const freshness = (left) => (left > 0 ? [`fresh for ${span(left)}`] : ["out of date", "warn"]);
  const age = el(
    "span.age",
    "Read ",
    ago(basis.read_at),
    basis.expires_at && [", ", clock(basis.expires_at, freshness)],
  );
  return el("span", el("span.source", prose(spoken(basis.tool))), age);
}

async function content(ask, basis) {
  const { calls } = await get(runPath(ask.run));
  // Where a tool failed and its fallback answered, the result is under the fallback's id.
  const call = calls.findLast((each) => each.id.replace(/f+$/, "") === basis.id || each.id === basis.id);
  if (!call) return el("p.soft", "This result is no longer kept with the run.");
  const expiry =
    basis.expires_at && approvesACall(ask) && " Once it is out of date, it is read again before anything is done.";
  return [
    Object.keys(call.arguments).length > 0 && [el("h4", "Asked for"), valueOf(call.arguments)],
    el("h4", "Found"),
    valueOf(call.result),
    el("p.soft", `Read on ${inFull(basis.read_at)}.`, expiry),
  ];
}
