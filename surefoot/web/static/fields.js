// A field for each type of value. Each has a `node`, and a `read` that gives the value or throws a Mistake.

import { button, choice, el, fill, labelled } from "./dom.js";
import { Exact, isNested, isNumber, parse, stringify } from "./json.js";
import { verbatim } from "./text.js";
import { nameOf } from "./values.js";

const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/;
const AMOUNT = /^\d+\.\d+$|^(0|[1-9]\d*)$/;
const MOST_FIELDS = 30;
const AS_TYPED = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

export class Mistake extends Error {
  constructor(control, message) {
    super(message);
    this.control = control;
  }
}

export function fieldFor(label, value, outermost = true) {
  if (value === null) return untyped(label);
  if (typeof value === "boolean") return yesOrNo(label, value);
  if (isNumber(value)) return number(label, value);
  return isNested(value) ? group(label, value, outermost) : text(label, value);
}

function yesOrNo(label, value) {
  const control = choice({ true: "Yes", false: "No" });
  control.value = String(value);
  return { node: labelled(label, control), read: () => control.value === "true" };
}

// Not type="number", which rounds, and changes its value when the page is scrolled over it.
export function number(label, value) {
  const control = el("input", { ...AS_TYPED, value: String(value), inputmode: value < 0 ? null : "decimal" });
  return { node: labelled(label, control), read: () => readNumber(control) };
}

function readNumber(control) {
  const digits = control.value.trim();
  if (NUMBER.test(digits)) return new Exact(digits);
  throw new Mistake(control, "Write a number in digits, such as 1250 or 12.50, with no commas, spaces or units.");
}

function text(label, value) {
  const control = /[\r\n]/.test(value) || value.length > 60 ? el("textarea", { rows: 4 }) : el("input", AS_TYPED);
  control.value = value;
  // A Decimal travels as text, so that it keeps its digits.
  if (AMOUNT.test(value)) control.inputMode = "decimal";
  // A browser normalizes line endings, which must not count as an edit.
  const untouched = control.value;
  const ending = value.includes("\r\n") ? "\r\n" : "\n";
  const read = () => (control.value === untouched ? value : control.value.replaceAll("\n", ending));
  const node = labelled(label, control);
  if (verbatim(value).querySelector("mark")) {
    node.append(el("p.soft.warn", "This field cannot show the characters that are marked above."));
  }
  return { node, read };
}

function readJson(control) {
  try {
    return parse(control.value);
  } catch (error) {
    throw new Mistake(control, `That is not valid JSON: ${error.message}`);
  }
}

/** JSON if it is valid, and otherwise text. A value that opens like an object or a list was meant as JSON. */
function readTextOrJson(control) {
  try {
    return readJson(control);
  } catch (mistake) {
    if (/^\s*[{[]/.test(control.value)) throw mistake;
    return control.value.trim();
  }
}

/** The type of a value that is not set is unknown, so the person chooses it. */
export function untyped(label, type = "text") {
  const control = el("textarea", { ...AS_TYPED, rows: 1, placeholder: "Not set" });
  const types = choice({ either: "Guess", text: "Text", number: "Number", json: "JSON" });
  types.value = type;
  const readers = { either: readTextOrJson, text: () => control.value, number: readNumber, json: readJson };
  return {
    node: el("div.pair", labelled(label, control), labelled("Type", types)),
    read: () => (control.value.trim() ? readers[types.value](control) : null),
  };
}

const sizeOf = (value) => (isNested(value) ? Object.values(value).reduce((sum, item) => sum + sizeOf(item), 1) : 1);

function group(label, value, outermost) {
  const body = el("div.fields");
  let read;

  function asJson(current) {
    const control = el("textarea.json", { ...AS_TYPED, rows: 8 });
    control.value = stringify(current, "  ");
    fill(body, labelled("As JSON", control));
    read = () => readJson(control);
    return control;
  }

  function switchToJson() {
    try {
      asJson(read()).focus();
    } catch (mistake) {
      mistake.control.focus();
    }
  }

  if (sizeOf(value) === 1 || sizeOf(value) > MOST_FIELDS) asJson(value);
  else {
    const list = Array.isArray(value);
    const named = (key) => (list ? `Item ${Number(key) + 1}` : nameOf(key));
    const fields = Object.entries(value).map(([key, item]) => [key, fieldFor(named(key), item, false)]);
    const switcher = outermost && button("Add or remove items, as JSON", "more", switchToJson);
    fill(
      body,
      fields.map(([, field]) => field.node),
      switcher,
    );
    read = () => {
      const entries = fields.map(([key, field]) => [key, field.read()]);
      return list ? entries.map(([, item]) => item) : Object.fromEntries(entries);
    };
  }
  return { node: el("fieldset", { "data-group": outermost }, el("legend", label), body), read: () => read() };
}
