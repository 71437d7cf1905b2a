// The list of runs. Rows keep their place; newer runs come in when the person asks for them.

import { getPage, query, runPage } from "./api.js";
import { refresher } from "./connection.js";
import { costChart } from "./costs.js";
import { button, el, enable, fill, redraw } from "./dom.js";
import { offerAgents, runFilters } from "./filters.js";
import { lacking } from "./rights.js";
import { endingOf, statusOf, statusWords } from "./status.js";
import { follow } from "./stream.js";
import { prose } from "./text.js";
import { ago, count } from "./time.js";
import { confirmUndo, undoProgress } from "./undo.js";

const ROWS = 50;
const POLL_MS = 10_000;
const LIST_ONLY = ["search", "status", "stop_reason"];

export function showRuns(page, me) {
  const rows = new Map();
  let pages = 1;
  let latest = [];
  let adding = true;
  const filters = runFilters(restart);
  const shared = () =>
    Object.fromEntries(Object.entries(filters.values()).filter(([name]) => !LIST_ONLY.includes(name)));
  const narrowed = () => LIST_ONLY.some((name) => filters.values()[name]);
  const costs = costChart(
    shared,
    () => narrowed() && "The search, the status and the stop reason do not apply to costs.",
  );
  const progress = undoProgress(me);
  const undo =
    !lacking(me, "approve", "undo") &&
    button("Undo writes…", "", () => confirmUndo(shared(), whyNoUndo(), progress.show));
  const list = el("ul.runs");
  const empty = el("div.empty");
  const news = button("Up to date", "quiet", () => (clear(), add(latest), describe()));
  const more = button("Show more", "", () => ((pages += 1), (adding = true), refresh()), { hidden: true });
  const refresh = refresher(load);
  document.title = "Runs · Surefoot";
  fill(
    page,
    el("div.heading", el("h1", "Runs"), el("div.buttons", news, undo)),
    progress.node,
    filters.node,
    costs.node,
    list,
    empty,
    el("div.end", more),
  );
  refresh();
  follow("/api/events", { onEvent: refresh });
  // The event stream reports only asks, and a run can start and end without one.
  setInterval(() => document.hidden || refresh(), POLL_MS);

  /** An undo cannot follow some filters. Ignoring one would undo the writes of runs that the list does not show. */
  function whyNoUndo() {
    if (narrowed()) return "An undo cannot select by a search, a status or a stop reason. Clear those filters first.";
    return !Object.values(shared()).some(Boolean) && "Set a filter first, such as an agent, a tool or a time.";
  }

  function clear() {
    rows.clear();
    fill(list);
  }

  function restart() {
    [pages, adding, latest] = [1, true, []];
    clear();
    refresh();
    costs.refresh();
  }

  async function load() {
    const first = () => `/api/runs${query({ ...filters.values(), limit: ROWS })}`;
    const [path, depth, runs] = [first(), pages, []];
    let next = path;
    for (let number = 0; next && number < depth; number++) {
      const found = await getPage(next);
      runs.push(...found.items);
      next = found.next;
    }
    if (path !== first() || depth !== pages) return;
    latest = runs;
    if (adding || !rows.size) add(runs);
    adding = false;
    more.hidden = !next;
    offerAgents(filters.agent, runs.map((run) => run.agent).sort());
    describe();
  }

  function add(runs) {
    for (const run of runs.filter((each) => !rows.has(each.id))) {
      const about = el("span.soft", prose([run.agent, run.user, run.id].filter(Boolean).join(" · ")));
      rows.set(run.id, el("span.status"));
      const link = el(
        "a",
        { href: runPage(run.id) },
        el("span.goal", prose(run.goal)),
        about,
        rows.get(run.id),
        ago(run.started_at),
      );
      list.append(el("li", link));
    }
  }

  function describe() {
    for (const run of latest)
      if (rows.has(run.id))
        redraw(rows.get(run.id), [statusWords(run), endingOf(run)], () => [
          statusOf(run),
          endingOf(run) && el(run.in_effect ? "span.warn" : "span", endingOf(run)),
        ]);
    const ids = new Set(latest.map((run) => run.id));
    const unseen = latest.filter((run) => !rows.has(run.id)).length;
    const outdated = [...rows.keys()].some((id) => !ids.has(id));
    news.textContent = unseen ? `Show ${count(unseen, "new run")}` : outdated ? "Update the list" : "Up to date";
    enable(news, unseen > 0 || outdated);
    redraw(empty, !rows.size, () => !rows.size && [el("h2", "No runs"), el("p.soft", "Runs that match appear here.")]);
  }
}
