// What an approver reads about a call: its arguments, what it would change, and where its values were seen.

import { badge, el } from "./dom.js";
import { prose, spoken, verbatim } from "./text.js";
import { nameOf, valueOf } from "./values.js";

const RISKS = { low: "plain", medium: "warn", high: "bad" };
const DIFF = { "-": "del", "+": "ins" };

export const riskOf = (call) => call.risk && badge(`${spoken(call.risk)} risk`, RISKS[call.risk]);

export const undoOf = (call) => (call.undoable ? badge("Can be undone") : badge("Cannot be undone", "bad"));

export const section = (heading, ...content) => el("section", el("h3", heading), content);

export const isDoubtful = (call) => call.origins.some((origin) => origin.only_untrusted);

/** The engine's reason for asking. It is red if the call exceeds a cap or follows untrusted text. */
export const warningOf = (call, note) =>
  note && el(isDoubtful(call) || call.over_cap ? "p.problem" : "p.note", prose(note));

export function previewOf({ preview }) {
  if (!preview) return null;
  // The sign is in the text, so that colour is not the only difference.
  const line = (text) => {
    const [, sign, rest] = text.match(/^([-+]? *)(.*)$/s);
    return el(DIFF[sign[0]] ?? "div", el("span", sign), verbatim(rest));
  };
  return [
    preview.text && el("p", prose(preview.text)),
    preview.diff.length > 0 && el("div.diff", preview.diff.map(line)),
    !preview.text && !preview.diff.length && el("p.soft", "The preview shows no difference."),
  ];
}

export function originsOf({ origins }) {
  const place = (seen) => seen.place + (seen.untrusted ? " (untrusted)" : "");
  const item = ({ argument, seen, only_untrusted: doubtful }) =>
    el(
      "li",
      el(
        doubtful ? "p.bad" : "p.soft",
        nameOf(argument),
        seen.length
          ? [doubtful ? ": seen only in " : ": seen in ", prose(seen.map(place).join(", "))]
          : ": not seen in the run",
      ),
      seen.map((each) => each.excerpt && el("blockquote.untrusted", prose(each.excerpt))),
    );
  return origins.length > 0 && el("ul.origins", origins.map(item));
}

/** The calls of an ask for several. Each item ends with an empty element, for what became of the call. */
export function callsOf(ask) {
  const item = (call, index) =>
    el(
      "li",
      el(
        "div.titled",
        el("strong", `${index + 1}. `, prose(spoken(call.tool))),
        call.risk === "high" && riskOf(call),
        !call.undoable && undoOf(call),
        call.approvers.length > 0 && el("span.soft", "Needs ", prose(call.approvers.join(" and "))),
      ),
      warningOf(call, call.note),
      Object.keys(call.arguments).length > 0 && valueOf(call.arguments),
      previewOf(call),
      originsOf(call),
      call.reason &&
        call.reason !== ask.calls[index - 1]?.reason &&
        el("p.soft", "The model says: ", prose(call.reason)),
      el("p.result"),
    );
  return el("ol.items.calls", ask.calls.map(item));
}
