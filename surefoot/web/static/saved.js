// What a tab remembers across a reload, or a visit to another page: half-typed answers, and the place in the inbox.

import { keyOf } from "./words.js";

const FIELDS = "input, textarea, select";

/** One value, kept apart for each person who signs in. Setting it to null removes it. */
export function saved(me, name) {
  const key = `surefoot ${JSON.stringify([me.name, name])}`;
  return {
    get: () => JSON.parse(sessionStorage.getItem(key)),
    set: (value) =>
      value === null ? sessionStorage.removeItem(key) : sessionStorage.setItem(key, JSON.stringify(value)),
  };
}

export const valuesIn = (form) => ({
  asJson: [...form.querySelectorAll("[data-group]")].map((group) => Boolean(group.querySelector(".json"))),
  values: [...form.querySelectorAll(FIELDS)].map((field) => field.value),
});

export function restoreValues(form, { asJson, values }) {
  form.querySelectorAll("[data-group]").forEach((group, at) => asJson[at] && group.querySelector("button")?.click());
  const fields = form.querySelectorAll(FIELDS);
  if (fields.length !== values.length) return;
  fields.forEach((field, at) => (field.value = values[at]));
  fields[0]?.dispatchEvent(new Event("input", { bubbles: true }));
}

/** Remember which card is at the top of the window. Returns the place that this visit should go back to, if any. */
export function keepPlace(me, deck) {
  const place = saved(me, "place");
  addEventListener("pagehide", () => {
    const top = deck.shown.find((entry) => !entry.gone && entry.card.node.getBoundingClientRect().bottom > 0);
    const offset = top?.card.node.getBoundingClientRect().top;
    place.set(top && scrollY ? { key: keyOf(top.ask), offset, cards: deck.shown.length } : null);
  });
  return performance.getEntriesByType("navigation")[0]?.type === "navigate" ? null : place.get();
}

export function goBackTo(place, deck) {
  const entry = deck.shown.find((each) => keyOf(each.ask) === place.key);
  if (entry) scrollBy(0, entry.card.node.getBoundingClientRect().top - place.offset);
}
