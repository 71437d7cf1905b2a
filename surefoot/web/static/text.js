// Text from users, models and tools, shown so that it cannot pass for something else.

import { el } from "./dom.js";

const UNSEEN = String.raw`(?![ \n]|\r\n)[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc]`;
const ODD_SPACE = String.raw`^[ \n]+|(?<![ \n])[ \n]+$`;
const IN_A_VALUE = new RegExp(`${ODD_SPACE}|${UNSEEN}`, "gu");
// Tabs, fixed spaces, and the joiners of emoji and of some scripts are ordinary in prose.
const ORDINARY = String.raw`[\t\r\u00a0\u202f\u3000]|(?<=[^\0-\x7f])[\u200c\u200d\ufe0f]`;
const IN_PROSE = new RegExp(`(?!${ORDINARY})${UNSEEN}`, "gu");
const LOOKALIKE = /([\p{Script=Cyrillic}\p{Script=Greek}]+)/u;
const NAMES = { " ": "space", "\n": "new line", "\t": "tab", "\r": "return" };

const code = (character) => `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;

function mark(characters) {
  const names = [...new Set(characters)].map((each) => NAMES[each] ?? code(each)).join(", ");
  const times = [...characters].length;
  return el("mark.glyph", { title: "A character that would not be seen" }, names, times > 1 && ` ×${times}`);
}

/** Marks Cyrillic and Greek letters inside a Latin word, as in an address that only looks like a known one. */
function lookalikes(text) {
  if (!LOOKALIKE.test(text)) return text;
  return text.split(/([\p{L}\d.@_-]+)/u).map((word) => {
    if (!/[a-z]/i.test(word)) return word;
    const flag = (letters) => el("mark.glyph", { title: "Not a Latin letter" }, `${letters} ${code(letters)}`);
    return word.split(LOOKALIKE).map((part, index) => (index % 2 ? flag(part) : part));
  });
}

function reveal(text, pattern, between) {
  const parts = [];
  let from = 0;
  for (const found of text.matchAll(pattern)) {
    parts.push(between(text.slice(from, found.index)), mark(found[0]));
    from = found.index + found[0].length;
  }
  return [parts, between(text.slice(from))];
}

/** Show a value that will be acted on, with every invisible character marked. */
export const verbatim = (text) => el("bdi.text", { dir: "ltr" }, reveal(text, IN_A_VALUE, lookalikes));

/** Show prose, in which tabs and joiners are normal. */
export const prose = (text) => el("bdi.text", reveal(text, IN_PROSE, String));

export const isPlainName = (name) => /^[a-z][a-z0-9]*(_[a-z0-9]+)*$/.test(name);

/** `refund_order` as "Refund order". Any other kind of name stays as it is. */
export const spoken = (name) => (isPlainName(name) ? name[0].toUpperCase() + name.slice(1).replaceAll("_", " ") : name);
