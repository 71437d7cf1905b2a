// Cancelling a run, and rolling it back. Each says what it will do before it does it.

import { get, post, runPath } from "./api.js";
import { openDialog } from "./dialog.js";
import { badge, button, el, enable, fill, labelled } from "./dom.js";
import { prose, spoken } from "./text.js";
import { valueOf } from "./values.js";

export function confirmation(title, body, label, send, onReceipt) {
  const problem = el("div", { role: "alert" });
  const fail = (error) => fill(problem, el("p.problem", prose(error.message)));
  const confirm = button(label, "danger", async () => {
    enable(confirm, false);
    confirm.textContent = "Sending…";
    try {
      onReceipt(await send());
      dialog.close();
    } catch (error) {
      fail(error);
      confirm.textContent = label;
      enable(confirm, true);
    }
  });
  const dialog = openDialog(title, [problem, body], [button("Back", "", () => dialog.close()), confirm]);
  return { confirm, fail };
}

export function confirmCancel(run, onReceipt) {
  const reason = el("textarea", { rows: 2, maxlength: 500 });
  const body = [
    el("p", "The run stops, and its open asks are withdrawn. A change that is under way is finished first."),
    run.guard
      ? el("p", "What it has already changed stays. A later call opens the run again, and is taken as usual.")
      : el("p", "What it has already changed stays, unless its agent is set to roll back when it does not finish."),
    labelled("Reason (optional)", reason),
  ];
  const send = () => post(`${runPath(run.id)}/cancel`, { reason: reason.value.trim() || undefined });
  confirmation("Cancel this run?", body, "Cancel the run", send, onReceipt);
}

export async function confirmRollback(run, onReceipt) {
  const body = el("div.fields", el("p.soft", "Loading the plan…"));
  const send = () => post(`${runPath(run.id)}/rollback`);
  const { confirm, fail } = confirmation("Roll back this run?", body, "Roll back", send, onReceipt);
  enable(confirm, false);
  try {
    const steps = await planOf(run);
    const terminated = run.stop_reason === "terminated";
    const useful = steps.some((step) => step.dataset.acts !== undefined);
    fill(
      body,
      steps.length > 0 &&
        !useful &&
        el("p.note", "None of these changes can be undone, so a rollback leaves them all."),
      !run.closed_at &&
        el("p.note", "The run is still open. It is stopped, and whatever it changes until then is undone too."),
      el("p", steps.length ? "The plan, newest change first:" : "There is nothing to undo."),
      el("ol.items", steps),
      terminated && el("p.note", "Any once key that the run took for a write that it never made is freed."),
    );
    enable(confirm, useful || !run.closed_at || terminated);
  } catch (error) {
    fill(body);
    fail(error);
  }
}

/** For a call that started sub-agents, show the effects of those sub-agents. */
async function planOf(run) {
  const steps = [];
  for (const effect of await get(`${runPath(run.id)}/rollback`)) {
    const children = run.calls.find((call) => call.id === effect.call)?.children ?? [];
    if (!children.length) steps.push(stepOf(effect));
    for (const child of children.toReversed()) {
      const missing = (error) =>
        error.status === 404 ? [el("li.warn", `${child} is no longer kept.`)] : Promise.reject(error);
      steps.push(...(await get(runPath(child)).then(planOf).catch(missing)));
    }
  }
  return steps;
}

function stepOf(effect) {
  const verdict = effect.undoable ? badge("Will be undone", "accent") : badge("Stays: cannot be undone", "bad");
  return el(
    "li",
    { "data-acts": effect.undoable || effect.state === "unknown" },
    el("div.titled", el("strong", prose(spoken(effect.tool))), verdict),
    valueOf(effect.arguments),
  );
}
