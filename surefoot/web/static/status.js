// A run's status, in words.

import { badge } from "./dom.js";

export const STATUSES = {
  needs_human: "Needs a person",
  running: "Running",
  ok: "Finished",
  stopped: "Stopped",
  failed: "Failed",
};
const TONES = { needs_human: "warn", running: "info", ok: "good", stopped: "plain", failed: "bad" };

export const statusOf = (run) => badge(STATUSES[run.status], TONES[run.status]);
