// A bar chart of what the model calls of the filtered runs cost.

import { get, query } from "./api.js";
import { bar, choice, el, fill, labelled } from "./dom.js";
import { paced } from "./pace.js";
import { dollars } from "./status.js";
import { prose } from "./text.js";
import { count } from "./time.js";

const BARS = 31;

/** `filters()` gives the query. If it leaves out a filter that the page has set, `caveat()` says so. */
export function costChart(filters, caveat) {
  const by = choice({ day: "Day (UTC)", agent: "Agent", model: "Model", user: "User", tenant: "Tenant" });
  const chart = el("div.fields");
  const refresh = paced(async () => {
    if (!node.open) return;
    const group = by.value;
    try {
      fill(
        chart,
        caveat() && el("p.note", caveat()),
        barsOf(await get(`/api/costs${query({ ...filters(), by: group })}`), group),
      );
    } catch (error) {
      fill(chart, el("p.problem", prose(error.message)));
    }
  });
  const body = el("div.fields", { oninput: refresh }, labelled("Costs by", by), chart);
  const node = el("details.costs", { ontoggle: refresh }, el("summary", "Costs"), el("div.panel", body));
  return { node, refresh };
}

function barsOf(rows, group) {
  if (!rows.length) return el("p.soft", "No model call matches.");
  const total = (field) => rows.reduce((sum, row) => sum + Number(row[field]), 0);
  const field = total("usd") > 0 ? "usd" : "tokens";
  const order =
    group === "day" ? (one, other) => other.day.localeCompare(one.day) : (one, other) => other[field] - one[field];
  const shown = rows.toSorted(order).slice(0, BARS);
  const most = Math.max(...shown.map((row) => Number(row[field])));
  const line = (row) =>
    el(
      "div.measure",
      el("span", prose(row[group] ?? `No ${group}`), el("span.soft", ` · ${count(row.runs, "run")}`)),
      el("span", field === "usd" && row.usd !== null ? dollars(row.usd) : count(row.tokens, "token")),
      bar(row[field] / most),
    );
  const unpriced = total("unpriced_tokens");
  return [
    el("strong", "In all: ", field === "usd" && `${dollars(total("usd"))} for `, count(total("tokens"), "token")),
    shown.map(line),
    rows.length > BARS && el("p.soft", `The total includes ${rows.length - BARS} more that are not drawn.`),
    unpriced > 0 && el("p.soft", `The price of ${count(unpriced, "token")} is not known.`),
  ];
}
