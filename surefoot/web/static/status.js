// A run's status, in words.

import { badge } from "./dom.js";
import { spoken } from "./text.js";
import { count } from "./time.js";

export const STATUSES = {
  needs_human: "Needs a person",
  running: "Running",
  ok: "Finished",
  stopped: "Stopped",
  failed: "Failed",
};
const TONES = { needs_human: "warn", running: "info", ok: "good", stopped: "plain", failed: "bad" };

const waitsForWorker = (run) => run.waits_for_worker || run.queued_signals?.length > 0;

const delayOf = (run) => (waitsForWorker(run) ? "Waits for a worker" : run.held && run.status === "running" && "Held");

export const statusWords = (run) => delayOf(run) || STATUSES[run.status];

export const statusOf = (run) => badge(statusWords(run), delayOf(run) ? "warn" : TONES[run.status]);

/** Why a run stopped. `standing` is the number of its writes that are still in effect. */
export function reasonOf(run, standing = run.in_effect) {
  if (run.stop_reason !== "rolled_back") return run.stop_reason && spoken(run.stop_reason);
  return !run.closed_at ? "Rolling back" : standing ? "Not fully rolled back" : "Rolled back";
}

/** Why a run stopped, and what it left in effect. Nothing for a run that finished or goes on. */
export function endingOf(run, standing = run.in_effect) {
  const left =
    run.closed_at && standing > 0 && `${count(standing, "write")} still ${standing === 1 ? "stands" : "stand"}`;
  return run.stop_reason && [reasonOf(run, standing), left].filter(Boolean).join(" · ");
}

export function dollars(usd) {
  return Number(usd).toLocaleString("en", {
    style: "currency",
    currency: "USD",
    maximumFractionDigits: usd < 1 ? 4 : 2,
  });
}
