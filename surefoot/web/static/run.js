// One run's page. The asks come before the sections that grow, so that an update never moves a card.

import { get, runPath } from "./api.js";
import { refresher } from "./connection.js";
import { Deck } from "./deck.js";
import { announce, button, el, enable, fill, newId, panel, redraw } from "./dom.js";
import { effectOf, needsAttention, standingIn } from "./effects.js";
import { filesOf } from "./files.js";
import { barredFromCancelling, lacking } from "./rights.js";
import { conversationOf, costOf, factsOf, noticesOf, outcomeOf, workOf } from "./run_parts.js";
import { endingOf, statusOf, statusWords } from "./status.js";
import { confirmCancel, confirmRollback } from "./stopping.js";
import { follow } from "./stream.js";
import { prose } from "./text.js";
import { count } from "./time.js";
import { Timeline } from "./timeline.js";
import { readingOf, valueOf } from "./values.js";
import { ownerOf } from "./words.js";

const LONGEST_TITLE = 160;
const FIRST_EFFECTS = 20;
const CHILDREN_POLL_MS = 10_000;

export function showRun(page, me, id) {
  let run, reconnect;
  const refresh = refresher(load);
  const deck = new Deck(me, { onChange: refresh });
  const [status, notices, facts] = [el("span"), el("div.stack"), el("dl.facts")];
  const [outcome, work, input] = [el("section.panel"), el("section.panel"), el("section.panel")];
  const [goal, files] = [el("section.panel"), el("section.panel")];
  const [messages, effects] = [el("ol.items.messages"), el("ol.items")];
  const conversation = el("section.panel", el("h2", "Conversation"), messages);
  const noEffects = el("p.soft", "Nothing has been changed.");
  let firstEffect;
  const earlier = button("", "", () => ((firstEffect = 0), draw()), { hidden: true });
  const [receipt, why] = [el("p.note", { role: "status" }), el("p.why", { id: newId() })];
  const described = { "aria-describedby": why.id };
  const cancel = button("Cancel run…", "", () => confirmCancel(run, onReceipt), described);
  const rollback = button("Roll back…", "", () => confirmRollback(run, onReceipt), described);
  fill(page, el("p.soft", "Loading…"));
  refresh();

  function onReceipt({ status, reason }) {
    receipt.textContent = status === "accepted" ? reason : "";
    refresh();
  }

  function layOut() {
    const long = run.goal.length > LONGEST_TITLE;
    if (long) fill(goal, el("h2", "Goal"), readingOf(run.goal));
    const title = el("h1", prose(long ? `${run.goal.slice(0, LONGEST_TITLE).toWellFormed()}…` : run.goal));
    const timeline = new Timeline(run.guard);
    const main = [deck.node, notices, work, outcome, conversation, goal, files, input];
    const past = [panel("Effects", noEffects, earlier, effects), panel("Timeline", timeline.node)];
    const actions = el("div.buttons", rollback, cancel, why);
    page.classList.add("wide");
    fill(
      page,
      el("div.run-heading", title, el("p.standing", status), actions, receipt),
      el("div.columns", el("div.stack", main, past), panel("About this run", facts)),
    );
    reconnect = follow(`${runPath(id)}/events`, { onEvent: (event) => timeline.add(event), mayBeSilent: true });
    follow(`${runPath(id)}/changes`, { onEvent: () => (refresh(), reconnect()) });
    // A sub-agent can be continued or rolled back without any change to this run's history.
    setInterval(
      () => document.hidden || (run.calls.some((call) => call.children.length) && refresh()),
      CHILDREN_POLL_MS,
    );
    addEventListener("hashchange", goToAsk);
  }

  function goToAsk() {
    deck.shown.find((entry) => `#${encodeURIComponent(entry.ask.id)}` === location.hash)?.card.node.focus();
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
    else if (statusWords(before) !== statusWords(run)) announce(`The run’s status: ${statusWords(run)}`);
    if (before?.closed_at !== run.closed_at) receipt.textContent = "";
    document.title = `${statusWords(run)} · ${run.id} · Surefoot`;
    deck.update(run.pending);
    deck.append(deck.entries.filter((entry) => !entry.gone));
    draw();
    offerActions();
    if (!before) goToAsk();
  }

  function draw() {
    const standing = standingIn(run);
    const [ending, about] = [endingOf(run, standing), `${ownerOf(run)} · ${costOf(run)}`];
    redraw(status, [statusWords(run), ending, about], () => [
      statusOf(run),
      ending && el(standing ? "strong.warn" : "strong", ending),
      el("span.soft", prose(about)),
    ]);
    const said = conversationOf(run);
    const active = run.calls.filter((call) => call.state === "running" || call.held);
    conversation.hidden = !said.length;
    goal.hidden = said.length > 0; // The conversation begins with the goal.
    drawEach(messages, said, (message) => [
      el("h3", message.role === "user" ? "User" : "Agent"),
      readingOf(message.content),
      filesOf(run.id, message.files),
    ]);
    redraw(notices, [run.queued_signals, run.warnings], () => noticesOf(run, me));
    redraw(work, active, () => workOf(active));
    redraw(outcome, [run.answer, ending, run.stop_detail, said.length], () =>
      outcomeOf(run, standing, said.length > 0),
    );
    redraw(files, run.files, () => run.files.length > 0 && [el("h2", "Files"), filesOf(run.id, run.files)]);
    redraw(input, run.input, () => run.input !== null && [el("h2", "Input"), valueOf(run.input)]);
    redraw(facts, [run.usage, run.closed_at, run.model, run.asleep_until, run.links], () => factsOf(run));
    noEffects.hidden = run.effects.length > 0;
    // An older write that needs attention is never left out.
    firstEffect ??= Math.max(0, run.effects.length - FIRST_EFFECTS);
    const listed = run.effects.filter((effect, index) => index >= firstEffect || needsAttention(effect));
    earlier.hidden = listed.length === run.effects.length;
    earlier.textContent = `Show ${count(run.effects.length - listed.length, "earlier write")}`;
    drawEach(effects, listed, effectOf);
  }

  function offerActions() {
    cancel.hidden = Boolean(barredFromCancelling(me, run) || run.closed_at);
    rollback.hidden = Boolean(lacking(me, "approve", "roll back"));
    // A terminated run can hold a once key with no write, and only a rollback frees the key.
    const wanted = standingIn(run) > 0 || run.stop_reason === "terminated";
    enable(rollback, wanted);
    why.textContent = wanted || rollback.hidden ? "" : "There is nothing to roll back.";
  }
}

/** Redraw only the items that have changed, so that the others keep their open sections. */
function drawEach(list, items, draw) {
  while (list.children.length > items.length) list.lastChild.remove();
  items.forEach((item, index) => redraw(list.children[index] ?? list.appendChild(el("li")), item, () => draw(item)));
}
