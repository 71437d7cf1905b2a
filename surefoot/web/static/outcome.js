// What a card says about its answers: those that wait, the one that counted, and what the call then did.

import { runPage } from "./api.js";
import { el } from "./dom.js";
import { prose, spoken } from "./text.js";
import { ago } from "./time.js";
import { valueOf } from "./values.js";
import { wordsFor } from "./words.js";

const SIGNALS = {
  approve: "Approval",
  reject: "Rejection",
  answer: "Answer",
  resolve: "Answer",
  cancel: "Cancel",
  rollback: "Rollback",
  send: "Message",
  undo: "Undo",
  resume: "Resume",
};
const UNANSWERED = { expired: "Expired: nobody answered in time", withdrawn: "Withdrawn: no answer is needed now" };
const CALLS = {
  waiting: ["Not carried out yet", "warn"],
  running: ["Under way", "info"],
  done: ["Carried out", "good"],
  not_done: ["Not carried out", "bad"],
  unknown: ["Its outcome is unknown", "bad"],
  undone: ["Carried out, and undone since", "plain"],
  asked_again: ["Not carried out: it asked again", "warn"],
};

const by = (name, me) => (name ? ` by ${name === me.name ? "you" : name}` : "");

/** Whether an answer edits a call or strikes one out. */
export const changesCalls = (sent) => Boolean(sent.arguments || sent.strike.length || Object.keys(sent.edits).length);

export const nameOfSignal = (sent, me) =>
  (changesCalls(sent) ? "Edit and approval" : SIGNALS[sent.signal]) + by(sent.by, me);

/** What an answer changes, as values to show. */
function changesIn(sent, ask) {
  const changes = ask.calls
    .map(({ call, tool }, index) => [
      `${index + 1}. ${spoken(tool)}`,
      sent.strike.includes(call) ? "Struck out" : sent.edits[call],
    ])
    .filter(([, change]) => change);
  return changes.length ? Object.fromEntries(changes) : sent.arguments;
}

/** The outcome of an answer that this page has just sent. It is shown until the server has said more. */
export function outcomeOfReceipt(ask, way, receipt) {
  if (receipt.status === "queued") return { text: "Saved. It waits for a worker", tone: "warn", queued: true };
  const mayBePartial = way.verb === "approve" && (ask.approvers.length > 1 || !ask.approve_own_edit);
  return { text: mayBePartial ? "Your approval is recorded" : `${way.done} by you`, tone: "plain" };
}

/** The words that cover a card's buttons, or null while the ask waits for an answer. */
export function outcomeOf({ ask, status, answer, gone }, me) {
  if (status && !status.open) return closedOutcome(status, me);
  if (answer) return answer;
  const { queued_signals: waiting, checking } = status?.ask ?? ask;
  const closing = waiting.find((sent) => !sent.partial);
  if (closing) return { text: `${nameOfSignal(closing, me)} waits for a worker`, tone: "warn", queued: true };
  if (checking) return { text: "An answer is being checked", tone: "warn", queued: true };
  return gone ? { text: "No longer waiting", tone: "plain" } : null;
}

function closedOutcome({ ask, answer, outcome, detail, calls }, me) {
  if (!answer) return { text: "The run ended before anyone answered", tone: "plain" };
  if (UNANSWERED[answer.verdict]) return { text: UNANSWERED[answer.verdict], tone: "plain" };
  const verb = { approved: "approve", rejected: "reject", answered: "answer" }[answer.verdict];
  const fits = (way) => (verb ? way.verb === verb : way.fields?.happened === (answer.verdict === "happened"));
  if (answer.partial && ["waiting", "asked_again"].includes(outcome)) {
    return { text: `Changed${by(answer.by, me)}. Someone else must approve the change`, tone: "warn" };
  }
  const changed = changesCalls(answer);
  const done = changed ? "Approved with changes" : (wordsFor(ask).ways.find(fits)?.done ?? "Answered");
  const people = [...(verb === "approve" && !changed ? ask.approved_by : []), answer.by].filter(Boolean);
  const names = people.map((name) => (name === me.name ? "you" : name)).join(" and ");
  const [then, tone] = calls.length ? progressOfAll(calls, outcome) : progressOf({ outcome, detail });
  return { text: done + (names && ` by ${names}`) + (then ? `. ${then}` : ""), tone: tone ?? "plain" };
}

const progressOf = ({ outcome, detail }) =>
  outcome === "done" && detail ? ["Carried out, but failed its verification", "bad"] : (CALLS[outcome] ?? []);

function progressOfAll(calls, outcome) {
  const done = calls.filter((call) => call.outcome === "done");
  if (outcome === "undone") return CALLS.undone;
  if (done.some((call) => call.detail))
    return [`${done.length} of ${calls.length} carried out, but a check failed`, "bad"];
  return [`${done.length} of ${calls.length} carried out`, CALLS[outcome][1]];
}

/** What became of one call of an ask for several, or null. */
export function outcomeOfCall(status, id) {
  if (status?.answer?.strike.includes(id)) return { text: "Struck out", tone: "warn" };
  const call = status?.calls.find((each) => each.call === id);
  if (!call || (status.answer.partial && ["waiting", "asked_again"].includes(call.outcome))) return null;
  const [words, tone] = progressOf(call);
  return { text: [status.answer.edits[id] && "Edited", words, call.detail].filter(Boolean).join(". "), tone };
}

/** What does not fit on the outcome's one line. It is plain data, so that a card can tell when it has changed. */
export function newsOf({ ask, status }, me) {
  const { queued_signals: waiting, ignored, run } = status?.ask ?? ask;
  const closed = status && !status.open;
  const news = [];
  for (const sent of ignored.filter((each) => !closed || each.by === me.name)) {
    const title = `${nameOfSignal(sent, me) || "An answer"} did not count`;
    news.push({ title, tone: "problem", at: sent.at, text: sent.reason, values: changesIn(sent, ask) });
  }
  waiting.forEach((sent, index) => {
    const late = sent.ask && waiting.slice(0, index).some((each) => !each.partial);
    const remark = late ? ", which counts only if those above do not" : sent.partial ? " waits for a worker" : "";
    if (index || sent.partial || sent.text || changesCalls(sent))
      news.push({ title: nameOfSignal(sent, me) + remark, at: sent.at, text: sent.text, values: changesIn(sent, ask) });
  });
  const answer = status?.answer;
  if (answer && answer.by !== me.name && (answer.text || changesCalls(answer))) {
    const title = answer.verdict === "withdrawn" ? "Withdrawn, in the model’s words" : `Answered${by(answer.by, me)}`;
    news.push({ title, text: answer.text, values: changesIn(answer, ask) });
  }
  if (answer?.standing_approval) {
    news.push({
      text: "Later calls within the bounds need no ask.",
      link: "/controls",
      label: "See standing approvals",
    });
  }
  if (status?.detail || status?.next_ask) {
    const link = status.next_ask && `${runPage(run)}#${encodeURIComponent(status.next_ask)}`;
    news.push({ tone: status.outcome === "not_done" ? "problem" : "note", text: status.detail, link });
  }
  return news;
}

export const drawNews = ({ title, tone = "note", at, text, values, link, label = "Go to the new ask" }) =>
  el(
    `div.${tone}`,
    title && el("p", el("strong", prose(title)), at && [" ", el("span.soft", ago(at))]),
    text && el("p", prose(text)),
    values && valueOf(values),
    link && el("p", el("a", { href: link }, label)),
  );
