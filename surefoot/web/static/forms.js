// What a person fills in to answer an ask. `read` gives the fields of the request, or throws a Mistake.

import { choice, el, fill, labelled } from "./dom.js";
import { Mistake, fieldFor, untyped } from "./fields.js";
import { HIDDEN, holdsSecret, stringify } from "./json.js";
import { standingForm } from "./standing.js";
import { prose, spoken } from "./text.js";
import { nameOf, valueOf } from "./values.js";

function reason() {
  const control = el("textarea", { rows: 2 });
  return {
    node: labelled("Reason (optional, and kept with the run)", control),
    read: () => ({ reason: control.value.trim() || undefined }),
  };
}

function text() {
  const control = el("textarea", { rows: 3 });
  const read = () => {
    if (!control.value.trim()) throw new Mistake(control, "Write an answer first.");
    return { text: control.value };
  };
  return { node: labelled("Your answer", control), read };
}

function result() {
  const field = untyped("What it returned (optional)", "either");
  const hint = el("p.soft", "Without its result, the change may be impossible to verify or to undo.");
  return { node: el("div.fields", field.node, hint), read: () => ({ result: field.read() ?? undefined }) };
}

function edit(ask) {
  const fields = new Map();
  const rows = Object.entries(ask.arguments).map(([name, value]) => {
    // An edit replaces a whole argument, so one with a secret anywhere inside would overwrite it with its mask.
    if (holdsSecret(value)) return el("p.soft", nameOf(name), " holds a secret, so it stays as it is.");
    fields.set(name, fieldFor(nameOf(name), value));
    return fields.get(name).node;
  });
  const preview = el("div.changes", el("p.soft", "Nothing is changed yet."));
  const node = el("div.fields", { oninput: showChanges }, rows, preview);

  const changes = () =>
    [...fields]
      .map(([name, field]) => [name, field.read()])
      .filter(([name, value]) => stringify(value) !== stringify(ask.arguments[name]));

  function showChanges() {
    try {
      const changed = Object.fromEntries(changes());
      const any = Object.keys(changed).length;
      fill(preview, any ? [el("h3", "Your changes"), valueOf(changed)] : el("p.soft", "Nothing is changed yet."));
    } catch (mistake) {
      fill(preview, el("p.soft", mistake.message));
    }
  }

  function read() {
    const changed = changes();
    const first = node.querySelector("input, textarea, select");
    if (!changed.length) throw new Mistake(first, "Nothing is changed. Change a value, or go back and approve.");
    if (holdsSecret(changed)) throw new Mistake(first, `“${HIDDEN}” only stands for a secret, and cannot be sent.`);
    return { arguments: Object.fromEntries(changed) };
  }

  return { node, read };
}

function calls(ask) {
  const rows = ask.calls.map((call, index) => {
    const editable = Object.keys(call.arguments).length > 0;
    const action = choice({ keep: "Keep", ...(editable && { edit: "Edit" }), strike: "Strike out" });
    const form = edit(call);
    const node = el(
      "div.fields",
      el("div.beside", labelled([`${index + 1}. `, prose(spoken(call.tool))], action)),
      form.node,
    );
    return { id: call.call, action, form, node };
  });
  const showForms = () => rows.forEach((row) => (row.form.node.hidden = row.action.value !== "edit"));
  const chosen = (action) => rows.filter((row) => row.action.value === action);

  function read() {
    const first = rows[0].action;
    if (chosen("keep").length === rows.length)
      throw new Mistake(first, "Nothing is changed. Change a call, or go back and approve.");
    if (chosen("strike").length === rows.length)
      throw new Mistake(first, "That strikes out every call. Go back and reject instead.");
    const edits = chosen("edit").map((row) => [row.id, row.form.read().arguments]);
    return { edits: Object.fromEntries(edits), strike: chosen("strike").map((row) => row.id) };
  }

  showForms();
  const again = ask.approvers.length > 1 && el("p.soft", "After a change, the other approvers must approve again.");
  return {
    node: el(
      "div.fields",
      { oninput: showForms },
      rows.map((row) => row.node),
      again,
    ),
    read,
  };
}

export const FORMS = { reason, text, result, edit, calls, standing: standingForm };
