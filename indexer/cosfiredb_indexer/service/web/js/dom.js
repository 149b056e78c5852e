// Elements are built from nodes and never from markup, so catalogue text stays text.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(3).filter((child) => child || child === 0));
  return element;
}

export const el = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const icon = (name) =>
  svg("svg", { class: "icon", "aria-hidden": "true" }, svg("use", { href: `#${name}` }));

export const button = (attributes, ...children) =>
  el("button", { type: "button", ...attributes }, ...children);

export const iconButton = (name, label, attributes) =>
  button({ title: label, "aria-label": label, ...attributes }, icon(name));

export const byId = (id) => document.getElementById(id);

/** Whether a key press is meant for a field, a dialog or the browser, and not for our shortcuts. */
export const isTaken = (event) =>
  event.ctrlKey ||
  event.metaKey ||
  event.altKey ||
  Boolean(event.target.closest("input, select, textarea, dialog"));

let toastTimer;

export function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), 2000 + 50 * text.length);
}

export function showDialog(title, ...content) {
  const close = iconButton("close", "Close", { class: "quiet", onclick: () => dialog.close() });
  const dialog = el(
    "dialog",
    { "aria-label": title, closedby: "any", onclose: () => dialog.remove() },
    el("header", {}, el("h2", {}, title), close),
    ...content,
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** What stands in place of results: nothing found, or an error. */
export const notice = (picture, title, text, ...actions) =>
  el(
    "div",
    { class: `notice ${picture}`, role: picture === "alert" ? "alert" : "status" },
    icon(picture),
    el("h2", {}, title),
    el("p", {}, text),
    el("div", { class: "actions" }, actions),
  );
