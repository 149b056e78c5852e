// Starting a search: by typing, or by choosing, dropping or pasting an image.

import { go, searchFor } from "../store.js";
import { ask, keyOf, notesOf, server } from "../api.js";
import { button, byId, el, fill, isTaken, notice } from "../dom.js";
import { placeholders } from "./card.js";
import { takeView } from "../view.js";

const UPLOADS = "cosfiredb uploads";
const UPLOADS_KEPT = 20;
const WIDER_ARCSEC = 600;

const uploads = () => JSON.parse(sessionStorage.getItem(UPLOADS) ?? "[]");

/** What this tab knows of the image that had a code. A shared link has only the code. */
export const uploadWith = (code) => uploads().find((upload) => upload.code === code);

export const chooseImage = () => byId("file").click();

async function attempt(title, work, remedies) {
  if (!server.info) return;
  const { root, signal } = takeView();
  fill(root, placeholders());
  try {
    go(searchFor(await work(signal)));
  } catch (error) {
    if (!signal.aborted) fill(root, notice("alert", title, error.message, ...remedies(error)));
  }
}

function searchByText(text, radius_arcsec = "") {
  const work = async (signal) => {
    const source = await ask(`v1/resolve?${new URLSearchParams({ text, radius_arcsec })}`, {
      signal,
    });
    return { id: keyOf(source) };
  };
  const widen = () => searchByText(text, WIDER_ARCSEC);
  attempt("No source found", work, (error) => [
    error.status === 404 &&
      !radius_arcsec &&
      button({ onclick: widen }, "Take the nearest within 10′"),
  ]);
}

function searchByImage(file, plane = "") {
  const work = async (signal) => {
    const most = server.info.limits.upload_bytes;
    if (file.size > most) {
      throw new Error(`${file.name} is over ${Math.floor(most / 2 ** 20)} MB. Choose a cutout.`);
    }
    const body = new FormData();
    body.set("image", file);
    body.set("plane", plane);
    const upload = await ask("v1/encode", { body, signal });
    sessionStorage.setItem(
      UPLOADS,
      JSON.stringify([{ ...upload, notes: notesOf(upload) }, ...uploads()].slice(0, UPLOADS_KEPT)),
    );
    return { code: upload.code, vector: upload.vector, name: upload.name };
  };
  attempt("That image cannot be searched for", work, (error) => [
    /\bplanes?\b/.test(error.message) && planeChooser(file),
    button({ onclick: chooseImage }, "Choose another image"),
  ]);
}

function planeChooser(file) {
  const plane = el("input", { type: "number", min: 0, value: 0, "aria-label": "Plane" });
  const use = button({ onclick: () => searchByImage(file, plane.value) }, "Use this plane");
  return el("span", { class: "actions" }, plane, use);
}

export function startFinder() {
  byId("finder").addEventListener("submit", (event) => {
    event.preventDefault();
    if (byId("typed").value.trim()) searchByText(byId("typed").value);
  });
  byId("choose").addEventListener("click", chooseImage);
  byId("file").addEventListener("change", ({ target }) => {
    if (target.files.length) searchByImage(target.files[0]);
    target.value = "";
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || isTaken(event)) return;
    event.preventDefault();
    byId("typed").select();
  });
  addEventListener("keydown", ({ key, target }) => {
    if (key !== "Escape" || !target.matches("input:not(dialog *)")) return;
    const results = byId("view");
    (results.querySelector(".current .face") ?? results.querySelector(".face") ?? results).focus();
  });
  addEventListener("paste", ({ clipboardData }) => {
    if (clipboardData.files.length) searchByImage(clipboardData.files[0]);
  });

  const veil = byId("dropping");
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    veil.hidden = false;
  });
  veil.addEventListener("dragleave", () => (veil.hidden = true));
  addEventListener("drop", (event) => {
    veil.hidden = true;
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    searchByImage(event.dataTransfer.files[0]);
  });
}
