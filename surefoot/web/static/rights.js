// Why the person who is signed in cannot do something, or null if they can. The server decides; this only explains.

import { secondsUntil } from "./time.js";

const EVERY_ROLE = "*";

export function lacking(me, right, doing) {
  return me.rights.includes(right) ? null : `You cannot ${doing}: your sign-in lacks the “${right}” right.`;
}

/** `way` is one of the ways to answer, from words.js. */
export function barred(me, ask, way) {
  const { verb } = way;
  // A run's starter may answer its questions. An ask does not name the starter, so leave that check to the server.
  if (verb === "answer" && me.rights.includes("start")) return null;
  const lack = lacking(
    me,
    "approve",
    ask.kind === "question" && me.rights.includes("start") ? "decline" : "answer this",
  );
  if (lack) return lack;
  const escalated = ask.escalation.filter((each) => secondsUntil(each.at) <= 0).map((each) => each.role);
  const lacks = (roles) => roles.length > 0 && ![...roles, EVERY_ROLE].some((role) => me.roles.includes(role));
  const named = (roles) => `the role “${[...new Set(roles)].join("” or “")}”`;
  const isMe = (name) => name?.trim().toLowerCase() === me.name.trim().toLowerCase();
  if (ask.approvers.length && lacks([...ask.approvers, ...escalated])) {
    return `You cannot answer this: it needs ${named(ask.approvers)}.`;
  }
  if (verb !== "approve") return null;
  const own = ask.approve_own_edit ? "asked for this" : "asked for this or edited it";
  if (ask.not_by.some(isMe)) return `You ${own}, so someone else must approve it.`;
  if (way.form === "standing" && lacks(ask.approvers)) return `Only ${named(ask.approvers)} can approve later calls.`;
  // An edit starts the count again, so it is open to someone who has approved, or whose role is no longer awaited.
  if (way.key === "e") return null;
  if (ask.approved_by.some(isMe)) return "You have approved. It still needs someone else.";
  if (ask.queued_signals.some((sent) => sent.partial && isMe(sent.by)))
    return "Your approval is saved. It still needs someone else.";
  const awaited = ask.waiting_for.length > 0 && lacks([...ask.waiting_for, ...escalated]);
  return awaited ? `This now waits for someone in ${named(ask.waiting_for)}.` : null;
}

export function barredFromCancelling(me, run) {
  return run.started_by === me.name && me.rights.includes("start") ? null : lacking(me, "approve", "cancel this run");
}

/** Pauses and caps concern every tenant, so the server refuses a sign-in that is bound to some runs. */
export const isBound = (me) => Boolean(me.tenants || me.own_runs);
