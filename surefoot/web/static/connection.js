// Whether what the page shows is current. Nothing here takes room in the page, so nothing moves when it changes.

import { el, redraw } from "./dom.js";
import { paced } from "./pace.js";

const RETRY_MS = 3000;
const failures = new Map();

/** Say how one source of the page's data last fared: an error, or nothing if all is well. */
export function report(source, error) {
  if (error) failures.set(source, error);
  else failures.delete(source);
  const worst = [...failures.values()].find((each) => each.status === 401) ?? [...failures.values()][0];
  const live = document.getElementById("live");
  live.textContent = worst ? "Offline" : "Live";
  live.className = `live ${worst ? "bad" : "good"}`;
  redraw(document.getElementById("trouble"), worst?.status ?? null, () => worst && el("p", explain(worst)));
}

function explain(error) {
  if (error.status === 401) {
    const link = el("a", { href: "/", target: "_blank" }, "Sign in again");
    return ["You are signed out. ", link, " (in a new tab), and this page will carry on."];
  }
  const cause = error.status ? error.message : "The connection is lost.";
  return `${cause} What you see may be out of date. Trying again…`;
}

/** A function that asks for `load` to run, and to be tried again until it works. */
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
