// Shortcuts. None of them sends anything: they move the focus, tick a box or open a form.

import { openDialog } from "./dialog.js";
import { button, el, fact } from "./dom.js";

const SWITCH = "surefoot.shortcuts";
const HELP = {
  j: "Next card",
  k: "Previous card",
  a: "Go to the card’s main button. Enter then presses it",
  e: "Edit",
  r: "Reject, with a reason",
  x: "Select the card",
  b: "Go to the selection’s buttons",
  "/": "Search",
  Esc: "Close a form or a dialog",
  "?": "This list",
};

function step(by) {
  const cards = [...document.querySelectorAll("article.card")];
  const at = cards.indexOf(document.activeElement.closest("article.card"));
  const card = cards[at < 0 ? 0 : at + by];
  card?.focus({ preventScroll: true });
  card?.scrollIntoView({ block: "start" });
}

function onCard(key) {
  const control = document.activeElement.closest("article.card:not(.closed)")?.querySelector(`[data-key="${key}"]`);
  control?.focus();
  if (!control?.hasAttribute("data-sends")) control?.click();
}

export function showShortcuts() {
  const onchange = () => localStorage.setItem(SWITCH, on.checked ? "on" : "off");
  const on = el("input", { type: "checkbox", checked: localStorage.getItem(SWITCH) !== "off", onchange });
  const list = el(
    "dl.keys",
    Object.entries(HELP).map(([key, does]) => fact(el("kbd", key), does)),
  );
  const close = button("Close", "", () => dialog.close());
  const dialog = openDialog("Keyboard shortcuts", [list, el("label.check", on, "Use these shortcuts")], close);
}

const ACTIONS = {
  j: () => step(1),
  k: () => step(-1),
  a: onCard,
  e: onCard,
  r: onCard,
  x: onCard,
  b: () => document.getElementById("bulk")?.focus(),
  "/": () => document.getElementById("search")?.focus(),
  "?": showShortcuts,
};

export function listenForShortcuts() {
  document.addEventListener("keydown", (event) => {
    const typing = event.target.closest("input:not([type=checkbox]), textarea, select, dialog");
    if (typing || event.ctrlKey || event.metaKey || event.altKey || !ACTIONS[event.key]) return;
    if (localStorage.getItem(SWITCH) === "off") return;
    event.preventDefault();
    ACTIONS[event.key](event.key);
  });
}
