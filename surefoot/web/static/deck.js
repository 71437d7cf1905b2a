// The list of cards on a page. An update adds a card at the end, covers a card's buttons, or adds news to a card.
// Only `arrange` reorders or removes cards, at the person's request, so that a click cannot hit the wrong card.

import { askPath, get } from "./api.js";
import { Card } from "./card.js";
import { refresher } from "./connection.js";
import { el } from "./dom.js";
import { newsOf, outcomeOf } from "./outcome.js";
import { pool } from "./pace.js";
import { saved } from "./saved.js";
import { keyOf } from "./words.js";

const SOON_MS = 1500;
const LATER_MS = 8000;

export class Deck {
  node = el("div.deck");
  #entries = new Map();
  #me;
  #selectable;
  #onChange;
  #unconfirmed;
  #follow = refresher(() => this.#readStatuses());

  constructor(me, { selectable = false, onChange }) {
    [this.#me, this.#selectable, this.#onChange] = [me, selectable, onChange];
    this.#unconfirmed = saved(me, "unconfirmed");
    setInterval(() => document.hidden || (this.#due().length && this.#follow()), SOON_MS / 3);
  }

  /**
   * Each is `{ask, opened, card, gone, answer, status, readAt, selected}`. `answer` is the outcome of an answer that
   * this page sent. `status` is what the server last said about the ask, at the time `readAt`.
   */
  get entries() {
    return [...this.#entries.values()];
  }

  get open() {
    return this.entries.filter((entry) => !outcomeOf(entry, this.#me)).sort(oldestFirst);
  }

  /** The open asks, and those whose answer no worker has read. Such an answer may still be refused. */
  get unsettled() {
    return this.entries.filter((entry) => entry.recalled || !this.#isSpent(entry)).sort(oldestFirst);
  }

  get shown() {
    return this.entries.filter((entry) => entry.card?.node.isConnected);
  }

  get spent() {
    return this.shown.filter((entry) => this.#isSpent(entry));
  }

  #isSpent(entry) {
    const outcome = outcomeOf(entry, this.#me);
    return outcome !== null && !outcome.queued;
  }

  /** Update the list with the asks that are open now. Return how many of them are new. */
  update(asks) {
    const now = new Map(asks.map((ask) => [keyOf(ask), ask]));
    const known = this.#entries.size;
    for (const [key, ask] of now) {
      if (!this.#entries.has(key)) this.#entries.set(key, { ask, opened: Date.parse(ask.opened_at) });
      const entry = this.#entries.get(key);
      if (answersTo(entry.ask) !== answersTo(ask)) entry.readAt = 0;
      entry.ask = ask;
    }
    const added = this.#entries.size - known;
    for (const [key, entry] of this.#entries) {
      if (!entry.gone && !now.has(key)) entry.readAt = 0;
      entry.gone = !now.has(key);
      // An ask whose edit is being checked can look answered for a moment.
      if (!entry.card?.controls.busy) this.#sync(entry);
      if (entry.gone && !entry.recalled && !entry.card?.node.isConnected) this.#entries.delete(key);
    }
    return added;
  }

  /** Bring back the asks that this tab answered before a reload, so that the person learns whether each counted. */
  async recall() {
    for (const path of this.#unconfirmed.get() ?? []) {
      const status = await get(path).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
      if (!status) this.#confirm(path);
      if (!status || status.open || this.#entries.has(keyOf(status.ask))) continue;
      const { ask } = status;
      this.#entries.set(keyOf(ask), { ask, status, opened: Date.parse(ask.opened_at), gone: true, recalled: true });
    }
  }

  append(entries) {
    for (const entry of entries) {
      entry.card ??= new Card(entry.ask, this.#me, {
        onAnswer: (outcome) => this.answered(entry, outcome),
        onSelect: this.#selectable && ((selected) => this.select([entry], selected)),
      });
      entry.recalled = false;
      if (!entry.card.node.isConnected) this.node.append(entry.card.node);
      this.#sync(entry);
    }
  }

  arrange(entries) {
    this.node.replaceChildren();
    this.append(entries);
  }

  /** With no outcome, the answer was refused. */
  answered(entry, outcome) {
    Object.assign(entry, { answer: outcome, answeredAt: performance.now(), readAt: 0 });
    if (outcome?.queued) this.#unconfirmed.set([...new Set([...(this.#unconfirmed.get() ?? []), askPath(entry.ask)])]);
    this.#sync(entry);
    this.#onChange();
  }

  select(entries, selected) {
    for (const entry of entries) {
      entry.selected = selected;
      this.#sync(entry);
    }
    this.#onChange();
  }

  /** Read a card's status often while an answer or a call is under way, and otherwise only while it is in view. */
  #due() {
    return this.shown.filter((entry) => {
      if (entry.status?.final || entry.deleted || entry.card.controls.busy) return false;
      if (entry.readAt === 0) return true;
      const { top, bottom } = entry.card.node.getBoundingClientRect();
      const inView = bottom > 0 && top < innerHeight;
      const moving = outcomeOf(entry, this.#me) && entry.status?.outcome !== "not_done";
      const age = performance.now() - (entry.readAt ?? -Infinity);
      return moving ? age > (inView ? SOON_MS : LATER_MS) : inView && age > LATER_MS;
    });
  }

  async #readStatuses() {
    const inTurn = pool(2);
    const read = async (entry) => {
      const began = performance.now();
      const status = await get(askPath(entry.ask)).catch((error) =>
        error.status === 404 ? null : Promise.reject(error),
      );
      if (began < entry.answeredAt || entry.card.controls.busy) return;
      Object.assign(entry, status ? { status, answer: null, readAt: began } : { deleted: true });
      if (this.#sync(entry)) this.#onChange();
    };
    await Promise.all(this.#due().map((entry) => inTurn(() => read(entry))));
  }

  #confirm(path) {
    const paths = this.#unconfirmed.get();
    if (paths?.includes(path)) this.#unconfirmed.set(paths.filter((each) => each !== path));
  }

  /** Returns whether the card's outcome has changed. */
  #sync(entry) {
    const outcome = outcomeOf(entry, this.#me);
    if (outcome) entry.selected = false;
    if (!entry.card) return false;
    if (entry.card.checkbox) entry.card.checkbox.checked = Boolean(entry.selected);
    if (entry.status?.open === false) {
      this.#confirm(askPath(entry.ask));
      entry.card.controls.forgetDraft();
    }
    const updated = entry.card.update(entry.status?.ask ?? entry.ask, entry.status);
    // News changes a card's height, which moves the cards below it. They must not take a click in that moment.
    const moved = entry.card.controls.showNews(newsOf(entry, this.#me)) || updated;
    if (moved) for (const each of this.shown) each.card.controls.arm();
    return entry.card.show(outcome);
  }
}

const answersTo = (ask) =>
  JSON.stringify([ask.checking, ask.queued_signals, ask.ignored, ask.approved_by, ask.messages.length]);

const oldestFirst = (one, other) => one.opened - other.opened;
