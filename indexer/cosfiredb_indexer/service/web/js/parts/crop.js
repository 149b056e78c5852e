// The crop box, which picks one source out of a figure.

import { button, el, icon, toast } from "../dom.js";
import { pointOn, showQueryEditor } from "./understood.js";

const EDGES = ["Left", "Top", "Right", "Bottom"];
const LEAST_PX = 8;

async function showCropBox({ image, crop }) {
  const bitmap = await createImageBitmap(image);
  const { width, height } = bitmap;
  const whole = [0, 0, width, height];
  const canvas = el("canvas", { width, height, role: "img", "aria-label": image.name });
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
  const frame = el("span", { class: "crop" });
  const fields = (crop ?? whole).map((value, edge) =>
    el("input", { type: "number", min: 0, max: whole[2 + (edge % 2)], value }),
  );
  const box = () => fields.map((field) => field.valueAsNumber || 0);

  function draw() {
    const [left, top, right, bottom] = box();
    const margins = [top / height, 1 - right / width, 1 - bottom / height, left / width];
    frame.style.inset = margins.map((share) => `${100 * share}%`).join(" ");
  }

  function set(edges) {
    edges.forEach((value, edge) => (fields[edge].value = Math.round(value)));
    draw();
    update();
  }

  let start = null;
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    start = pointOn(canvas, event);
  });
  canvas.addEventListener("lostpointercapture", () => (start = null));
  canvas.addEventListener("pointermove", (event) => {
    const end = pointOn(canvas, event);
    if (!start || end.some((value, axis) => Math.abs(value - start[axis]) < LEAST_PX)) return;
    const corner = (pick) => end.map((value, axis) => pick(value, start[axis]));
    set([...corner(Math.min), ...corner(Math.max)]);
  });

  const oninput = () => {
    draw();
    update();
  };
  const numbers = el(
    "div",
    { class: "edges", oninput },
    fields.map((field, edge) => el("label", { class: "field" }, EDGES[edge], field)),
    button({ onclick: () => set(whole) }, "All"),
  );
  const editor = el(
    "div",
    { class: "stack" },
    el("div", { class: "paper" }, canvas, frame),
    numbers,
    el("p", {}, "Drag a box with the source in its middle, or type its edges in pixels."),
  );
  draw();
  const update = showQueryEditor(`Crop ${image.name}`, editor, () => ({ image, crop: box() }));
}

/** Return a button if the upload is a picture. A FITS file has no crop box. */
export function cropButton(original) {
  const onclick = () => showCropBox(original).catch(() => toast("That picture cannot be shown."));
  const isPicture = ["image/png", "image/jpeg"].includes(original?.image.type);
  return isPicture && button({ onclick }, icon("crop"), "Crop");
}
