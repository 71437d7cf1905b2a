// What each kind of ask says, and the ways to answer it.

import { stringify } from "./json.js";
import { spoken } from "./text.js";
import { count } from "./time.js";

export const KINDS = { approval: "Approval", question: "Question", resolution: "Needs checking", blocked: "Blocked" };

// An answer that has a `form` opens it first, and is sent by the form's `confirm` button.
const approve = (label, done) => ({ key: "a", verb: "approve", label, done, style: "primary" });
const reject = (label, done) => ({
  key: "r",
  verb: "reject",
  label: `${label}…`,
  confirm: label,
  done,
  form: "reason",
});
const resolve = (happened, label, form) => ({
  verb: "resolve",
  fields: { happened },
  label: `${label}…`,
  confirm: `Confirm: ${label[0].toLowerCase()}${label.slice(1)}`,
  done: `“${label}”, recorded`,
  form,
});
const EDIT = {
  key: "e",
  verb: "approve",
  label: "Edit…",
  confirm: "Approve with changes",
  done: "Approved with changes",
  form: "edit",
};
const STANDING = {
  verb: "approve",
  label: "Approve, and do not ask again…",
  confirm: "Approve this and later calls",
  done: "Approved",
  form: "standing",
};
const retry = (stop, stopped) => [approve("Try again", "Retry asked for"), reject(stop, stopped)];
const CHECK = "Look in the system that it was sent to before you answer. A wrong answer can repeat it, or lose it.";

const WORDS = {
  "approval call": (tool, ask) => ({
    title: tool,
    heading: "What will happen",
    ways: [
      approve("Approve", "Approved"),
      EDIT,
      reject("Reject", "Rejected"),
      ...(ask.allows_standing ? [STANDING] : []),
    ],
  }),
  "approval calls": (_, { calls }) => ({
    title: `${spoken(calls[0].tool)}${calls.length > 1 ? `, and ${count(calls.length - 1, "more call")}` : ""}`,
    ways: [
      approve("Approve all", "Approved"),
      { ...EDIT, label: "Change…", form: "calls" },
      reject("Reject", "Rejected"),
    ],
  }),
  "approval unverified": (tool) => ({
    title: `Accept “${tool}” as it turned out?`,
    heading: "What was done",
    advice: "This has already been done, but the check made afterwards failed.",
    ways: [approve("Accept as it is", "Accepted"), reject("Stop the run", "Run stopped")],
  }),
  "approval rollback": () => ({
    title: "Undo what this run did?",
    ways: [approve("Roll back", "Rollback approved"), reject("Keep the changes", "Changes kept")],
  }),
  "question call": () => ({
    title: "The agent has a question",
    ways: [
      {
        key: "a",
        verb: "answer",
        label: "Answer…",
        confirm: "Send answer",
        done: "Answered",
        form: "text",
        style: "primary",
      },
      reject("Decline", "Declined"),
    ],
  }),
  "resolution do": (tool) => ({
    title: `Did “${tool}” happen?`,
    heading: "What was attempted",
    advice: CHECK,
    ways: [resolve(true, "It happened", "result"), resolve(false, "It did not happen", "reason")],
  }),
  "resolution undo": (tool) => ({
    title: `Was “${tool}” undone?`,
    heading: "What was to be undone",
    advice: CHECK,
    ways: [resolve(true, "It was undone", "reason"), resolve(false, "It was not undone", "reason")],
  }),
  "resolution result": (tool) => ({
    title: `What was the result of “${tool}”?`,
    heading: "What was done",
    ways: [{ ...resolve(true, "Give the result", "result"), confirm: "Go on", done: "Recorded" }],
  }),
  "blocked call": (tool) => ({
    title: `“${tool}” was denied access`,
    heading: "What it tried",
    advice: "Once the access has been put right, try again.",
    ways: retry("Stop the run", "Run stopped"),
  }),
  "blocked model": () => ({
    title: "The agent cannot use its model",
    advice: "Once whoever runs the agent has put this right, try again.",
    ways: retry("Stop the run", "Run stopped"),
  }),
  "blocked undo": (tool) => ({
    title: `“${tool}” could not be undone`,
    heading: "What still stands",
    advice: "If you stop the rollback, this and all earlier changes stay.",
    ways: retry("Stop the rollback", "Rollback stopped"),
  }),
};

export const approvesACall = (ask) => ask.kind === "approval" && ["call", "calls"].includes(ask.subject);

/** The name of the agent or guard that a run or an ask belongs to. */
export const ownerOf = (thing) => `${thing.agent} ${thing.guard ? "guard" : "agent"}`;

export const keyOf = (ask) => `${ask.run} ${ask.id}`;

export function wordsFor(ask) {
  const words = WORDS[`${ask.kind} ${ask.subject}`](spoken(ask.tool ?? ""), ask);
  if (!Object.keys(ask.arguments).length) words.ways = words.ways.filter((way) => way !== EDIT);
  return words;
}

/** The engine's prompt, without what the card says better: the abridged call, and the names of the signals. */
export function noteOf(ask) {
  if (ask.kind === "question") return String(ask.arguments.question ?? ask.prompt);
  if (ask.calls.length) return "";
  const call = signature(ask);
  if (approvesACall(ask)) return ask.prompt.replace(`Approve ${call}?`, "").trim();
  return ask.prompt
    .replace(`${ask.tool} was denied: `, "")
    .replace(`Did ${call} happen? `, "")
    .replace(`Did the undo of ${call} happen? `, "")
    .replace(call, () => `“${spoken(ask.tool)}”`)
    .replace(/ Approve to [a-z ]+, or reject to [a-z ]+\.$| Resolve it as [a-z ,]+\.$/, "");
}

// This matches `format_call` in core/base.py. If the two ever differ, the prompt is shown in full.
function signature(ask) {
  const listed = Object.entries(ask.arguments).map(([name, value]) => `${name}=${clip(stringify(value), 80)}`);
  return clip(`${ask.tool}(${listed.join(", ")})`, 600);
}

function clip(text, size) {
  const bytes = new TextEncoder().encode(text);
  return bytes.length <= size ? text : `${new TextDecoder().decode(bytes.slice(0, size - 3), { stream: true })}…`;
}
