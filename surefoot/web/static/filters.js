// The filters of the inbox and of the list of runs. They are kept in the address, so a view can be bookmarked.

import { query } from "./api.js";
import { choice, el, labelled } from "./dom.js";
import { stringify } from "./json.js";
import { barred } from "./rights.js";
import { STATUSES } from "./status.js";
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

export function runFilters(onChange) {
  const text = (label) => [label, el("input", { autocapitalize: "off", autocomplete: "off", maxlength: 500 })];
  const time = (label) => [label, el("input", { type: "datetime-local" })];
  const search = el("input", { type: "search", id: "search", maxlength: 500, placeholder: "An order, a name…" });
  const agent = choice({ "": "All" });
  const rare = {
    user: text("User"),
    tenant: text("Tenant"),
    tool: text("Tool"),
    version: text("Version"),
    since: time("Since"),
    until: time("Until"),
    stop_reason: text("Stop reason"),
  };
  const fields = {
    search: ["Search", search],
    agent: ["Agent", agent],
    status: ["Status", choice({ "": "All", ...STATUSES })],
    ...rare,
  };
  const node = filterBar(fields, onChange);
  const controls = Object.values(rare).map(([, control]) => control);
  const more = el(
    "div.filters",
    controls.map((control) => control.parentElement),
  );
  node.classList.add("of-runs");
  node.append(el("details", { open: controls.some((control) => control.value) }, el("summary", "More filters"), more));
  // The browser's time zone may differ from the server's.
  const read = ({ type, value }) => (type === "datetime-local" && value ? new Date(value).toISOString() : value.trim());
  const values = () => Object.fromEntries(Object.entries(fields).map(([name, [, control]]) => [name, read(control)]));
  return { node, agent, values };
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
    if (whose.value && barred(me, ask, wordsFor(ask).ways[0])) return false;
    const terms = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    if (!terms.length) return true;
    const call = [ask, ...ask.calls].flatMap((each) => [spoken(each.tool ?? ""), stringify(each.arguments)]);
    const text = [ask.run, ask.agent, ask.goal, ask.prompt, ask.reason, ...call];
    return terms.every((term) => text.some((part) => part.toLowerCase().includes(term)));
  }

  return { node: filterBar(fields, onChange), agent, matches };
}
