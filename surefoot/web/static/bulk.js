// Answers many asks at once. It shows exactly what will be sent, and then the outcome of each.

import { respond } from "./api.js";
import { callsOf, isDoubtful, previewOf, riskOf, undoOf } from "./call_details.js";
import { openDialog } from "./dialog.js";
import { button, el, fill } from "./dom.js";
import { FORMS } from "./forms.js";
import { changesCalls, outcomeOfReceipt } from "./outcome.js";
import { pool } from "./pace.js";
import { barred } from "./rights.js";
import { prose, spoken } from "./text.js";
import { count } from "./time.js";
import { valueOf } from "./values.js";
import { approvesACall, noteOf, ownerOf, wordsFor } from "./words.js";

const AT_ONCE = 4;

export function confirmBulk(verb, entries, me, deck) {
  const items = entries.map((entry) => itemOf(entry, verb, me));
  const [going, left] = [items.filter((item) => !item.bar), items.filter((item) => item.bar)];
  const form = verb === "reject" ? FORMS.reason() : null;
  const label = `${spoken(verb)} ${count(going.length, "ask")}`;
  const progress = el("p.progress", { role: "status", tabindex: -1 });
  const list = el(
    "ol.items",
    going.map((item) => item.node),
  );
  const omitted = left.length > 0 && [
    el("h3", `Left out: ${left.length}`),
    el(
      "ul.items",
      left.map((item) => item.node),
    ),
  ];
  const close = button("Cancel", "", () => dialog.close());
  const confirm = going.length > 0 && button(label, form ? "danger" : "primary", send);
  const body = [summary(going, left), form?.node, list, omitted];
  const dialog = openDialog(going.length ? `${label}?` : `Nothing to ${verb}`, body, [progress, close, confirm]);

  async function send() {
    const fields = form?.read();
    const inTurn = pool(AT_ONCE);
    const tally = { done: 0, queued: 0, failed: 0, "not sent": 0 };
    let stopped = false;
    const stop = button("Stop", "", () => (stopped = true));
    form?.node.remove();
    confirm.remove();
    close.replaceWith(stop);
    progress.focus();
    const tell = () =>
      Object.entries(tally)
        .filter(([, number]) => number)
        .map(([name, number]) => `${number} ${name}`);
    const one = async (item) => {
      const result = stopped || !dialog.open ? "not sent" : await sendOne(item, fields, deck);
      if (result === "not sent") fill(item.result, "Not sent");
      if (result === "failed") list.prepend(item.node);
      tally[result]++;
      progress.textContent = `Sending: ${tell().join(", ")}`;
    };
    await Promise.all(going.map((item) => inTurn(() => one(item))));
    progress.textContent = `Finished: ${tell().join(", ")}`;
    stop.replaceWith(fill(close, "Close"));
    close.focus();
  }
  return dialog;
}

async function sendOne({ entry, ask, way, result }, fields, deck) {
  try {
    const receipt = await respond(ask, way.verb, fields);
    const outcome = outcomeOfReceipt(entry.ask, way, receipt);
    deck.answered(entry, outcome);
    fill(result, el(`strong.${outcome.tone}`, outcome.text));
    return receipt.status === "queued" ? "queued" : "done";
  } catch (error) {
    fill(result, el("span.bad", prose(error.message), error.status === 0 && " This answer may have arrived."));
    return "failed";
  }
}

function itemOf(entry, verb, me) {
  const ask = entry.status?.ask ?? entry.ask;
  const words = wordsFor(ask);
  const way = words.ways.find((each) => each.verb === verb);
  const editing = verb === "approve" && entry.card?.controls.editing && "You are editing this one. Finish on its card.";
  const edited = ask.ignored.some(changesCalls);
  const disputed = verb === "approve" && edited && "Someone tried to edit this one. Answer it on its card.";
  const unread = verb === "approve" && hasWarning(ask) && "This one has a warning. Read it, and answer on its card.";
  const written = verb === "approve" && ask.messages.length > 0 && "The user has written since. Answer on its card.";
  const alone = editing || disputed || written || unread;
  const bar = way ? barred(me, ask, way) || alone : "This one needs an answer of its own.";
  const result = el(
    "p.result",
    bar ? el("span.warn", bar) : !approvesACall(ask) && `Your answer: ${way.confirm ?? way.label}`,
  );
  const note = noteOf(ask);
  const node = el(
    "li",
    el("div.titled", el("strong", prose(words.title)), approvesACall(ask) && [riskOf(ask), undoOf(ask)]),
    el("p.soft", `${ownerOf(ask)} · ${ask.run}`),
    !bar && [
      note && el("p", prose(note)),
      words.heading && Object.keys(ask.arguments).length > 0 && valueOf(ask.arguments),
      ask.calls.length ? callsOf(ask) : previewOf(ask),
    ],
    result,
  );
  return { entry, ask, way, bar, node, result, title: words.title };
}

/** The engine adds a note to a call only if a person must read it, as for a repeat or for untrusted text. */
const hasWarning = (ask) =>
  approvesACall(ask) &&
  (ask.over_cap || Boolean(noteOf(ask)) || [ask, ...ask.calls].some((call) => call.note || isDoubtful(call)));

function summary(going, left) {
  const titles = new Map();
  for (const { title } of going) titles.set(title, (titles.get(title) ?? 0) + 1);
  const calls = going
    .filter((item) => item.way.verb === "approve")
    .map((item) => item.entry.ask)
    .filter(approvesACall);
  const warnings = [
    [calls.filter((ask) => ask.risk === "high").length, "of high risk"],
    [calls.filter((ask) => !ask.undoable).length, "that cannot be undone"],
    [left.length, "left out, and listed at the end"],
  ].filter(([number]) => number);
  return el(
    "ul.summary",
    [...titles].map(([title, number]) => el("li", `${number} × `, prose(title))),
    warnings.length > 0 && el("li.warn", warnings.map((warning) => warning.join(" ")).join(" · ")),
  );
}
