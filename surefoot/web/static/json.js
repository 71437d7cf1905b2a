// JSON whose numbers keep their digits. JavaScript would turn 9007199254740993 into ...992, and 1.0 into 1.

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

export const HIDDEN = "[hidden]";

/** A number that JavaScript would write differently than it came. */
export class Exact {
  constructor(digits) {
    this.digits = digits;
  }
  toString() {
    return this.digits;
  }
  valueOf() {
    return Number(this.digits);
  }
}

export const isNumber = (value) => typeof value === "number" || value instanceof Exact;

export const isNested = (value) => value !== null && typeof value === "object" && !isNumber(value);

export const holdsSecret = (value) =>
  isNested(value) ? Object.values(value).some(holdsSecret) : typeof value === "string" && value.includes(HIDDEN);

export function parse(text) {
  const rounded = JSON.parse(text);
  const spelled = JSON.parse(text.replace(STRING_OR_NUMBER, (token) => (token[0] === '"' ? token : `"${token}"`)));
  return restore(rounded, spelled);
}

function restore(rounded, spelled) {
  if (typeof rounded === "number") return String(rounded) === spelled ? rounded : new Exact(spelled);
  if (isNested(rounded)) for (const key of Object.keys(rounded)) rounded[key] = restore(rounded[key], spelled[key]);
  return rounded;
}

export function stringify(value, indent = "", margin = "\n") {
  if (value instanceof Exact) return value.digits;
  if (!isNested(value)) return JSON.stringify(value);
  const list = Array.isArray(value);
  const [inner, outer, colon] = indent ? [margin + indent, margin, ": "] : ["", "", ":"];
  const items = Object.entries(value)
    .filter(([, item]) => item !== undefined)
    .map(([key, item]) => inner + (list ? "" : JSON.stringify(key) + colon) + stringify(item, indent, inner));
  const body = items.length ? items.join(",") + outer : "";
  return list ? `[${body}]` : `{${body}}`;
}
