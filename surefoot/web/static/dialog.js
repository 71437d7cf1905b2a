// A modal dialog. It opens with the focus on its heading, so that no stray key can confirm it.

import { el, newId } from "./dom.js";

export function openDialog(title, body, buttons) {
  const heading = el("h2", { id: newId(), tabindex: -1, autofocus: true }, title);
  const content = el("div.content", { tabindex: 0, role: "group", "aria-label": "Details" }, body);
  const dialog = el("dialog", { "aria-labelledby": heading.id }, heading, content, el("div.buttons", buttons));
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
