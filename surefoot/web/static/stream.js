// Server-sent events. EventSource will not do: it hides why it failed, gives up for good on an error from a proxy,
// and never notices a connection that has silently died.

import { Refusal } from "./api.js";
import { report } from "./connection.js";
import { parse } from "./json.js";

const SILENCE_MS = 50_000;
const RETRY_MS = 2000;
const AFTER_END_MS = 15_000;

/** Follow `path` for the life of the page. Returns a function that reconnects at once, if the stream has ended. */
export function follow(path, { onOpen, onEvent }) {
  let lastId, abort, wake;

  async function listen() {
    abort = new AbortController();
    let watchdog = setTimeout(() => abort.abort(), SILENCE_MS);
    try {
      const headers = { Accept: "text/event-stream", ...(lastId && { "Last-Event-ID": lastId }) };
      const response = await fetch(path, { headers, cache: "no-store", signal: abort.signal });
      if (!response.ok) throw new Refusal(response.status, "Live updates have stopped.");
      report(path);
      onOpen?.();
      if (response.status === 204) return;
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      let rest = "";
      for (let chunk; !(chunk = await reader.read()).done; ) {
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
    if (field("event") === "error") throw new Refusal(503, "Live updates have stopped.");
    lastId = field("id") ?? lastId;
    if (field("data")) onEvent(parse(field("data")));
  }

  async function keepListening() {
    for (;;) {
      let wait = AFTER_END_MS;
      try {
        const before = lastId;
        if (!document.hidden) await listen();
        // Only a stream of numbered events that had nothing new has really ended. Any other was cut short.
        if (!lastId || lastId !== before) wait = RETRY_MS;
      } catch (error) {
        if (!document.hidden) report(path, error instanceof Refusal ? error : new Refusal(0, error.message));
        wait = RETRY_MS;
      }
      await new Promise((resolve) => setTimeout((wake = resolve), wait));
    }
  }

  // A browser has six connections to a server, and tabs in the background would use them up.
  document.addEventListener("visibilitychange", () => (document.hidden ? abort?.abort() : wake?.()));
  addEventListener("offline", () => abort?.abort());
  addEventListener("online", () => wake?.());
  keepListening();
  return () => wake?.();
}
