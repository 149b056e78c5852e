// Taking results away: as a file, or as a link.

import { send, server } from "../api.js";
import { button, el, icon, showDialog, toast } from "../dom.js";
import { flush } from "../queue.js";

const FORMATS = {
  csv: "CSV",
  votable: "VOTable",
  fits: "FITS table",
  parquet: "Parquet",
  ds9: "DS9 regions",
};

async function download(path, body, stem) {
  await flush(); // A list's file holds its scores.
  const response = await send(path, { body });
  const name = stem + response.headers.get("Content-Disposition").match(/(\.\w+)"/)[1];
  const href = URL.createObjectURL(await response.blob());
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Offers the rows on the screen, or more of the same list, in a file named `stem`. */
export function downloadButton(list, stem) {
  function open() {
    const rows = el("input", {
      type: "number",
      min: 1,
      max: server.info.limits.rows,
      required: true,
      value: list.sources.length || 1,
    });
    const problem = el("p", { class: "problem", role: "alert" });
    async function submit(event) {
      event.preventDefault();
      try {
        const body = { ...list.argumentsFor(rows.valueAsNumber), format: event.submitter.value };
        await download(list.path, body, stem);
        dialog.close();
      } catch (error) {
        problem.textContent = error.message;
      }
    }
    const choices = Object.entries(FORMATS).map(([value, name]) =>
      button({ type: "submit", value }, name),
    );
    const fields = [
      el("label", { class: "field" }, "Rows", rows),
      el("div", { class: "actions" }, choices),
    ];
    const dialog = showDialog(
      "Download",
      el("form", { class: "stack", onsubmit: submit }, fields, problem),
    );
  }
  return button({ onclick: open }, icon("download"), "Download");
}

export function linkButton() {
  async function copy() {
    try {
      await navigator.clipboard.writeText(location.href);
      toast("The link is copied.");
    } catch {
      toast("Copy the address bar: it holds this whole search.");
    }
  }
  return button({ onclick: copy }, icon("link"), "Copy link");
}
