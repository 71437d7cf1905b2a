// An ask does not carry its run's goal. That costs the server a replay, so it is fetched when the card nears the screen.

import { get, runPath } from "./api.js";
import { fill } from "./dom.js";
import { pool } from "./pace.js";
import { prose } from "./text.js";

const inTurn = pool(2);
const runs = new WeakMap();
const watcher = new IntersectionObserver(
  (sightings) => sightings.filter((each) => each.isIntersecting).forEach((each) => load(each.target)),
  { rootMargin: "400px" },
);

async function load(node) {
  watcher.unobserve(node);
  // If it fails the run's id stays, and the page already says that the connection is lost.
  const run = await inTurn(() => get(runPath(runs.get(node)))).catch(() => null);
  if (run) fill(node, prose(run.goal.slice(0, 300)));
}

export function withGoal(node, run) {
  runs.set(node, run);
  watcher.observe(node);
  return node;
}
