// Why the person who is signed in cannot do something, or null if they can. The server decides; this only explains.

export function lacking(me, right, doing) {
  return me.rights.includes(right) ? null : `You cannot ${doing}: your sign-in lacks the “${right}” right.`;
}

export function barred(me, ask, verb) {
  const lack = lacking(me, "approve", "answer this");
  if (lack || verb !== "approve") return lack;
  if (ask.approver && !me.roles.includes(ask.approver)) {
    return `You cannot approve this: it needs the role “${ask.approver}”.`;
  }
  return ask.not_by?.includes(me.name) ? "You cannot approve this: it needs someone other than you." : null;
}
