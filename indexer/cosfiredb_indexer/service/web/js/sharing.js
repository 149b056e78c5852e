// Taking results away: as a file, or as a link.

import { send } from "./api.js";
import { button, el, icon, showDialog, toast } from "./dom.js";

const FORMATS = {
  csv: "CSV",
  votable: "VOTable",
  fits: "FITS table",
  parquet: "Parquet",
  ds9: "DS9 regions",
};

async function download(path, body) {
  const response = await send(path, { body });
  const name = response.headers.get("Content-Disposition").match(/"(.*)"/)[1];
  const href = URL.createObjectURL(await response.blob());
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** `request(rows)` gives the arguments for that many rows, and `shown()` the number on the page. */
export function downloadButton(path, request, shown, most) {
  function open() {
    const rows = el("input", {
      type: "number",
      min: 1,
      max: most,
      required: true,
      value: shown() || 1,
    });
    const problem = el("p", { class: "problem", role: "alert" });
    async function submit(event) {
      event.preventDefault();
      try {
        await download(path, { ...request(rows.valueAsNumber), format: event.submitter.value });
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
