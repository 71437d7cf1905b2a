// The inbox's filters. They are kept in the address, so a view can be bookmarked.

import { query } from "./api.js";
import { choice, el, labelled } from "./dom.js";
import { stringify } from "./json.js";
import { barred } from "./rights.js";
import { spoken } from "./text.js";
import { KINDS, wordsFor } from "./words.js";

/** Add the agents that are missing from a list of options. */
export function offerAgents(select, agents) {
  const known = new Set([...select.options].map((option) => option.value));
  for (const value of new Set(agents)) if (value && !known.has(value)) select.append(el("option", { value }, value));
}

/** A row of labelled controls, by their names in the address. */
export function filterBar(fields, onChange) {
  const wanted = new URLSearchParams(location.search);
  offerAgents(fields.agent[1], [wanted.get("agent")]);
  for (const [name, [, control]] of Object.entries(fields)) {
    control.value = wanted.get(name) ?? "";
    if (control.selectedIndex === -1) control.value = "";
  }
  const oninput = () => {
    const values = Object.entries(fields).map(([name, [, control]]) => [name, control.value]);
    history.replaceState(null, "", location.pathname + query(Object.fromEntries(values)));
    onChange();
  };
  return el(
    "div.filters",
    { role: "search", oninput },
    Object.values(fields).map((field) => labelled(...field)),
  );
}

export function askFilters(me, onChange) {
  const search = el("input", { type: "search", id: "search", placeholder: "An order, a name, an amount…" });
  const agent = choice({ "": "All" });
  const kind = choice({ "": "All", ...KINDS });
  const risk = choice({ "": "Any", high: "High", medium: "Medium", low: "Low" });
  const whose = choice({ "": "All", me: "Me" });
  const fields = {
    q: ["Search", search],
    agent: ["Agent", agent],
    kind: ["Kind", kind],
    risk: ["Risk", risk],
    for: ["For", whose],
  };

  function matches(ask) {
    if (
      [
        [agent, ask.agent],
        [kind, ask.kind],
        [risk, ask.risk],
      ].some(([by, value]) => by.value && by.value !== value)
    ) {
      return false;
    }
    if (whose.value && barred(me, ask, wordsFor(ask).ways[0].verb)) return false;
    const terms = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    if (!terms.length) return true;
    const call = [spoken(ask.tool ?? ""), stringify(ask.arguments)];
    const text = [ask.run, ask.agent, ask.goal, ask.prompt, ask.reason, ...call];
    return terms.every((term) => text.some((part) => part.toLowerCase().includes(term)));
  }

  return { node: filterBar(fields, onChange), agent, matches };
}
