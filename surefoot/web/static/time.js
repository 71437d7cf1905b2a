// Times in words, by the server's clock: a phone's own can be wrong, and evidence would then look fresher than it is.

import { el } from "./dom.js";

const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
];
const ticking = new WeakMap();
let skew = 0;

export function setClock(date) {
  const gap = Date.parse(date) - Date.now();
  if (!Number.isNaN(gap)) skew = Math.abs(gap) > 5000 ? gap : 0;
}

export const secondsUntil = (moment) => (Date.parse(moment) - Date.now() - skew) / 1000;

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function span(seconds) {
  const [unit, size] = UNITS.find(([unit, size]) => seconds >= size * (unit === "day" ? 2 : 1)) ?? UNITS.at(-1);
  return count(Math.floor(seconds / size), unit);
}

export const inFull = (moment) => new Date(moment).toLocaleString([], { dateStyle: "medium", timeStyle: "long" });

/** A relative time that updates itself. `say` takes the seconds until then, and returns text and a tone. */
export function clock(moment, say) {
  const node = el("time", { datetime: moment, title: inFull(moment) });
  ticking.set(node, () => {
    const [words, tone = ""] = say(secondsUntil(moment));
    if (node.textContent !== words) node.textContent = words;
    node.className = tone;
  });
  ticking.get(node)();
  return node;
}

export const ago = (moment) => clock(moment, (left) => [left > -60 ? "just now" : `${span(-left)} ago`]);

setInterval(() => document.querySelectorAll("time").forEach((node) => ticking.get(node)?.()), 2000);
