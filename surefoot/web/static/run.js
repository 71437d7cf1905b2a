// One run's page. The asks come before the sections that grow, so that an update never moves a card.

import { get, runPage, runPath } from "./api.js";
import { refresher } from "./connection.js";
import { Deck } from "./deck.js";
import { announce, button, el, enable, fact, fill, newId, redraw } from "./dom.js";
import { effectOf } from "./effects.js";
import { barredFromCancelling, lacking } from "./rights.js";
import { STATUSES, statusOf } from "./status.js";
import { confirmCancel, confirmRollback } from "./stopping.js";
import { follow } from "./stream.js";
import { prose, spoken } from "./text.js";
import { count, inFull, span } from "./time.js";
import { Timeline } from "./timeline.js";
import { readingOf } from "./values.js";

const LONGEST_TITLE = 160;
const STANDING = ["running", "done", "unknown", "undoing", "undo_failed"];

export function showRun(page, me, id) {
  let run, reconnect;
  const refresh = refresher(load);
  const deck = new Deck(me, { onChange: () => (refresh(), reconnect()) });
  const timeline = new Timeline();
  const [status, outcome, facts] = [el("span"), el("section.panel"), el("dl.facts")];
  const [effects, noEffects] = [el("ol.items"), el("p.soft", "Nothing has been changed.")];
  const [receipt, why, link] = [el("p.soft", { role: "status" }), el("p.why", { id: newId() }), el("p")];
  const described = { "aria-describedby": why.id };
  const cancel = button("Cancel run…", "", () => confirmCancel(run, onReceipt), described);
  const rollback = button("Roll back…", "", () => confirmRollback(run, onReceipt), described);
  fill(page, el("p.soft", "Loading…"));
  refresh();

  function onReceipt({ status }) {
    receipt.textContent = status === "queued" ? "Saved. It goes ahead once the agent reads it." : "";
    refresh();
    reconnect();
  }

  function layOut() {
    const long = run.goal.length > LONGEST_TITLE;
    const title = el("h1", prose(long ? `${run.goal.slice(0, LONGEST_TITLE).toWellFormed()}…` : run.goal));
    const panel = (heading, ...content) => el("section.panel", el("h2", heading), content);
    const main = [deck.node, outcome, long && panel("Goal", readingOf(run.goal)), panel("Effects", noEffects, effects)];
    const side = panel("About this run", facts, link, el("div.buttons", rollback, cancel), why, receipt);
    page.classList.add("wide");
    fill(
      page,
      el("div.run-heading", title, el("p.origin", status, ` ${run.agent} agent`)),
      el("div.columns", el("div.stack", main, panel("Timeline", timeline.node)), side),
    );
    const onEvent = (event) => (timeline.add(event), refresh());
    reconnect = follow(`${runPath(id)}/events`, { onOpen: refresh, onEvent });
  }

  async function load() {
    const before = run;
    try {
      run = await get(runPath(id));
    } catch (error) {
      if (before || ![400, 403, 404, 422].includes(error.status)) throw error;
      return fill(page, el("div.empty", el("h1", "This run cannot be shown"), el("p.soft", prose(error.message))));
    }
    if (!before) layOut();
    else if (before.status !== run.status) announce(`The run’s status: ${STATUSES[run.status]}`);
    if (before?.closed_at !== run.closed_at) receipt.textContent = "";
    document.title = `${STATUSES[run.status]} · ${run.id} · Surefoot`;
    deck.update(run.pending);
    deck.append(deck.entries.filter((entry) => !entry.gone));
    redraw(status, run.status, () => statusOf(run));
    redraw(outcome, [run.answer, run.stop_reason, run.stop_detail], () => outcomeOf(run));
    redraw(facts, [run.usage, run.closed_at, run.model, run.asleep_until], () => factsOf(run));
    redraw(link, run.link, () => /^https?:/.test(run.link) && temporalLink(run.link));
    noEffects.hidden = run.effects.length > 0;
    run.effects.forEach((effect, index) => {
      redraw(effects.children[index] ?? effects.appendChild(el("li")), effect, () => effectOf(effect));
    });
    const standing = run.effects.some((effect) => effect.origin === "own" && STANDING.includes(effect.state));
    const cannotCancel = run.closed_at ? "The run has ended." : barredFromCancelling(me, run);
    // A terminated run can hold a once key with no write, and only a rollback frees the key.
    const wanted = standing || run.stop_reason === "terminated";
    const cannotRollBack = wanted ? lacking(me, "approve", "roll back") : "There is nothing to roll back.";
    enable(cancel, !cannotCancel);
    enable(rollback, !cannotRollBack);
    why.textContent = [cannotRollBack, cannotCancel].filter(Boolean).join(" ");
  }
}

const temporalLink = (href) => el("a", { href, target: "_blank", rel: "noreferrer" }, "Open in the Temporal Web UI");

function outcomeOf(run) {
  return [
    run.stop_reason && [
      el("h2", `Why it ended: ${spoken(run.stop_reason).toLowerCase()}`),
      run.stop_detail && readingOf(run.stop_detail),
    ],
    run.answer !== null && [el("h2", "Answer"), readingOf(run.answer)],
  ];
}

function factsOf(run) {
  const { usd, tokens, steps, calls, seconds, estimated } = run.usage;
  const dollars = { style: "currency", currency: "USD", maximumFractionDigits: usd < 1 ? 4 : 2 };
  const cost = usd === null ? "Not known" : (estimated ? "About " : "") + Number(usd).toLocaleString("en", dollars);
  const runLink = (id) => id && el("a", { href: runPage(id) }, id);
  const facts = {
    Cost: cost,
    Work: `${count(steps, "step")}, ${count(calls, "call")}, ${count(tokens, "token")}`,
    "Working time": seconds < 1 ? "Under a second" : span(Number(seconds)),
    Started: inFull(run.started_at),
    "Started by": run.started_by,
    Ended: run.closed_at && inFull(run.closed_at),
    "Asleep until": run.asleep_until && inFull(run.asleep_until),
    "On behalf of": run.user,
    Environment: run.environment,
    Model: run.model ?? (!run.closed_at && "No worker has taken this run yet"),
    "Part of": runLink(run.parent),
    "Forked from": runLink(run.forked_from),
    Run: run.id,
  };
  return Object.entries(facts).map(
    ([name, value]) => value && fact(name, typeof value === "string" ? prose(value) : value),
  );
}
