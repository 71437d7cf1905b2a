// One ask, with all that a person needs to answer it.

import { askPath, get, runPage } from "./api.js";
import { callsOf, originsOf, previewOf, riskOf, section, undoOf, warningOf } from "./call_details.js";
import { Controls } from "./controls.js";
import { badge, el, fact, fold, newId, redraw } from "./dom.js";
import { evidenceOf } from "./evidence.js";
import { filesOf } from "./files.js";
import { outcomeOfCall } from "./outcome.js";
import { prose } from "./text.js";
import { ago, clock, span } from "./time.js";
import { readingOf, valueOf } from "./values.js";
import { KINDS, approvesACall, noteOf, ownerOf, wordsFor } from "./words.js";

const TONES = { approval: "accent", question: "info", resolution: "warn", blocked: "bad" };

export class Card {
  #outcome = null;
  #approvers = el("div.approvers");
  #files = el("div.attached");
  #messages = el("div.messages", { role: "status" });

  /** With `onSelect`, it has a checkbox. */
  constructor(ask, me, { onAnswer, onSelect }) {
    const words = wordsFor(ask);
    const [title, origin] = [el("h2", { id: newId() }, prose(words.title)), originOf(ask)];
    const goal = goalOf(ask);
    const names = [title, origin, goal?.firstChild].map((part) => part?.id ?? "").join(" ");
    this.controls = new Controls(ask, words.ways, me, onAnswer);
    if (onSelect) {
      const onchange = () => onSelect(this.checkbox.checked);
      this.checkbox = el("input", { type: "checkbox", "data-key": "x", "aria-describedby": names, onchange });
    }
    const select = this.checkbox && el("label.select", this.checkbox, el("span.unseen", "Select"));
    const overCap = ask.over_cap && badge("Over a cap", "bad");
    const asked = el("span.asked", ago(ask.opened_at));
    const head = el(
      "header",
      select,
      el("div", el("div.titled", title, badge(KINDS[ask.kind], TONES[ask.kind]), overCap), origin),
      asked,
    );
    const body = el("div.body", el("div.what", what(ask, words)), el("div.grounds", grounds(ask)));
    this.node = el(
      "article.card",
      { tabindex: -1, "aria-labelledby": names },
      head,
      goal,
      body,
      this.#files,
      this.#messages,
      terms(ask, this.#approvers),
      this.controls.node,
    );
  }

  /** Show who has approved by now, and what each of several calls has done. Returns whether anything was redrawn. */
  update(ask, status) {
    const waits = status?.open !== false;
    const results = [...this.node.querySelectorAll(".calls > li > .result")].map((node, index) => {
      const outcome = outcomeOfCall(status, ask.calls[index].call);
      return redraw(node, outcome, () => outcome && el(`strong.${outcome.tone}`, prose(outcome.text)));
    });
    const approvals = [ask.approved_by, ask.approved_before_message, waits];
    const signed = redraw(this.#approvers, approvals, () => approversOf(ask, waits));
    // A closed ask has no messages, but its card keeps those that it showed.
    const written = waits && redraw(this.#messages, ask.messages.length, () => messagesOf(ask));
    const files = waits && redraw(this.#files, ask.files, () => attachedTo(ask));
    return [this.controls.update(ask), signed, written, files, ...results].includes(true);
  }

  /** Returns whether the outcome is new. */
  show(outcome) {
    if (outcome?.text === this.#outcome?.text) return false;
    this.#outcome = outcome;
    this.node.classList.toggle("closed", outcome !== null);
    if (outcome && document.activeElement === this.checkbox) this.node.focus({ preventScroll: true });
    if (this.checkbox) this.checkbox.disabled = outcome !== null;
    this.controls.close(outcome);
    return true;
  }
}

function originOf(ask) {
  return el("p.origin", { id: newId() }, ownerOf(ask), ask.user && [" · for ", prose(ask.user)]);
}

/** An ask has only the two ends of a long goal. */
function goalOf(ask) {
  const page = runPage(ask.run);
  if (location.pathname === page) return null;
  // A guard's runs often share one goal, or have only the default, so the id tells them apart.
  const name = [ask.goal, (ask.guard || !ask.goal) && ask.run].filter(Boolean).join(" · ");
  const whole = ask.goal.includes("…") && fold("The whole goal", async () => readingOf((await get(askPath(ask))).goal));
  return el("div.goal", el("a", { href: page, id: newId() }, prose(name)), whole);
}

function what(ask, words) {
  const note = noteOf(ask);
  if (ask.kind === "question") return section("In the model’s words", el("blockquote.question", prose(note)));
  if (ask.calls.length) return section("What will happen, in this order", callsOf(ask));
  const details = Object.keys(ask.arguments).length
    ? valueOf(ask.arguments)
    : el("p.soft", "This action has no details to set.");
  return [
    warningOf(ask, note),
    words.heading && section(words.heading, details),
    ask.preview && section("What it changes", previewOf(ask)),
    words.advice && el("p.soft", words.advice),
  ];
}

function grounds(ask) {
  if (ask.calls.length || (!approvesACall(ask) && !ask.reason && !ask.evidence.length)) return null;
  const who = ask.guard ? "caller" : "model";
  const why = ask.reason ? el("blockquote", prose(ask.reason)) : el("p.soft", `The ${who} gave no reason.`);
  return [
    ask.origins.length > 0 && section("Where its values were seen", originsOf(ask)),
    section(`Why, in the ${who}’s words`, why),
    (approvesACall(ask) || ask.evidence.length > 0) && section("Evidence", evidenceOf(ask)),
  ];
}

function messagesOf({ messages }) {
  const one = ({ text, by, at }) =>
    el("div.note", el("p.soft", by && [prose(by), " · "], ago(at)), el("blockquote", prose(text)));
  return messages.length > 0 && [el("h3", "The user has written since"), messages.map(one)];
}

function attachedTo({ run, files }) {
  return files.length > 0 && [el("h3", "Files, which are not verified"), filesOf(run, files)];
}

function approversOf(ask, waits) {
  const others = ask.not_by.length > 0 && [", but not ", prose(ask.not_by.join(" or "))];
  const roles = [ask.approvers.length > 1 ? "The roles " : "The role ", prose(ask.approvers.join(" and "))];
  const from = (seconds) => [seconds > 0 ? `in ${span(seconds)}` : "now"];
  const awaited = prose(ask.waiting_for.join(" or ") || "another approver");
  const escalation = ({ role, at }) => el("p.soft", "The role ", prose(role), " may approve too, ", clock(at, from));
  return [
    el("p", ask.approvers.length ? roles : "Any approver", others),
    ask.approved_by.map((name) =>
      ask.approved_before_message.includes(name)
        ? el("p.warn", prose(name), " approved before the last message")
        : el("p.good", prose(name), " has approved"),
    ),
    waits && [ask.approved_by.length > 0 && el("p.warn", "Waits for ", awaited), ask.escalation.map(escalation)],
  ];
}

function terms(ask, approvers) {
  const isMixed = !ask.undoable && ask.calls.some((call) => call.undoable);
  const left = (seconds) => (seconds > 0 ? [`In ${span(seconds)}`, seconds < 900 ? "warn" : ""] : ["Expired", "bad"]);
  return el(
    "dl.terms",
    ask.risk && ask.kind !== "question" && fact("Risk", riskOf(ask)),
    approvesACall(ask) && fact("Afterwards", isMixed ? badge("Some have no undo", "bad") : undoOf(ask)),
    fact(ask.kind === "approval" ? "Who must approve" : "Who can answer", approvers),
    fact("Expires", ask.expires_at ? [clock(ask.expires_at, left), el("p.soft", "Counts as a rejection")] : "Never"),
  );
}
