// Making elements. A string child becomes a text node, so data can never become markup.

let made = 0;

export const newId = () => `id-${++made}`;

/** `el("p.note", {title: "..."}, ...children)`. The attributes are optional, and empty children are skipped. */
export function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (value != null && value !== false) node.setAttribute(key, value === true ? "" : value);
  }
  return fill(node, children);
}

export function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

const drawn = new WeakMap();

/**
 * Redraw only if `basis` has changed, because a redraw loses the focus, selected text and expanded sections.
 * Returns whether it replaced an earlier drawing.
 */
export function redraw(node, basis, draw) {
  const mark = JSON.stringify(basis);
  const before = drawn.get(node);
  if (before !== mark) fill(node, draw());
  drawn.set(node, mark);
  return before !== undefined && before !== mark;
}

/** Avoid `disabled`, which would drop the focus, and hide the button and its reason from a screen reader. */
export function enable(control, enabled) {
  control.setAttribute("aria-disabled", String(!enabled));
}

export function button(label, style, act, attributes = {}) {
  const node = el(style ? `button.${style}` : "button", { type: "button", ...attributes }, label);
  node.addEventListener("click", (event) => {
    // The second half of a double click may land on a button that the first half brought up.
    if (node.getAttribute("aria-disabled") !== "true" && event.detail < 2) act();
  });
  node.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());
  return node;
}

export function labelled(label, control) {
  control.id ||= newId();
  return el("div.field", el("label", { for: control.id }, label), control);
}

export function choice(options, attributes = {}) {
  return el(
    "select",
    attributes,
    Object.entries(options).map(([value, label]) => el("option", { value }, label)),
  );
}

/** A collapsible section whose content is built when first opened. If that fails, the next opening retries. */
export function fold(summary, load) {
  const body = el("div.unfolded");
  const node = el("details", el("summary", summary), body);
  let loaded = false;
  node.addEventListener("toggle", async () => {
    if (!node.open || loaded) return;
    fill(body, el("p.soft", "Loading…"));
    try {
      fill(body, await load());
      loaded = true;
    } catch (error) {
      fill(body, el("p.problem", error.message));
    }
  });
  return node;
}

export const badge = (text, tone = "plain") => el(`span.badge.${tone}`, text);

export const fact = (name, ...value) => el("div", el("dt", name), el("dd", value));

export const panel = (heading, ...content) => el("section.panel", el("h2", heading), content);

/** A bar that is filled to `share`, from 0 to 1. Put the figure beside it, because a screen reader skips it. */
export function bar(share, tone = "accent") {
  const part = el(`div.${tone}`);
  part.style.width = `${100 * Math.min(share || 0, 1)}%`;
  return el("div.bar", part);
}

/** Announce the text to a screen reader. */
export function announce(text) {
  fill(document.getElementById("spoken"), el("p", text));
}
