// The page of open asks.

import { get, getPage, query, runPage, runPath } from "./api.js";
import { confirmBulk } from "./bulk.js";
import { refresher } from "./connection.js";
import { Deck } from "./deck.js";
import { announce, button, el, enable, fill, redraw } from "./dom.js";
import { askFilters, offerAgents } from "./filters.js";
import { pool } from "./pace.js";
import { lacking } from "./rights.js";
import { goBackTo, keepPlace } from "./saved.js";
import { follow } from "./stream.js";
import { count } from "./time.js";
import { keyOf } from "./words.js";

const CARDS = 20;
const PER_REQUEST = 500;
const ASKS = 2000;

export function showInbox(page, me) {
  let wanted = ASKS;
  let loaded = null;
  const bar = lacking(me, "approve", "answer asks");
  const deck = new Deck(me, { selectable: !bar, onChange: describe });
  let place = keepPlace(me, deck);
  let room = Math.max(CARDS, place?.cards ?? 0);
  const filters = askFilters(me, refilter);
  const refresh = refresher(load);
  const matching = () => deck.open.filter((entry) => filters.matches(entry.ask));
  const selected = () => deck.open.filter((entry) => entry.selected);
  const listed = () => deck.unsettled.filter((entry) => filters.matches(entry.ask));
  const unshown = () => listed().filter((entry) => !entry.card?.node.isConnected);

  const heading = el("h1", { tabindex: -1 }, "Inbox");
  const total = el("p.soft", "Loading…");
  const all = el("input", { type: "checkbox", onchange: () => deck.select(matching(), all.checked) });
  const allLabel = el("span", "Select all");
  const tidy = button("Clear answered", "quiet", () => {
    arrange();
    (deck.node.firstChild ?? heading).focus();
  });
  const empty = el("div.empty");
  const unread = el("p.soft", { hidden: true });
  const more = button("Show more", "", showMore, { hidden: true });
  const chosen = el("strong", { role: "status" });
  const bulk = (verb) => () =>
    confirmBulk(verb, selected(), me, deck).addEventListener("close", () => selection.hidden && tidy.focus());
  const selection = el(
    "div.selection",
    { role: "region", "aria-label": "Selection", hidden: true },
    chosen,
    button("Approve…", "primary", bulk("approve"), { id: "bulk", "aria-label": "Approve selected" }),
    button("Reject…", "", bulk("reject"), { "aria-label": "Reject selected" }),
    button("Clear", "quiet", () => (deck.select(selected(), false), all.focus()), { "aria-label": "Clear selection" }),
  );
  const tools = el("div.tools", bar ? el("span.soft", "You can only look") : el("label", all, allLabel), tidy);
  const top = el("div.heading", heading, total);
  fill(page, top, unread, filters.node, tools, selection, deck.node, empty, el("div.end", more));
  describe();
  refresh();
  follow("/api/events", { onEvent: refresh });

  async function load() {
    // Filter on the server only if there are too many asks to load, so that the filter can still list other agents.
    const agent = loaded?.partial || loaded?.agent ? filters.agent.value : "";
    const asks = [];
    const unreadable = [];
    let next = `/api/asks${query({ agent, limit: PER_REQUEST })}`;
    while (next && asks.length < wanted) {
      const found = await getPage(next);
      asks.push(...found.items);
      unreadable.push(...found.unreadable);
      next = found.next;
    }
    unread.hidden = !unreadable.length;
    redraw(unread, unreadable.join(), () => [
      "The server cannot read these runs, so their asks are not shown. Open one to see why:",
      ...unreadable.flatMap((id) => [" ", el("a", { href: runPage(id) }, id)]),
    ]);
    if (next) asks.push(...(await stillOpen(asks)));
    if (!loaded) await deck.recall();
    const added = deck.update(asks);
    if (added && loaded) announce(`${count(added, "new ask")} in the inbox`);
    loaded = { agent, partial: Boolean(next) };
    if (next && agent !== filters.agent.value) refresh();
    offerAgents(filters.agent, asks.map((ask) => ask.agent).sort());
    topUp();
    if (place) goBackTo(place, deck);
    place = null;
  }

  /** An ask that is missing from a partial list may still be open, so check its run. */
  async function stillOpen(asks) {
    const keys = new Set(asks.map(keyOf));
    const missing = deck.shown.filter((entry) => !entry.gone && !keys.has(keyOf(entry.ask)));
    const inTurn = pool(2);
    const look = async ({ ask }) => (await get(runPath(ask.run))).pending.filter((each) => each.id === ask.id);
    const deleted = (error) => (error.status === 404 ? [] : Promise.reject(error));
    return (await Promise.all(missing.map((entry) => inTurn(() => look(entry).catch(deleted))))).flat();
  }

  function topUp() {
    deck.append(unshown().slice(0, Math.max(room - (deck.shown.length - deck.spent.length), 0)));
    describe();
  }

  function arrange() {
    deck.arrange(listed().slice(0, room));
    describe();
  }

  function refilter() {
    room = CARDS;
    // A bulk answer must not include an ask that the filter hides.
    deck.select(
      selected().filter((entry) => !filters.matches(entry.ask)),
      false,
    );
    arrange();
    announce(`${count(matching().length, "ask")} found`);
    if (loaded?.partial || loaded?.agent) refresh();
  }

  function showMore() {
    const [first] = unshown();
    room += CARDS;
    topUp();
    first?.card.node.focus();
    if (!first) wanted += ASKS;
    if (!first) refresh();
  }

  function describe() {
    const [open, found, picked, spent] = [deck.open, matching(), selected(), deck.spent];
    const waiting = open.length.toLocaleString("en") + (loaded?.partial ? "+" : "");
    const rest = unshown().length;
    document.title = `${open.length ? `(${waiting}) ` : ""}Inbox · Surefoot`;
    if (loaded) total.textContent = `${found.length < open.length ? `${found.length} of ` : ""}${waiting} waiting`;
    allLabel.textContent = `Select all${found.length ? ` ${found.length.toLocaleString("en")}` : ""}`;
    all.checked = picked.length > 0 && picked.length === found.length;
    all.indeterminate = picked.length > 0 && !all.checked;
    enable(tidy, spent.length > 0);
    if (!picked.length && selection.contains(document.activeElement)) all.focus({ preventScroll: true });
    selection.hidden = !picked.length;
    redraw(chosen, picked.length, () => `${picked.length.toLocaleString("en")} selected`);
    more.hidden = !rest && !loaded?.partial;
    more.textContent = rest ? `Show more (${rest.toLocaleString("en")} left)` : "Look through more asks";
    const state =
      !loaded || deck.shown.length ? null : open.length || loaded.partial || loaded.agent ? "filtered" : "clear";
    redraw(empty, state, () => state && [el("h2", EMPTY[state][0]), el("p.soft", EMPTY[state][1])]);
  }
}

const EMPTY = {
  clear: ["Nothing is waiting", "When an agent needs a person, its ask appears here."],
  filtered: ["No ask matches", "Change the search or the filters to see the others."],
};
