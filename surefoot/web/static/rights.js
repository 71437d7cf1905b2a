// Why the person who is signed in cannot do something, or null if they can. The server decides; this only explains.

const EVERY_ROLE = "*";

export function lacking(me, right, doing) {
  return me.rights.includes(right) ? null : `You cannot ${doing}: your sign-in lacks the “${right}” right.`;
}

export function barred(me, ask, verb) {
  // A run's starter may answer its questions. An ask does not name the starter, so leave that check to the server.
  if (verb === "answer" && me.rights.includes("start")) return null;
  const lack = lacking(
    me,
    "approve",
    ask.kind === "question" && me.rights.includes("start") ? "decline" : "answer this",
  );
  if (lack) return lack;
  if (ask.approver && !me.roles.includes(ask.approver) && !me.roles.includes(EVERY_ROLE)) {
    return `You cannot answer this: it needs the role “${ask.approver}”.`;
  }
  const own = ask.not_by.some((name) => name.trim().toLowerCase() === me.name.trim().toLowerCase());
  return own && verb === "approve" ? "You asked for this, so someone else must approve it." : null;
}

export function barredFromCancelling(me, run) {
  return run.started_by === me.name && me.rights.includes("start") ? null : lacking(me, "approve", "cancel this run");
}
