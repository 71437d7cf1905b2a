// Shows whether the page is up to date. The notice takes no layout space, so nothing moves when it changes.

import { el, redraw } from "./dom.js";
import { paced } from "./pace.js";

const RETRY_MS = 3000;
const LABELS = { 0: "Offline", 401: "Signed out", 403: "No access" };
const failures = new Map();
let reached = false;

/** Report the last result of one data source: an error, or nothing if it worked. */
export function report(source, error) {
  if (error) failures.set(source, error);
  else failures.delete(source);
  const worst = [...failures.values()].find((each) => each.status === 401) ?? [...failures.values()][0];
  const live = document.getElementById("live");
  live.textContent = worst ? (LABELS[worst.status] ?? "Not updating") : reached ? "Live" : "Connecting";
  live.className = `live ${worst ? "bad" : reached ? "good" : ""}`;
  redraw(document.getElementById("trouble"), worst?.status ?? null, () => worst && el("p", explain(worst)));
}

/** The page is live only once a stream has sent an event. The server itself answers even when Temporal is down. */
export function reportEvent(source) {
  reached = true;
  report(source);
}

function explain(error) {
  if (error.status === 401) {
    const link = el("a", { href: "/", target: "_blank" }, "Sign in again");
    return ["You are signed out. ", link, " (in a new tab), and this page will carry on."];
  }
  if (error.status === 403) return error.message;
  const cause = error.status ? error.message : "The connection is lost.";
  return `${cause} What you see may be out of date. Trying again…`;
}

/** Return a function that schedules `load`, and retries it until it succeeds. */
export function refresher(load) {
  let retry;
  const refresh = paced(async () => {
    clearTimeout(retry);
    try {
      await load();
      report(load);
    } catch (error) {
      if (error.status === undefined) throw error;
      report(load, error);
      retry = setTimeout(refresh, RETRY_MS);
    }
  });
  return refresh;
}
