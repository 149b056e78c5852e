// Shows the queue of unsaved work, on every screen.

import { signIn } from "../access.js";
import { server } from "../api.js";
import { button, byId, el, fill, showDialog } from "../dom.js";
import { count } from "../format.js";
import { discard, flush, queue, unsaved } from "../queue.js";

function obstacle(changes) {
  if (!server.access?.writable) return "This server takes no changes now.";
  if (!server.access.write) return "Sign in to save.";
  return queue.obstacle
    ? `${queue.obstacle} Still trying.`
    : changes.find((change) => change.refused)?.refused;
}

function showChanges() {
  const changes = unsaved();
  const closing = (act) => () => {
    dialog.close();
    act();
  };
  const row = ({ title, refused }) =>
    el("li", {}, title, refused && el("p", { class: "problem" }, refused));
  const dialog = showDialog(
    "Not saved yet",
    el(
      "div",
      { class: "stack" },
      el("p", {}, "These are kept in this browser until the server has them. ", obstacle([])),
      el("ul", {}, changes.map(row)),
      el(
        "div",
        { class: "actions" },
        server.access?.write
          ? button({ class: "primary", onclick: closing(flush) }, "Try now")
          : button({ class: "primary", onclick: closing(signIn) }, "Sign in"),
        changes.some((change) => change.refused) &&
          button(
            { onclick: closing(() => discard(changes.filter((change) => change.refused))) },
            "Discard the refused",
          ),
        button({ onclick: closing(() => discard(changes)) }, "Discard all"),
      ),
    ),
  );
}

export function startSaving() {
  const control = button({ onclick: showChanges });
  const draw = () => {
    const changes = unsaved();
    const [why, number] = [obstacle(changes), count(changes.length, "change")];
    control.textContent = why ? `${number} not saved. ${why}` : `Saving ${number}…`;
    control.classList.toggle("problem", Boolean(why));
    byId("saving").hidden = !changes.length;
  };
  fill(byId("saving"), control);
  for (const type of ["change", "elsewhere"]) queue.addEventListener(type, draw);
}
