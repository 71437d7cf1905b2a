// Server-sent events. EventSource will not do: it hides why it failed, gives up for good on an error from a proxy,
// and never notices a connection that has silently died.

import { Refusal } from "./api.js";
import { report, reportEvent } from "./connection.js";
import { parse } from "./json.js";

const SILENCE_MS = 50_000;
const RETRY_MS = 2000;
const AFTER_END_MS = 60_000;

/**
 * Follow `path` for the life of the page. Returns a function that reconnects at once, if the stream has ended.
 * A stream works once it has sent an event, or with `mayBeSilent` once it has opened.
 */
export function follow(path, { onEvent, mayBeSilent = false }) {
  let lastId, abort, wake, ended, hurried;

  async function listen() {
    abort = new AbortController();
    let watchdog = setTimeout(() => abort.abort(), SILENCE_MS);
    try {
      const headers = { Accept: "text/event-stream", ...(lastId && { "Last-Event-ID": lastId }) };
      const response = await fetch(path, { headers, cache: "no-store", signal: abort.signal });
      if (!response.ok) throw new Refusal(response.status, "Live updates have stopped.");
      if (mayBeSilent) report(path);
      ended = response.status === 204;
      if (ended) return;
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      let rest = "";
      for (let chunk; !(chunk = await reader.read()).done;) {
        clearTimeout(watchdog);
        watchdog = setTimeout(() => abort.abort(), SILENCE_MS);
        const blocks = (rest + chunk.value).split(/\r?\n\r?\n/);
        rest = blocks.pop();
        blocks.forEach(deliver);
      }
    } finally {
      clearTimeout(watchdog);
      abort.abort();
    }
  }

  function deliver(block) {
    const field = (name) => block.match(new RegExp(`(?:^|\n)${name}: ?([^\r\n]*)`))?.[1];
    if (field("event") === "problem") throw new Refusal(503, parse(field("data")).detail);
    ended = field("event") === "end";
    lastId = field("id") ?? lastId;
    if (!field("data")) return;
    reportEvent(path);
    onEvent(parse(field("data")));
  }

  async function keepListening() {
    for (;;) {
      ended = hurried = false;
      try {
        if (!document.hidden) await listen();
      } catch (error) {
        if (!document.hidden) report(path, error instanceof Refusal ? error : new Refusal(0, error.message));
      }
      // A run that has ended can be reopened, by a rollback or a message.
      const wait = ended && !hurried ? AFTER_END_MS : RETRY_MS;
      await new Promise((resolve) => setTimeout((wake = resolve), wait));
    }
  }

  // A browser has six connections to a server, and tabs in the background would use them up.
  document.addEventListener("visibilitychange", () => (document.hidden ? abort?.abort() : wake?.()));
  addEventListener("offline", () => abort?.abort());
  addEventListener("online", () => wake?.());
  keepListening();
  return () => {
    hurried = true;
    if (ended) wake?.();
  };
}
