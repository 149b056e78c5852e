// One source's pixels to pan and zoom, with contours, scale, beam, compass and components.

import { el, fill, iconButton, svg } from "../dom.js";
import { contourLevels, contourPath, decode, paint } from "./pixels.js";
import { onGestures } from "./gestures.js";

const SIDE = 400; // of the drawing over the picture, in its own units
const LEAST_PIXELS = 12;
const ANGLES = [
  [3600, "°"],
  [60, "′"],
  [1, "″"],
];

function roundDown(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [5, 2, 1].find((step) => step === 1 || step * power <= value);
}

/** Return a round length, as a share of the picture's side and in words. */
function barOf({ width_arcsec: arcsec, beam }, most) {
  if (arcsec) {
    const [unit, sign] = ANGLES.find(([unit]) => unit <= most * arcsec) ?? ANGLES.at(-1);
    const length = roundDown((most * arcsec) / unit);
    return [(length * unit) / arcsec, `${Number(length.toPrecision(1))}${sign}`];
  }
  const width = Math.sqrt(beam.major * beam.minor);
  const beams = roundDown(Math.max(most / width, 1));
  return [beams * width, beams === 1 ? "1 beam" : `${beams} beams`];
}

function scaleBar(picture, span) {
  const [share, label] = barOf(picture, span / 3);
  const [right, length, y] = [SIDE - 14, (SIDE * share) / span, SIDE - 14];
  return svg(
    "g",
    { class: "bar" },
    svg("path", { d: `M${right - length} ${y}H${right}` }),
    svg("text", { x: right - length / 2, y: y - 12 }, picture.is_scale_rough && "≈", label),
  );
}

function beamShape({ major, minor, angle_deg: angle }, span) {
  const [rx, ry] = [major, minor].map((axis) => (SIDE * axis) / span / 2);
  const transform = `translate(${12 + rx} ${SIDE - 12 - rx}) rotate(${-angle})`;
  return svg("ellipse", { class: "beam", rx, ry, transform }, svg("title", {}, "The beam"));
}

function compass({ north, east }) {
  const arm = (name, [across, down]) => [
    svg("path", { d: `M0 0L${22 * across} ${22 * down}` }),
    svg("text", { x: 31 * across, y: 31 * down }, name),
  ];
  const where = { class: "compass", transform: "translate(44 44)" };
  return svg("g", where, arm("N", north), arm("E", east));
}

/** `picture` is an answer of /v1/pictures. */
export class Viewer {
  #canvas = el("canvas");
  #contours = svg("path", { class: "contours" });
  #marks = svg("g");
  #style = {};

  constructor(picture, name) {
    this.picture = { ...picture, values: decode(picture.pixels) };
    this.view = { x: 0.5, y: 0.5, span: picture.source_share };
    const drawing = svg("svg", { viewBox: `0 0 ${SIDE} ${SIDE}` }, this.#contours, this.#marks);
    const label = `Picture of ${name}. The arrows pan it, and plus and minus zoom.`;
    const attributes = { class: "stage", tabindex: 0, role: "img", "aria-label": label };
    const stage = el("div", attributes, this.#canvas, drawing);
    onGestures(stage, (from, to, factor) => {
      const box = stage.getBoundingClientRect();
      const share = ([x, y]) => [
        (x - box.left) / box.width - 0.5,
        (y - box.top) / box.height - 0.5,
      ];
      this.#move(share(from), share(to), factor);
    });
    const zoom = (sign, label, factor) =>
      iconButton(sign, label, { onclick: () => this.#move([0, 0], [0, 0], factor) });
    const tools = [zoom("plus", "Zoom in", 1.5), zoom("minus", "Zoom out", 1 / 1.5)];
    this.element = el("div", { class: "viewer" }, stage, el("div", { class: "zoom" }, tools));
  }

  #move(from, to, factor) {
    const { x, y, span } = this.view;
    const next = Math.min(Math.max(span / factor, LEAST_PIXELS / this.picture.side), 1);
    const moved = (middle, axis) =>
      Math.min(Math.max(middle + from[axis] * span - to[axis] * next, next / 2), 1 - next / 2);
    this.view = { x: moved(x, 0), y: moved(y, 1), span: next };
    this.#place();
  }

  /** `style` has a `stretch`, `colours`, a `cut`, and whether to draw `contours` and `marks`. */
  show(style) {
    this.#style = style;
    paint(this.#canvas, this.picture, style);
    if (style.contours && !this.#contours.hasAttribute("d")) {
      const paths = contourLevels(this.picture).map((level) => contourPath(this.picture, level));
      this.#contours.setAttribute("d", paths.join(""));
    }
    this.#contours.toggleAttribute("hidden", !style.contours);
    this.#place();
  }

  #place() {
    const { picture } = this;
    const { x, y, span } = this.view;
    const [left, top] = [x - span / 2, y - span / 2];
    this.#canvas.style.transform = `scale(${1 / span}) translate(${-100 * left}%, ${-100 * top}%)`;
    const inPixels = `scale(${SIDE / span}) translate(${-left} ${-top}) scale(${1 / picture.side})`;
    this.#contours.setAttribute("transform", inPixels);
    const cross = ({ position }, row) => {
      if (!position) return null;
      const [across, down] = [position[0] - left, position[1] - top].map(
        (at) => (SIDE * at) / span,
      );
      return svg(
        "g",
        { class: "component", transform: `translate(${across} ${down})` },
        svg("path", { d: "M-9 0h5m8 0h5M0 -9v5m0 8v5" }),
        picture.components.length > 1 && svg("text", { x: 12, y: -11 }, row + 1),
      );
    };
    fill(
      this.#marks,
      this.#style.marks && picture.components.map(cross),
      (picture.width_arcsec || picture.beam) && scaleBar(picture, span),
      picture.beam && beamShape(picture.beam, span),
      picture.compass && compass(picture.compass),
    );
  }
}
