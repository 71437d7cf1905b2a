// A run's timeline: a line for each trace event that matters to a person. Temporal's Web UI has the rest.

import { button, el, fold } from "./dom.js";
import { prose, spoken } from "./text.js";
import { count, inFull } from "./time.js";
import { briefly, readingOf, runLink, valueOf } from "./values.js";

const LINES = 200;
const HIDDEN = ["final_answer", "give_up", "ask_user", "withdraw_call"];
const ANSWERS = ["answered", "partly_approved", "escalated"];
const ASKED = {
  approval: "asked for approval",
  question: "asked a question",
  resolution: "asked what happened",
  blocked: "blocked, and asked for help",
};
const VERDICTS = {
  approved: ["Approved", "good"],
  rejected: ["Rejected", "warn"],
  answered: ["Answered", "good"],
  happened: ["Confirmed as having happened", "good"],
  not_happened: ["Confirmed as not having happened", "warn"],
  expired: ["Nobody answered in time", "warn"],
  withdrawn: ["The ask was withdrawn", "plain"],
};
const ENDINGS = { ok: ["Finished", "good"], stopped: ["Stopped", "warn"], failed: ["Failed", "bad"] };

const by = (event) => (event.by ? ` by ${event.by}` : "");
const about = (event, words) =>
  `${event.tool && !HIDDEN.includes(event.tool) ? spoken(event.tool) : "The agent"}: ${words}`;
const said = (text) => text && el("div.soft", readingOf(text));

/** For each type of event: its text, its tone and any details. Nothing for an event that is not shown. */
const DESCRIBE = {
  requested: (event) => [`Started${by(event)}`],
  messaged: (event) => [`Message sent${by(event)}`, "info", said(event.text)],
  parent_messaged: ({ messages }) =>
    messages.length > 0 && ["Message sent to a run above this one", "info", messages.map((each) => said(each.text))],
  replied: (event) => ["The agent replied while it waited", "info", said(event.text)],
  not_replied: (event) => ["The message has no reply yet", "warn", said(event.reason)],
  withdrawn: (event) => [about(event, "withdrawn by the model"), "warn", said(event.reason)],
  decided: (event) => {
    const [first] = event.calls;
    const why = event.reason && el("blockquote", readingOf(event.reason));
    if (event.model === "caller")
      return [`The caller asked for: ${spoken(first.tool)}`, "plain", [briefly(first.arguments), why]];
    const tools = [...new Set(event.calls.map((call) => call.tool))].filter((tool) => !HIDDEN.includes(tool));
    return tools.length > 0 && [`The model proposed: ${tools.map(spoken).join(", ")}`, "plain", why];
  },
  asked: (event) => [about(event, ASKED[event.kind]), "warn", event.kind === "question" && said(event.prompt)],
  answered: (event, tools) => {
    const [words, tone] = VERDICTS[event.verdict];
    const changed = event.edited || Object.keys(event.edits).length > 0 || event.struck.length > 0;
    const details = [
      said(event.text),
      event.edited && valueOf(event.arguments),
      event.struck.map((id) => said(`Struck out: ${spoken(tools.get(id) ?? id)}`)),
      Object.entries(event.edits).map(([id, edit]) => [said(`Edited: ${spoken(tools.get(id) ?? id)}`), valueOf(edit)]),
      event.standing_approval && said("Later calls are approved too, by a standing approval."),
    ];
    if (event.partial) return [`Changed${by(event)}. Someone else must approve the change`, "warn", details];
    return [words + (changed ? " with changes" : "") + by(event), tone, details];
  },
  partly_approved: (event) => [`One approval${by(event)}. The ask needs more`, "warn", said(event.text)],
  escalated: (event) => [`Escalated to the role ${event.role}`, "warn"],
  standing_applied: (event) => [about(event, `covered by a standing approval${by(event)}`), "good"],
  standing_ended: (event) => [about(event, "its standing approval has ended"), "warn", said(event.reason)],
  repeated: (event) => [about(event, "repeats an earlier write"), "warn"],
  over_cap: (event) => [about(event, "over a cap"), "warn", said(event.reason)],
  held: (event) => [about(event, "held"), "warn", said(event.reason)],
  hold_ended: (event) => [about(event, "no longer held")],
  model_unavailable: (event) => ["The model is unavailable", "warn", said(event.reason)],
  attached: (event) => [about(event, `received ${event.files.map((file) => file.name).join(", ")}`)],
  files_left_out: (event) => [`The model was not given ${count(event.files.length, "file")}`, "warn", said(event.reason)],
  withheld: () => ["The provider’s content filter refused the newest text", "warn"],
  undo_asked: (event) => [`Undo of ${count(event.calls.length, "write")} asked for${by(event)}`, "info"],
  resume_asked: (event) => [`Resumed${by(event)}`, "info"],
  ignored: (event) => [`An answer${by(event)} changed nothing`, "warn", said(event.reason)],
  returned: (event) =>
    !HIDDEN.includes(event.tool) && [
      about(event, event.effect ? "done" : "read"),
      event.effect ? "good" : "plain",
      fold("Arguments and result", () => valueOf({ arguments: event.arguments, result: event.result })),
    ],
  failed: (event) => [about(event, "not done"), "warn", said(event.failure.message)],
  doubted: (event) => [about(event, "outcome unknown"), "bad", said(event.failure.message)],
  missed: (event) => [about(event, "the attempt changed nothing"), "warn", said(event.failure.message)],
  validated: (event) =>
    event.what === "verify"
      ? [
          about(event, event.passed ? "verified" : "failed its verification"),
          event.passed ? "good" : "bad",
          said(event.problem),
        ]
      : event.what === "evidence" && [about(event, "its evidence was read again"), "plain", said(event.problem)],
  corrected: (event) => ["The model’s answer was sent back", "warn", said(event.text)],
  fell_back: (event) => [about(event, `fell back to ${spoken(event.fallback)}`), "warn"],
  routed: (event) => [`Switched to ${event.model ?? "the main model"}`, "plain", said(event.reason)],
  spawned: (event) => ["Started a sub-agent", "info", runLink(event.child)],
  joined: (event) => [
    `A sub-agent ${event.child_status === "ok" ? "finished" : "did not finish"}`,
    "plain",
    runLink(event.child),
  ],
  slept: (event) => [`Sleeps until ${inFull(event.until)}`],
  rollback_asked: (event) => [`Rollback asked for${by(event)}`, "info"],
  undone: (event) => [about(event, "undone"), "good"],
  undo_failed: (event) => [about(event, "could not be undone"), "bad", said(event.failure.message)],
  rollback_ended: (event) =>
    event.standing.length
      ? [`Rollback ${event.halted ? "stopped" : "ended"}, and some changes still stand`, "bad"]
      : ["Rollback complete", "good"],
  concluded: ({ outcome }) => [
    ...(outcome.reason === "rolled_back" ? ["Stopped for the rollback", "info"] : ENDINGS[outcome.status]),
    said(outcome.detail),
  ],
};

export class Timeline {
  #list = el("ol.timeline");
  #isGuard;
  #steps = new Map();
  #tools = new Map();
  #held = [];
  #request = null;
  #room = LINES;
  #seen = 0;
  #day = new Date().toDateString();
  #more = button("Show later events", "", () => ((this.#room += LINES), this.#draw()), { hidden: true });
  node = el("div", this.#list, this.#more);

  /** A guard's calls overlap, so its lines are numbered by call and not by step. */
  constructor(isGuard) {
    this.#isGuard = isGuard;
  }

  add(event) {
    if (!(event.seq > this.#seen)) return;
    this.#seen = event.seq;
    if (DESCRIBE[event.event]) this.#held.push(event);
    this.#draw();
  }

  #draw() {
    while (this.#held.length && this.#list.childElementCount < this.#room) {
      const event = this.#held.shift();
      const told = DESCRIBE[event.event](event, this.#tools);
      for (const call of event.event === "decided" ? event.calls : []) {
        this.#steps.set(call.id, event.step);
        this.#tools.set(call.id, call.tool);
      }
      if (!told) continue;
      // A guard's request needs no line of its own if the next line is about that call, and so has its arguments.
      if (this.#request?.call === event.call && event.arguments) this.#request?.line.remove();
      const line = this.#list.appendChild(this.#line(event, ...told));
      this.#request = event.model === "caller" && !event.reason ? { call: event.calls[0].id, line } : null;
    }
    this.#more.hidden = !this.#held.length;
  }

  #line(event, words, tone = "plain", detail = null) {
    const { time } = event;
    const step = event.event === "decided" ? event.step : this.#steps.get(event.call);
    const number = step && el("span.step", `${this.#isGuard ? "Call" : "Step"} ${step}`);
    const values =
      event.tool && !HIDDEN.includes(event.tool) && !ANSWERS.includes(event.event) && briefly(event.arguments);
    const moment = new Date(time);
    const dateStyle = moment.toDateString() === this.#day ? undefined : "medium";
    this.#day = moment.toDateString();
    const when = el(
      "time",
      { datetime: time, title: inFull(time) },
      moment.toLocaleString([], { dateStyle, timeStyle: "medium" }),
    );
    return el("li", { "data-tone": tone }, el("div.line", el("span", number, prose(words)), when), values, detail);
  }
}
