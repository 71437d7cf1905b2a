// The bottom of an ask's card: its buttons, the form that a button opens, and the outcome of the answer.

import { get, respond, runPage, runPath } from "./api.js";
import { announce, button, el, enable, fill, newId } from "./dom.js";
import { Mistake } from "./fields.js";
import { FORMS } from "./forms.js";
import { pause } from "./pace.js";
import { barred } from "./rights.js";
import { prose } from "./text.js";

const ARMING_MS = 500;
const QUEUED_POLL_MS = 2000;

export class Controls {
  #ask;
  #ways;
  #me;
  #onAnswer;
  #forms = new Map();
  #way = null;
  #closed = false;
  #form = el("div.form");
  #problem = el("div", { role: "alert", id: newId() });
  #buttons = el("div.buttons");
  #outcome = el("p.outcome", { tabindex: -1, hidden: true });
  #why = el("p.why", { id: newId() });
  busy = false;

  /** `onAnswer` is called with the outcome of each answer, or with null if the answer is later refused. */
  constructor(ask, ways, me, onAnswer) {
    [this.#ask, this.#ways, this.#me, this.#onAnswer] = [ask, ways, me, onAnswer];
    fill(this.#why, [...new Set(ways.map((way) => barred(me, ask, way.verb)))].filter(Boolean).join(" "));
    const onkeydown = (event) => event.key === "Escape" && !event.isComposing && this.#back();
    const slot = el("div.slot", this.#buttons, this.#outcome);
    this.node = el("footer", { onkeydown }, this.#form, this.#problem, this.#why, slot);
    this.#offer();
    // A card that has just appeared must not take a click that was meant for whatever was there before.
    this.node.classList.add("arming");
    setTimeout(() => this.node.classList.remove("arming"), ARMING_MS);
  }

  get editing() {
    return this.#way?.form === "edit";
  }

  /** Cover the buttons with an outcome, or with null uncover them. The card's size and what was typed both stay. */
  close(outcome) {
    this.#closed = outcome !== null;
    const focused = [this.#buttons, this.#outcome].some((part) => part.contains(document.activeElement));
    const page = runPage(this.#ask.run);
    const link = location.pathname !== page && el("a", { href: page }, "View run");
    if (outcome) fill(this.#outcome, el(`strong.${outcome.tone}`, outcome.text), link);
    this.#outcome.hidden = !outcome;
    for (const field of this.#form.querySelectorAll("input, textarea")) field.readOnly = this.#closed;
    this.#buttons.classList.toggle("covered", this.#closed);
    if (focused) (outcome ? this.#outcome : this.node.closest("article")).focus({ preventScroll: true });
  }

  #offer() {
    const buttons = this.#ways.map((way) => {
      const bar = barred(this.#me, this.#ask, way.verb);
      const attributes = { "data-key": way.key, "data-sends": !way.form, "aria-describedby": bar && this.#why.id };
      const node = button(way.label, way.style, () => (way.form ? this.#open(way) : this.#send(way)), attributes);
      enable(node, !bar);
      return node;
    });
    fill(this.#buttons, buttons);
  }

  #open(way) {
    if (this.busy) return;
    this.#way = way;
    if (!this.#forms.has(way)) this.#forms.set(way, FORMS[way.form](this.#ask));
    fill(this.#form, this.#forms.get(way).node);
    fill(this.#problem);
    const confirm = button(way.confirm, way.verb === "reject" ? "danger" : "primary", () => this.#send(way));
    const back = button("Back", "", () => this.#back());
    fill(this.#buttons, confirm, back);
    (this.#form.querySelector("input, textarea, select") ?? back).focus();
  }

  #back() {
    if (!this.#way || this.busy || this.#closed) return;
    const index = this.#ways.indexOf(this.#way);
    this.#way = null;
    fill(this.#form);
    fill(this.#problem);
    this.#offer();
    this.#buttons.children[index].focus();
  }

  async #send(way) {
    if (this.busy || this.#closed) return;
    this.node.querySelector("[aria-invalid]")?.removeAttribute("aria-invalid");
    this.#setBusy(true);
    try {
      const fields = { ...way.fields, ...this.#forms.get(way)?.read() };
      const receipt = await respond(this.#ask, way.verb, fields);
      fill(this.#problem);
      this.#tell(outcomeOf(way, receipt));
      if (receipt.status === "queued" && (fields.arguments || fields.result !== undefined)) this.#awaitVetting();
    } catch (error) {
      this.#refused(error);
    } finally {
      this.#setBusy(false);
    }
  }

  #setBusy(busy) {
    this.busy = busy;
    this.#buttons.classList.toggle("busy", busy);
  }

  #tell(outcome) {
    this.#onAnswer(outcome);
    if (outcome) announce(outcome.text);
  }

  #refused(error) {
    const unsure = error.status === 0 && " Your answer may have arrived. Sending it again is safe: only one counts.";
    fill(this.#problem, el("p.problem", prose(error.message), unsure));
    if (error instanceof Mistake && error.control) {
      error.control.setAttribute("aria-invalid", "true");
      error.control.setAttribute("aria-describedby", this.#problem.id);
      error.control.focus();
    }
  }

  /** An edit is checked only when a worker reads it, and can be refused long after it was queued. */
  async #awaitVetting() {
    for (let wait = QUEUED_POLL_MS; ; wait = Math.min(wait * 1.2, 30_000)) {
      await pause(wait);
      const run = await get(runPath(this.#ask.run)).catch(() => null);
      const open = run?.pending.find((ask) => ask.id === this.#ask.id);
      if (!run || open?.queued) continue;
      const ignored = run.ignored.findLast((signal) => signal.ask === this.#ask.id && signal.by === this.#me.name);
      this.#tell(open ? null : { text: "The agent has read your answer", tone: "plain" });
      if (open) this.#refused(new Error(ignored?.reason ?? "Your answer was not accepted."));
      return;
    }
  }
}

export function outcomeOf(way, receipt) {
  if (receipt.status === "queued")
    return { text: "Saved. It waits for the agent to read it", tone: "warn", queued: true };
  return { text: way.done, tone: way.verb === "reject" ? "plain" : "good" };
}
