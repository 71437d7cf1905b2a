// Requests to the server that served this page.

import { parse, stringify } from "./json.js";
import { setClock } from "./time.js";

const PATIENCE_MS = 90_000;

/** `status` is 0 where no answer came, so the request may or may not have been carried out. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// A browser would resolve the ids "." and ".." as path segments. The server removes the added tilde.
export const runPage = (id) => `/runs/${encodeURIComponent(id)}${/^\.\.?$/.test(id) ? "~" : ""}`;

export const runPath = (id) => `/api${runPage(id)}`;

export function query(fields) {
  const text = String(new URLSearchParams(Object.entries(fields).filter(([, value]) => value)));
  return text && `?${text}`;
}

async function request(path, options = {}) {
  let response, text;
  try {
    response = await fetch(path, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS), ...options });
    text = await response.text();
  } catch {
    throw new Refusal(0, "The server did not answer. Check your connection, and try again.");
  }
  setClock(response.headers.get("Date"));
  if (response.status === 401) throw new Refusal(401, "You are signed out. Sign in again in a new tab, then retry.");
  const body = text && response.headers.get("Content-Type")?.includes("json") ? parse(text) : null;
  if (response.ok) return { body, response };
  throw new Refusal(response.status, body?.detail ?? `The server answered with error ${response.status}. Try again.`);
}

export const get = async (path) => (await request(path)).body;

/** One page of a list, and the path of the next if there is one. */
export async function getPage(path) {
  const { body, response } = await request(path);
  const link = response.headers.get("Link")?.match(/<([^>]*)>;\s*rel="next"/);
  const unreadable = response.headers.get("Surefoot-Unreadable")?.split(",").map(decodeURIComponent) ?? [];
  // Use only the link's query: behind a proxy, the server may not know the address that the browser uses.
  const next = link ? path.split("?")[0] + new URL(link[1], location.href).search : null;
  return { items: body, next, unreadable };
}

export async function post(path, fields = {}) {
  const headers = { "Content-Type": "application/json", "X-Surefoot": "1" };
  return (await request(path, { method: "POST", headers, body: stringify(fields) })).body;
}

export const askPath = (ask) => `${runPath(ask.run)}/asks/${encodeURIComponent(ask.id)}`;

/** `ask` must be the one that is drawn. The server refuses an approval if the user has written more since. */
export const respond = (ask, verb, fields) =>
  post(`${askPath(ask)}/${verb}`, verb === "approve" ? { ...fields, seen: ask.messages.length } : fields);
