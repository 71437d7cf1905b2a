// What a run changed.

import { badge, el, fold } from "./dom.js";
import { prose, spoken } from "./text.js";
import { runLink, valueOf } from "./values.js";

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
const MOST_LINKS = 20;

const stands = (effect) => effect.origin === "own" && !["failed", "undone"].includes(effect.state);

const delegates = (effect) => effect.child_effects?.length > 0 || effect.unread_children?.length > 0;

export const needsAttention = (effect) =>
  stands(effect) && (effect.state !== "done" || effect.verified === false || delegates(effect));

/** How many writes are in effect. Those of sub-agents count one by one, as far as the server has read them. */
export function standingIn(run) {
  const below = (effect) =>
    effect.child_effects.filter(stands).length + (stands(effect) ? effect.unread_children.length : 0);
  return run.effects.reduce((sum, effect) => sum + (delegates(effect) ? below(effect) : stands(effect)), 0);
}

export function effectOf(effect) {
  if (delegates(effect)) return delegationOf(effect);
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
      effect.verified === false && effect.state !== "undone" && badge("Failed its verification", "bad"),
    ),
    el("p.soft", prose(remarks.filter(Boolean).join(" · "))),
    effect.run && el("p.soft", `By the ${effect.agent} agent, in `, runLink(effect.run)),
    // An undo that worked ends the problems of the write, and those of earlier tries to undo it.
    effect.note && effect.state !== "undone" && el("p.note", prose(effect.note)),
    valueOf(effect.arguments),
    effect.result !== null && fold("Result", () => valueOf(effect.result)),
  ];
}

/** A call to sub-agents changes nothing itself, so it has no state of its own here. */
function delegationOf({ tool, note, child_effects: writes, unread_children: unread }) {
  const links = unread.slice(0, MOST_LINKS).map((id) => [" ", runLink(id)]);
  return [
    el("div.titled", el("strong", prose(spoken(tool))), badge("By sub-agents")),
    note && el("p.soft", prose(note)),
    el(
      "ol.items.below",
      writes.map((write) => el("li", effectOf(write))),
    ),
    unread.length > 0 && el("p.soft", `The writes of ${unread.length} more are on their own pages:`, links),
  ];
}
