// What a run changed.

import { badge, el, fold } from "./dom.js";
import { prose, spoken } from "./text.js";
import { valueOf } from "./values.js";

const STATES = {
  running: ["Under way", "info"],
  done: ["Done", "good"],
  failed: ["Not done", "plain"],
  unknown: ["Outcome unknown", "warn"],
  undoing: ["Being undone", "info"],
  undone: ["Undone", "plain"],
  undo_failed: ["Could not be undone", "bad"],
};
const ORIGINS = { stub: "A stand-in: nothing really changed", inherited: "Made by the run that this was forked from" };

export function effectOf(effect) {
  const remarks = [
    effect.approved_by && `Approved by ${effect.approved_by}`,
    effect.verified && "Verified",
    ORIGINS[effect.origin],
    effect.state === "done" && (effect.undoable ? "Can be undone" : "Cannot be undone"),
  ];
  return [
    el(
      "div.titled",
      el("strong", prose(spoken(effect.tool))),
      badge(...STATES[effect.state]),
      effect.verified === false && badge("Failed its check", "bad"),
    ),
    el("p.soft", prose(remarks.filter(Boolean).join(" · "))),
    effect.note && el("p.note", prose(effect.note)),
    valueOf(effect.arguments),
    effect.result !== null && fold("Result", () => valueOf(effect.result)),
  ];
}
