// The bottom of an ask's card: its buttons, the form that a button opens, and the outcome of the answer.

import { respond, runPage } from "./api.js";
import { announce, button, el, enable, fill, newId, redraw } from "./dom.js";
import { Mistake } from "./fields.js";
import { FORMS } from "./forms.js";
import { drawNews, outcomeOfReceipt } from "./outcome.js";
import { barred } from "./rights.js";
import { restoreValues, saved, valuesIn } from "./saved.js";
import { prose } from "./text.js";
import { keyOf } from "./words.js";

const ARMING_MS = 500;

export class Controls {
  #ask;
  #ways;
  #me;
  #onAnswer;
  #forms = new Map();
  #way = null;
  #closed = false;
  #draft;
  #armed;
  #told = "[]";
  #news = el("div.news");
  #sending = el("span.soft", { role: "status" });
  #form = el("div.form");
  #problem = el("div", { role: "alert", id: newId() });
  #buttons = el("div.buttons");
  #outcome = el("p.outcome", { tabindex: -1, hidden: true });
  #why = el("p.why", { id: newId() });
  busy = false;

  /** `onAnswer` is called with the outcome of each answer, or with null if the server refuses the answer. */
  constructor(ask, ways, me, onAnswer) {
    [this.#ask, this.#ways, this.#me, this.#onAnswer] = [ask, ways, me, onAnswer];
    const onkeydown = (event) => event.key === "Escape" && !event.isComposing && this.#back();
    const slot = el("div.slot", this.#buttons, this.#outcome);
    this.node = el(
      "footer",
      { onkeydown, oninput: () => this.#saveDraft() },
      this.#news,
      this.#form,
      this.#problem,
      this.#why,
      slot,
    );
    this.#draft = saved(me, `draft ${keyOf(ask)}`);
    const draft = this.#draft.get();
    if (draft) {
      this.#open(ways[draft.way]);
      restoreValues(this.#form, draft);
    } else this.#offer();
    this.arm();
  }

  /** An approval or an escalation can change what this person may do. Returns whether it has. */
  update(ask) {
    this.#ask = ask;
    const bars = this.#ways.map((way) => barred(this.#me, ask, way));
    const why = [...new Set(bars)].filter(Boolean);
    if (!this.#way) bars.forEach((bar, index) => this.#allow(this.#buttons.children[index], bar));
    return redraw(this.#why, why, () => why.length > 0 && prose(why.join(" ")));
  }

  #allow(node, bar) {
    enable(node, !bar);
    node.hidden = Boolean(bar) && !this.#me.rights.includes("approve");
    if (bar) node.setAttribute("aria-describedby", this.#why.id);
  }

  /** A card that has just appeared or moved must not take a click that was meant for whatever was there before. */
  arm() {
    clearTimeout(this.#armed);
    this.node.classList.add("arming");
    this.#armed = setTimeout(() => this.node.classList.remove("arming"), ARMING_MS);
  }

  /** Returns whether the news has changed. A refusal that the alert already shows is left out. */
  showNews(all) {
    const news = all.filter((each) => !each.text || each.text !== this.#problem.textContent);
    if (JSON.stringify(news) === this.#told) return false;
    this.#told = JSON.stringify(news);
    fill(this.#news, news.map(drawNews));
    return true;
  }

  #saveDraft() {
    this.#draft.set({ way: this.#ways.indexOf(this.#way), ...valuesIn(this.#form) });
  }

  forgetDraft() {
    this.#draft.set(null);
  }

  get editing() {
    return this.#way?.key === "e";
  }

  /** Cover the buttons with an outcome, or with null uncover them. The card's size and what was typed both stay. */
  close(outcome) {
    this.#closed = outcome !== null;
    const focused = [this.#buttons, this.#outcome].some((part) => part.contains(document.activeElement));
    const page = runPage(this.#ask.run);
    const link = location.pathname !== page && el("a", { href: page }, "View run");
    if (outcome) fill(this.#outcome, el(`strong.${outcome.tone}`, prose(outcome.text)), link);
    this.#outcome.hidden = !outcome;
    for (const field of this.#form.querySelectorAll("input, textarea")) field.readOnly = this.#closed;
    this.#buttons.classList.toggle("covered", this.#closed);
    this.#why.classList.toggle("covered", this.#closed);
    if (focused) (outcome ? this.#outcome : this.node.closest("article")).focus({ preventScroll: true });
  }

  #offer() {
    const buttons = this.#ways.map((way) => {
      const attributes = { "data-key": way.key, "data-sends": !way.form };
      const node = button(way.label, way.style, () => (way.form ? this.#open(way) : this.#send(way)), attributes);
      this.#allow(node, barred(this.#me, this.#ask, way));
      return node;
    });
    fill(this.#buttons, buttons, this.#sending);
  }

  #open(way) {
    if (this.busy) return;
    this.#way = way;
    if (!this.#forms.has(way)) this.#forms.set(way, FORMS[way.form](this.#ask));
    fill(this.#form, this.#forms.get(way).node);
    fill(this.#problem);
    const confirm = button(way.confirm, way.verb === "reject" ? "danger" : "primary", () => this.#send(way));
    const back = button("Back", "", () => this.#back());
    fill(this.#buttons, confirm, back, this.#sending);
    (this.#form.querySelector("input, textarea, select") ?? back).focus();
  }

  #back() {
    if (!this.#way || this.busy || this.#closed) return;
    const index = this.#ways.indexOf(this.#way);
    this.#way = null;
    this.forgetDraft();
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
      this.#tell(outcomeOfReceipt(this.#ask, way, receipt));
    } catch (error) {
      this.#refused(error);
      if (error.status === 409) this.#tell(null);
    } finally {
      this.#setBusy(false);
    }
  }

  #setBusy(busy) {
    this.busy = busy;
    this.#buttons.classList.toggle("busy", busy);
    this.#sending.textContent = busy ? "Sending…" : "";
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
}
