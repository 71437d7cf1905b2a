// What a card says about its answers: those that wait, the one that counted, and what the call then did.

import { runPage } from "./api.js";
import { el } from "./dom.js";
import { prose } from "./text.js";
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

export const nameOfSignal = (sent, me) =>
  (sent.arguments ? "Edit and approval" : SIGNALS[sent.signal]) + by(sent.by, me);

/** The outcome of an answer that this page has just sent. It is shown until the server has said more. */
export function outcomeOfReceipt(way, receipt) {
  if (receipt.status === "queued") return { text: "Saved. It waits for a worker", tone: "warn", queued: true };
  return { text: `${way.done} by you`, tone: "plain" };
}

/** The words that cover a card's buttons, or null while the ask waits for an answer. */
export function outcomeOf({ ask, status, answer, gone }, me) {
  if (status && !status.open) return closedOutcome(status, me);
  if (answer) return answer;
  const { waiting, checking } = status?.ask ?? ask;
  if (waiting.length) return { text: `${nameOfSignal(waiting[0], me)} waits for a worker`, tone: "warn", queued: true };
  if (checking) return { text: "An answer is being checked", tone: "warn", queued: true };
  return gone ? { text: "No longer waiting", tone: "plain" } : null;
}

function closedOutcome({ ask, answer, outcome, detail }, me) {
  if (!answer) return { text: "The run ended before anyone answered", tone: "plain" };
  if (UNANSWERED[answer.verdict]) return { text: UNANSWERED[answer.verdict], tone: "plain" };
  const verb = { approved: "approve", rejected: "reject", answered: "answer" }[answer.verdict];
  const fits = (way) => (verb ? way.verb === verb : way.fields?.happened === (answer.verdict === "happened"));
  const done = answer.arguments ? "Approved with changes" : (wordsFor(ask).ways.find(fits)?.done ?? "Answered");
  const [then, tone] =
    outcome === "done" && detail ? ["Carried out, but failed its check", "bad"] : (CALLS[outcome] ?? []);
  return { text: done + by(answer.by, me) + (then ? `. ${then}` : ""), tone: tone ?? "plain" };
}

/** What does not fit on the outcome's one line. It is plain data, so that a card can tell when it has changed. */
export function newsOf({ ask, status }, me) {
  const { waiting, refused, run } = status?.ask ?? ask;
  const closed = status && !status.open;
  const news = [];
  for (const sent of refused.filter((each) => !closed || each.by === me.name)) {
    const title = `${nameOfSignal(sent, me) || "An answer"} did not count`;
    news.push({ title, tone: "problem", at: sent.at, text: sent.refusal, values: sent.arguments });
  }
  waiting.forEach((sent, index) => {
    const title = nameOfSignal(sent, me) + (index && sent.ask ? ", which counts only if those above do not" : "");
    if (index || sent.text || sent.arguments)
      news.push({ title, at: sent.at, text: sent.text, values: sent.arguments });
  });
  const answer = status?.answer;
  if (answer && answer.by !== me.name && (answer.text || answer.arguments)) {
    news.push({ title: `Answered${by(answer.by, me)}`, text: answer.text, values: answer.arguments });
  }
  if (status?.detail || status?.next_ask) {
    const link = status.next_ask && `${runPage(run)}#${encodeURIComponent(status.next_ask)}`;
    news.push({ tone: status.outcome === "not_done" ? "problem" : "note", text: status.detail, link });
  }
  return news;
}

export const drawNews = ({ title, tone = "note", at, text, values, link }) =>
  el(
    `div.${tone}`,
    title && el("p", el("strong", prose(title)), at && [" ", el("span.soft", ago(at))]),
    text && el("p", prose(text)),
    values && valueOf(values),
    link && el("p", el("a", { href: link }, "Go to the new ask")),
  );
