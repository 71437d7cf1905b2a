// Any JSON value, laid out to be read. Whatever is left out is counted on a button that shows it.

import { runPage } from "./api.js";
import { button, el } from "./dom.js";
import { HIDDEN, isNested, isNumber, stringify } from "./json.js";
import { isPlainName, prose, spoken, verbatim } from "./text.js";
import { count } from "./time.js";

const CHARACTERS = 600;
const LINES = 10;
const BESIDE = 120;
const BRIEF = 200;
const ROWS = 20;
const DEEPEST_INDENT = 4;

export const nameOf = (key) => (isPlainName(key) ? spoken(key) : el("code", verbatim(key)));

const word = (text) => el("span.word", text);

/** With `write: prose`, for what is only read and never acted on. */
export function valueOf(value, { write = verbatim, depth = 0 } = {}) {
  if (value === null) return word("Not set");
  if (typeof value === "boolean") return word(value ? "Yes" : "No");
  if (isNumber(value)) return el("span.number", String(value));
  if (value === HIDDEN) return word("Hidden: a secret");
  if (value === "") return word("Empty text");
  if (!isNested(value)) return textOf(value, write);
  const list = Array.isArray(value);
  const entries = Object.entries(value);
  if (!entries.length) return word(list ? "Empty list" : "Nothing");
  const row = ([key, item]) => {
    const name = el("th", { scope: "row" }, list ? String(Number(key) + 1) : nameOf(key));
    const roomy = isNested(item)
      ? Object.keys(item).length > 0
      : !list && typeof item === "string" && item.length > BESIDE;
    return el(roomy ? "tr.nested" : "tr", name, el("td", valueOf(item, { write, depth: depth + 1 })));
  };
  const body = el("tbody", entries.slice(0, ROWS).map(row));
  const table = el(`table.values${list ? ".list" : ""}${depth >= DEEPEST_INDENT ? ".deep" : ""}`, body);
  if (entries.length <= ROWS) return table;
  const rest = () => entries.slice(ROWS).forEach((entry) => body.append(row(entry)));
  return el("div", table, more(`Show all ${count(entries.length, "item")}`, rest));
}

export const readingOf = (value) => valueOf(value, { write: prose });

/** Arguments on one line, to tell calls of the same tool apart. */
export function briefly(values) {
  const text = Object.entries(values)
    .map(([name, value]) => `${name}: ${typeof value === "string" ? value : stringify(value)}`)
    .join(", ");
  return text && el("p.soft.brief", prose(text.length > BRIEF ? `${text.slice(0, BRIEF).toWellFormed()}…` : text));
}

function textOf(text, write) {
  const start = [...text.slice(0, 2 * CHARACTERS)].slice(0, CHARACTERS).join("").split("\n", LINES).join("\n");
  const node = el(text.includes("\n") ? "div.lines" : "div");
  if (start === text) node.append(write(text));
  else {
    const part = write(`${start}…`);
    node.append(
      part,
      more(`Show all ${count([...text].length, "character")}`, () => part.replaceWith(write(text))),
    );
  }
  return node;
}

function more(label, show) {
  const node = button(label, "more", () => {
    show();
    node.parentElement.tabIndex = -1;
    node.parentElement.focus({ preventScroll: true });
    node.remove();
  });
  return node;
}

export const runLink = (id) => el("a", { href: runPage(id) }, prose(id));
