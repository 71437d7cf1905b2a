// Undoing the writes that match some filters: the plan, and then the progress.

import { get, post, query } from "./api.js";
import { refresher } from "./connection.js";
import { badge, bar, button, el, enable, fill, fold, redraw } from "./dom.js";
import { saved } from "./saved.js";
import { confirmation } from "./stopping.js";
import { prose, spoken } from "./text.js";
import { count, inFull } from "./time.js";
import { briefly, runLink, valueOf } from "./values.js";

const POLL_MS = 1000;
const FIRST = 20;
const OBSTACLES = {
  no_hook: "Stays: it has no undo",
  unconfirmed: "Stays: it is unconfirmed",
  overwritten: "Stays: a later write changed it",
};

/** The first items at once, and the rest on request, because a plan can have thousands. */
function listOf(items, draw) {
  const list = (some) =>
    el(
      "ol.items",
      some.map((item) => el("li", draw(item))),
    );
  return [
    list(items.slice(0, FIRST)),
    items.length > FIRST && fold(`The other ${items.length - FIRST}`, () => list(items.slice(FIRST))),
  ];
}

/** `obstacle` is a reason not to make a plan. */
export async function confirmUndo(filters, obstacle, onStart) {
  let plan;
  const body = el("div.fields", el("p.soft", "Loading the plan…"));
  // With the plan's id, the server refuses if the writes are no longer the ones that were shown.
  const send = () => post("/api/undos", { ...plan.filters, plan: plan.id });
  const { confirm, fail } = confirmation("Undo these writes?", body, "Undo", send, onStart);
  enable(confirm, false);
  try {
    if (obstacle) throw new Error(obstacle);
    plan = await get(`/api/undos/plan${query(filters)}`);
    fill(body, planOf(plan));
    enable(
      confirm,
      plan.effects.some((effect) => !effect.obstacle),
    );
  } catch (error) {
    fill(body);
    fail(error);
  }
}

function planOf({ filters, effects, warnings }) {
  const staying = effects.filter((effect) => effect.obstacle).length;
  const set = Object.entries(filters).filter(([, value]) => value);
  const step = (effect) => [
    el(
      "div.titled",
      el("strong", prose(spoken(effect.tool))),
      effect.obstacle ? badge(OBSTACLES[effect.obstacle], "bad") : badge("Will be undone", "accent"),
    ),
    briefly(effect.arguments),
    el("p.soft", `${inFull(effect.time)} · `, runLink(effect.run)),
  ];
  const summary = `${count(effects.length - staying, "write")} will be undone${staying ? `, and ${staying} will stay` : ""}.`;
  return [
    el("p.summary", effects.length ? summary : "No write that matches is still in effect."),
    valueOf(
      Object.fromEntries(set.map(([name, value]) => [name, ["since", "until"].includes(name) ? inFull(value) : value])),
    ),
    warnings.map((warning) => el("p.note", prose(warning))),
    listOf(effects, step),
  ];
}

/** The progress of the undo that this tab started last. The tab keeps its id, so a reload brings it back. */
export function undoProgress(me) {
  const last = saved(me, "undo");
  const [status, rest] = [el("div.measure", { role: "status" }), el("div.fields")];
  const stop = button("Stop…", "", () => {
    const body = el("p", "The writes that are not undone yet stay in effect.");
    confirmation("Stop this undo?", body, "Stop the undo", () => post(`/api/undos/${last.get()}/stop`), show);
  });
  const close = button("Close", "", () => (last.set(null), (node.hidden = true)));
  const node = el(
    "section.panel.undo",
    { hidden: true },
    el("h2", "Undo"),
    status,
    rest,
    el("div.buttons", stop, close),
  );
  let timer;
  const refresh = refresher(async () => {
    const id = last.get();
    if (!id) return;
    const job = await get(`/api/undos/${id}`).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
    if (id === last.get()) job ? show(job) : last.set(null);
  });

  function show(job) {
    const ended = job.status === "ended";
    const words = { running: "Under way", waiting: "The rest is waiting", ended: "Ended" }[job.status];
    last.set(job.id);
    [node.hidden, stop.hidden, close.hidden] = [false, ended, !ended];
    redraw(status, [job.status, job.undone, job.total], () => [
      el("strong", words),
      el("span", `${job.undone} of ${count(job.total, "write")} undone`),
      bar(job.undone / job.total),
    ]);
    redraw(rest, [job.left, job.warnings], () => [
      job.warnings.map((warning) => el("p.note", prose(warning))),
      job.left.length > 0 && el("h3", "Still in effect"),
      listOf(job.left, ({ run, call, reason }) => [el("p", `${call} of `, runLink(run)), el("p.soft", prose(reason))]),
    ]);
    clearTimeout(timer);
    if (!ended) timer = setTimeout(refresh, job.status === "running" ? POLL_MS : 5 * POLL_MS);
  }

  refresh();
  return { node, show };
}
