// The form for the terms of a standing approval, and those terms in words.

import { choice, el, labelled } from "./dom.js";
import { Mistake, number } from "./fields.js";
import { holdsSecret, isNumber, stringify } from "./json.js";
import { count } from "./time.js";
import { nameOf } from "./values.js";

const DURATIONS = { "1h": "1 hour", "8h": "8 hours", "1d": "1 day", "7d": "7 days", "30d": "30 days" };

export function standingForm(ask) {
  const covers = choice({
    run: "This run",
    ...(ask.user && { user: "This user’s runs" }),
    tenant: "All runs of this tenant",
  });
  const duration = choice(DURATIONS);
  const times = number("How many more calls", 10);
  const bounds = Object.entries(ask.arguments).map(([name, value]) => boundFor(name, value));
  const showLimits = () => bounds.forEach((bound) => bound.show());
  const node = el(
    "div.fields",
    { oninput: showLimits },
    el("p", "Later calls of this tool will run with no ask, within these bounds."),
    bounds.map((bound) => bound.node),
    labelled("In", covers),
    labelled("For", duration),
    times.node,
  );

  function read() {
    const standing = {
      covers: covers.value,
      duration: duration.value,
      count: times.read(),
      at_most: {},
      one_of: {},
      free: [],
    };
    for (const bound of bounds) bound.addTo(standing);
    return { standing };
  }

  showLimits();
  return { node, read };
}

function boundFor(name, value) {
  const isText = typeof value === "string" && !holdsSecret(value);
  // A Decimal travels as text.
  const isAmount = isNumber(value) || (isText && /^(0|[1-9]\d*)(\.\d+)?$/.test(value));
  const kind = choice({
    same: "The same value",
    ...(isAmount && { at_most: "From 0 up to a limit" }),
    ...(isText && !value.includes("\n") && { one_of: "One of a list" }),
    free: "Any value",
  });
  const limit = number(["Highest ", name], isAmount ? value : 0);
  const lines = el("textarea", { rows: 3 }, isText && value);
  const list = labelled(["Each allowed ", name, ", one to a line"], lines);
  return {
    node: el("div.fields", labelled(nameOf(name), kind), limit.node, list),
    show: () => ([limit.node.hidden, list.hidden] = [kind.value !== "at_most", kind.value !== "one_of"]),
    addTo(terms) {
      if (kind.value === "free") terms.free.push(name);
      if (kind.value === "at_most") terms.at_most[name] = String(limit.read());
      if (kind.value !== "one_of") return;
      terms.one_of[name] = lines.value
        .split("\n")
        .map((line) => line.trim())
        .filter(Boolean);
      if (!terms.one_of[name].length) throw new Mistake(lines, "List at least one value.");
    },
  };
}

/** What each argument may be, by its name. */
export const boundsOf = ({ terms, fixed }) =>
  Object.fromEntries([
    ...Object.entries(fixed).map(([name, value]) => [name, `Only ${stringify(value)}`]),
    ...Object.entries(terms.at_most).map(([name, most]) => [name, `From ${terms.at_least[name] ?? 0} to ${most}`]),
    ...Object.entries(terms.one_of).map(([name, values]) => [
      name,
      `One of ${values.map((each) => stringify(each)).join(", ")}`,
    ]),
    ...terms.free.map((name) => [name, "Any value"]),
  ]);

export function reachOf({ terms, used, run, user, tenant }) {
  const whose = {
    run: `the run ${run}`,
    user: `the runs of ${user}`,
    tenant: tenant ? "all runs" : "all runs with no tenant",
  };
  return `${used} of ${count(terms.count, "call")} used, in ${whose[terms.covers]}${tenant ? `, for the tenant ${tenant}` : ""}`;
}
