// The sketch pad.

import { button, el } from "../dom.js";
import { memory } from "../store.js";
import { ARROWS } from "./card.js";
import { pointOn, showQueryEditor } from "./understood.js";

const SIDE = 400;
const KEY_STEP = 10;
const HELP =
  "Draw the emission, and fill in the lobes. By keyboard, the arrows move the pen, " +
  "and Space puts it down or lifts it.";

function drawStrokes(canvas, strokes) {
  const context = canvas.getContext("2d");
  Object.assign(context, { fillStyle: "#fff", lineCap: "round", lineJoin: "round" });
  context.fillRect(0, 0, SIDE, SIDE);
  for (const { width, points } of strokes) {
    context.lineWidth = width;
    context.beginPath();
    context.moveTo(points[0][0] - 0.1, points[0][1]); // so that a tap leaves a dot
    for (const point of points) context.lineTo(...point);
    context.stroke();
  }
}

/** The tab keeps the drawing, so that it can be changed after a search. */
export function showSketchPad() {
  const strokes = (memory("sketch").strokes ??= []);
  const attributes = { width: SIDE, height: SIDE, tabindex: 0, "aria-label": "Sketch pad" };
  const canvas = el("canvas", { ...attributes, role: "application", autofocus: true });
  const pen = el("span", { class: "pen" });
  const width = el("input", { type: "range", min: 6, max: 48, value: 18, oninput: () => draw() });
  let [at, stroke] = [[SIDE / 2, SIDE / 2], null];

  function draw() {
    drawStrokes(canvas, strokes);
    const [left, top, across] = [...at, width.value].map((value) => `${(100 * value) / SIDE}%`);
    Object.assign(pen.style, { left, top, width: across });
  }

  function moveTo(point) {
    at = point.map((value) => Math.round(Math.min(Math.max(value, 0), SIDE)));
    stroke?.points.push(at);
    draw();
  }

  function putDown() {
    strokes.push((stroke = { width: width.valueAsNumber, points: [at] }));
    draw();
  }

  function lift() {
    stroke = null;
    draw();
    update();
  }

  function erase(count) {
    strokes.splice(-count);
    lift();
  }

  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    stroke = null;
    moveTo(pointOn(canvas, event));
    putDown();
  });
  canvas.addEventListener("pointermove", (event) => {
    if (event.buttons || !stroke) moveTo(pointOn(canvas, event));
  });
  for (const type of ["lostpointercapture", "blur"]) {
    canvas.addEventListener(type, () => stroke && lift());
  }
  canvas.addEventListener("keydown", (event) => {
    const step = ARROWS[event.key];
    if (step) moveTo(at.map((value, axis) => value + KEY_STEP * step[axis]));
    else if (event.key === " ") (stroke ? lift : putDown)();
    else return;
    event.preventDefault();
  });

  async function read() {
    if (!strokes.length) return null;
    const content = await new Promise((resolve) => canvas.toBlob(resolve));
    return { image: new File([content], "your sketch.png") };
  }

  const tools = el(
    "div",
    { class: "actions" },
    el("label", { class: "check" }, "Pen", width),
    button({ onclick: () => erase(1) }, "Undo"),
    button({ onclick: () => erase(Infinity) }, "Clear"),
  );
  const paper = el("div", { class: "paper" }, canvas, pen);
  draw();
  const editor = el("div", { class: "stack" }, paper, tools, el("p", {}, HELP));
  const update = showQueryEditor("Sketch a shape", editor, read);
}
