// Starting a search: by typing or sketching, or by choosing, dropping or pasting an image.

import { go, searchFor } from "../store.js";
import { ask, keyOf, server } from "../api.js";
import { button, byId, el, fill, isTaken, notice } from "../dom.js";
import { placeholders } from "./card.js";
import { cropButton } from "./crop.js";
import { showSketchPad } from "./sketch.js";
import { encode, keep } from "./uploads.js";
import { takeView } from "../view.js";

const WIDER_ARCSEC = 600;

export const chooseImage = () => byId("file").click();

async function attempt(title, work, remedies) {
  if (!server.info) return;
  document.querySelector("dialog")?.close();
  const { root, signal } = takeView();
  fill(root, placeholders());
  try {
    go(searchFor(await work(signal)));
  } catch (error) {
    if (!signal.aborted) fill(root, notice("alert", title, error.message, ...remedies(error)));
  }
}

/** The server knows the kinds' spellings, so it is asked. */
const isKind = (kind, signal) =>
  ask("v1/search", { body: { kind, k: 1 }, signal }).then(Boolean, () => false);

function searchByText(text, radius_arcsec = "") {
  const work = async (signal) => {
    try {
      const query = new URLSearchParams({ text, radius_arcsec });
      return { id: keyOf(await ask(`v1/resolve?${query}`, { signal })) };
    } catch (error) {
      if (error.status === 400 && (await isKind(text.trim(), signal))) return { kind: text.trim() };
      throw error;
    }
  };
  const widen = () => searchByText(text, WIDER_ARCSEC);
  attempt("No source found", work, (error) => [
    error.status === 404 &&
      !radius_arcsec &&
      button({ onclick: widen }, "Take the nearest within 10′"),
  ]);
}

function searchByImage(file, plane) {
  const original = { image: file, plane };
  const work = async (signal) => keep(await encode(original, signal), original);
  attempt("That image cannot be searched for", work, (error) => [
    /\bplanes?\b/.test(error.message) && planeChooser(file),
    cropButton(original),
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
  byId("sketch").addEventListener("click", () => server.info && showSketchPad());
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
