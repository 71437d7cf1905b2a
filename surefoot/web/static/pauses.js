// The pauses in force: the banner of every page, and the dialogs that start and end a pause.

import { get, post } from "./api.js";
import { el, labelled, redraw } from "./dom.js";
import { polled } from "./pace.js";
import { isBound } from "./rights.js";
import { confirmation } from "./stopping.js";
import { prose } from "./text.js";

const POLL_MS = 5000;
const ARMING_MS = 500;
const TARGETS = { agent: "Agent", tool: "Tool", tenant: "Tenant" };

export function writesOf(pause) {
  const named = Object.keys(TARGETS).filter((kind) => pause[kind]);
  return named.length ? `Writes of ${named.map((kind) => `the ${kind} “${pause[kind]}”`).join(" and ")}` : "All writes";
}

/** After a failure the banner stays as it is. The page's own requests report the failure. */
export function watchPauses(me) {
  if (!isBound(me)) polled(() => get("/api/pauses").then(showBanner, () => {}), POLL_MS);
}

export function showBanner(pauses) {
  const [banner, page] = ["paused", "page"].map((id) => document.getElementById(id));
  const [first] = pauses;
  const more = pauses.length > 1 ? `, and ${pauses.length - 1} more` : first?.reason && `: ${first.reason}`;
  const text = first ? `${writesOf(first)} are paused${more}` : "";
  const height = banner.offsetHeight;
  redraw(banner, text, () => text && el("a", { href: "/controls" }, prose(text)));
  if (banner.offsetHeight === height) return;
  // The page has moved, so it must not take a click in that moment.
  page.classList.add("arming");
  setTimeout(() => page.classList.remove("arming"), ARMING_MS);
}

export function confirmPause(onDone) {
  const fields = Object.keys(TARGETS).map((name) => [name, el("input", { placeholder: "All", autocapitalize: "off" })]);
  const reason = el("textarea", { rows: 2, maxlength: 500 });
  const body = [
    el("p", "Writes that match every field wait until the pause ends. Reads, asks and undos go on."),
    fields.map(([name, control]) => labelled(TARGETS[name], control)),
    labelled("Reason (optional)", reason),
  ];
  const values = () => [...fields, ["reason", reason]].map(([name, control]) => [name, control.value.trim() || null]);
  confirmation("Pause writes?", body, "Pause", () => post("/api/pause", Object.fromEntries(values())), onDone);
}

export function confirmUnpause(pause, onDone) {
  const { agent, tool, tenant } = pause;
  const body = el("p", prose(writesOf(pause)), " will be checked again and then run, unless another pause holds them.");
  confirmation("End this pause?", body, "End the pause", () => post("/api/unpause", { agent, tool, tenant }), onDone);
}
