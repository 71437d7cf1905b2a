// The list of cards on a page. An update only adds a card at the end, or covers a card's buttons.
// Only `arrange` moves or removes cards, at the person's request, so that a click cannot hit the wrong card.

import { Card } from "./card.js";
import { el } from "./dom.js";
import { keyOf } from "./words.js";

const GONE = { text: "No longer waiting: answered or expired", tone: "plain" };
const QUEUED = { text: "An answer is already on its way", tone: "warn" };

export class Deck {
  node = el("div.deck");
  #entries = new Map();
  #me;
  #selectable;
  #onChange;

  constructor(me, { selectable = false, onChange }) {
    [this.#me, this.#selectable, this.#onChange] = [me, selectable, onChange];
  }

  /** Each is `{ask, opened, card, gone, answer, selected}`. `answer` is the outcome of an answer given on this page. */
  get entries() {
    return [...this.#entries.values()];
  }

  get open() {
    return this.entries.filter((entry) => !outcomeOf(entry)).sort(oldestFirst);
  }

  get shown() {
    return this.entries.filter((entry) => entry.card?.node.isConnected);
  }

  get spent() {
    return this.shown.filter(outcomeOf);
  }

  /** Update the list with the asks that are open now. Return how many of them are new. */
  update(asks) {
    const now = new Map(asks.map((ask) => [keyOf(ask), ask]));
    const known = this.#entries.size;
    for (const [key, ask] of now) {
      if (!this.#entries.has(key)) this.#entries.set(key, { opened: Date.parse(ask.opened_at) });
      this.#entries.get(key).ask = ask;
    }
    const added = this.#entries.size - known;
    for (const [key, entry] of this.#entries) {
      entry.gone = !now.has(key);
      // An ask whose edit is being checked can look answered for a moment.
      if (!entry.card?.controls.busy) this.#sync(entry);
      if (entry.gone && !entry.card?.node.isConnected) this.#entries.delete(key);
    }
    return added;
  }

  append(entries) {
    for (const entry of entries) {
      entry.card ??= new Card(entry.ask, this.#me, {
        onAnswer: (outcome) => this.answered(entry, outcome),
        onSelect: this.#selectable && ((selected) => this.select([entry], selected)),
      });
      if (!entry.card.node.isConnected) this.node.append(entry.card.node);
      this.#sync(entry);
    }
  }

  arrange(entries) {
    this.node.replaceChildren();
    this.append(entries);
  }

  answered(entry, outcome) {
    entry.answer = outcome;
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

  #sync(entry) {
    const outcome = outcomeOf(entry);
    if (outcome) entry.selected = false;
    entry.card?.show(outcome);
    if (entry.card?.checkbox) entry.card.checkbox.checked = Boolean(entry.selected);
  }
}

function outcomeOf({ ask, answer, gone }) {
  if (gone) return answer && !answer.queued ? answer : GONE;
  return answer ?? (ask.queued ? QUEUED : null);
}

const oldestFirst = (one, other) => one.opened - other.opened;
