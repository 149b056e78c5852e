// A dialog for making a query's picture, beside what the encoder understands of it.

import { button, el, fill, icon, showDialog } from "../dom.js";
import { go, searchFor } from "../store.js";
import { picture } from "./card.js";
import { encode, keep } from "./uploads.js";

const PAUSE_MS = 250;

/** Return a pointer's place in a canvas's own pixels, kept inside it. */
export function pointOn(canvas, { clientX, clientY }) {
  const { left, top, width, height } = canvas.getBoundingClientRect();
  const within = (share) => Math.min(Math.max(share, 0), 1);
  return [
    canvas.width * within((clientX - left) / width),
    canvas.height * within((clientY - top) / height),
  ];
}

/**
 * `read()` gives the picture as `encode` takes it, or null while there is none.
 * Return a function to call whenever the picture changes.
 */
export function showQueryEditor(title, editor, read) {
  const shown = el("div", { class: "understood", role: "status" });
  const search = button({ class: "primary" }, icon("search"), "Search");
  let [asking, timer] = [new AbortController(), null];

  async function preview({ signal }) {
    const original = await read();
    if (!original) return fill(shown, el("p", {}, "Nothing yet."));
    try {
      const upload = await encode(original, signal);
      const notes = upload.notes.length ? upload.notes : ["The picture was taken as it is."];
      const lines = notes.map((text) => el("p", {}, text));
      fill(shown, picture({ picture: upload.thumbnail }), lines);
      search.disabled = false;
      search.onclick = () => {
        dialog.close();
        go(searchFor(keep(upload, original)));
      };
    } catch (error) {
      if (!signal.aborted) fill(shown, el("p", { class: "problem" }, error.message));
    }
  }

  function stop() {
    asking.abort();
    clearTimeout(timer);
  }

  function update() {
    stop();
    const own = (asking = new AbortController());
    search.disabled = shown.ariaBusy = true;
    timer = setTimeout(() => preview(own).then(() => (shown.ariaBusy = own !== asking)), PAUSE_MS);
  }

  const heading = el("h3", { class: "eyebrow" }, "What the encoder understood");
  const result = el("div", { class: "stack" }, heading, shown, search);
  const dialog = showDialog(title, el("div", { class: "beside" }, editor, result));
  dialog.classList.add("editor");
  dialog.addEventListener("close", stop);
  update();
  return update;
}
