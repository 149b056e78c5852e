// Taking results away: as a file, or as a link.

import { ask, send, server } from "../api.js";
import { button, el, icon, showDialog, toast } from "../dom.js";
import { flush } from "../queue.js";

const FORMATS = {
  csv: "CSV",
  votable: "VOTable",
  fits: "FITS table",
  parquet: "Parquet",
  ds9: "DS9 regions",
};

const WITH_CUTOUTS = "CSV with FITS cutouts";

/** Save an answer as a file, under the server's name for it or with another `stem`. */
export async function saveAnswer(response, stem) {
  const [, own, suffix] = response.headers.get("Content-Disposition").match(/"(.*)(\.\w+)"/);
  const href = URL.createObjectURL(await response.blob());
  el("a", { href, download: (stem ?? own) + suffix }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** A long list comes as several zips, since the server cuts only so many at once. */
async function saveCutouts(list, body, stem, status) {
  const rows = (await ask(list.path, { body }))[list.rowsName];
  const most = server.info.limits.thumbnails;
  for (let start = 0; start < rows.length && status.isConnected; start += most) {
    const part = rows.slice(start, start + most);
    status.textContent = `Cutting ${start + 1} to ${start + part.length} of ${rows.length}…`;
    const named = { id: part.map(({ id }) => id), survey: part.map(({ survey }) => survey) };
    const number = rows.length > most ? `-${start / most + 1}` : "";
    await saveAnswer(await send("v1/cutouts", { body: named }), `${stem}-cutouts${number}`);
  }
}

/** Offers the rows on the screen, or more of the same list, in a file named `stem`. */
export function downloadButton(list, stem, usualRows = () => list.sources.length) {
  function open() {
    const rows = el("input", {
      type: "number",
      min: 1,
      max: server.info.limits.rows,
      required: true,
      value: usualRows() || 1,
    });
    const problem = el("p", { class: "problem", role: "alert" });
    const status = el("p", { class: "summary", role: "status" });
    async function submit(event) {
      event.preventDefault();
      try {
        await flush(); // A list's file holds its scores.
        const [body, { value, name }] = [list.argumentsFor(rows.valueAsNumber), event.submitter];
        await saveAnswer(await send(list.path, { body: { ...body, format: value } }), stem);
        if (name === "cutouts") await saveCutouts(list, body, stem, status);
        dialog.close();
      } catch (error) {
        [status.textContent, problem.textContent] = ["", error.message];
      }
    }
    const choices = Object.entries(FORMATS).map(([value, name]) =>
      button({ type: "submit", value }, name),
    );
    const both = button({ type: "submit", value: "csv", name: "cutouts" }, WITH_CUTOUTS);
    const fields = [
      el("label", { class: "field" }, "Rows", rows),
      el("div", { class: "actions" }, choices, both),
    ];
    const dialog = showDialog(
      "Download",
      el("form", { class: "stack", onsubmit: submit }, fields, status, problem),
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
