// The sections of a run's page that are drawn from the run alone.

import { runPage } from "./api.js";
import { badge, el, fact } from "./dom.js";
import { drawNews, nameOfSignal } from "./outcome.js";
import { dollars, reasonOf } from "./status.js";
import { prose, spoken } from "./text.js";
import { count, inFull, span } from "./time.js";
import { briefly, readingOf } from "./values.js";

const MOST_ACTIVE = 20;

export function costOf({ guard, usage: { usd, estimated, calls, steps } }) {
  if (guard) return count(steps, "call");
  const cost = usd === null ? "cost not known" : (estimated ? "about " : "") + dollars(usd);
  return `${count(steps, "step")}, ${count(calls, "call")} · ${cost}`;
}

/** The messages, if there are more than the goal and one answer. A rollback withdraws that answer, so it is kept here. */
export function conversationOf({ conversation, answer, guard }) {
  const said = conversation.filter((message) => message.content !== null);
  const plain = said.length === 1 || (said.length === 2 && answer !== null);
  return guard || plain ? [] : said;
}

export function noticesOf(run, me) {
  const queued = run.queued_signals.filter((sent) => !sent.ask);
  const title = (sent) => `${nameOfSignal(sent, me)} waits for a worker`;
  return [
    queued.map((sent) => drawNews({ title: title(sent), at: sent.at, text: sent.text })),
    run.warnings.map((warning) => el("p.note", prose(warning))),
  ];
}

/** The calls that run now, and the writes that something holds. */
export function workOf(calls) {
  const item = (call) =>
    el(
      "li",
      el(
        "div.titled",
        el("strong", prose(spoken(call.tool))),
        call.held ? badge("Waiting", "warn") : badge("Under way", "info"),
      ),
      briefly(call.arguments),
      (call.held || call.progress) && el("p", prose(call.held || call.progress)),
    );
  const rest = calls.length > MOST_ACTIVE && el("p.soft", `And ${count(calls.length - MOST_ACTIVE, "more call")}.`);
  return calls.length > 0 && [el("h2", "Now"), el("ol.items", calls.slice(0, MOST_ACTIVE).map(item)), rest];
}

export function outcomeOf(run, standing, inConversation) {
  return [
    run.stop_reason && [
      el("h2", `Why it stopped: ${reasonOf(run, standing).toLowerCase()}`),
      run.stop_detail && readingOf(run.stop_detail),
    ],
    run.answer !== null && !inConversation && [el("h2", "Answer"), readingOf(run.answer)],
  ];
}

export function factsOf(run) {
  const { tokens, seconds } = run.usage;
  const runLink = (id) => id && el("a", { href: runPage(id) }, id);
  const links = Object.entries(run.links).filter(([, href]) => /^https?:/.test(href));
  const temporalLink = ([id, href], at) =>
    el(
      "p",
      el("a", { href, target: "_blank", rel: "noreferrer", title: id }, links.length > 1 ? `Part ${at + 1}` : "Open"),
    );
  const facts = {
    Tokens: !run.guard && tokens.toLocaleString("en"),
    "Working time": !run.guard && (seconds < 1 ? "Under a second" : span(Number(seconds))),
    Started: inFull(run.started_at),
    "Started by": run.started_by,
    Ended: run.closed_at && inFull(run.closed_at),
    "Asleep until": run.asleep_until && inFull(run.asleep_until),
    "On behalf of": run.user,
    Tenant: run.tenant,
    Environment: run.environment,
    Model: !run.guard && (run.model ?? (!run.closed_at && "No worker has taken this run yet")),
    Version: run.version,
    "Part of": runLink(run.parent),
    "Forked from": runLink(run.forked_from),
    Run: run.id,
    "In the Temporal Web UI": links.length > 0 && links.map(temporalLink),
  };
  return Object.entries(facts).map(
    ([name, value]) => value && fact(name, typeof value === "string" ? prose(value) : value),
  );
}
