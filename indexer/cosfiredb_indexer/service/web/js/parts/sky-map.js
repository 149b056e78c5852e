// Where a list's sources lie. Pointing at a card lights its dot, and a click on a dot selects it.

import { button, el, fill, iconButton, svg } from "../dom.js";
import { degrees, isPlaced } from "../format.js";
import { memory, screenMemory } from "../store.js";
import { onGestures } from "./gestures.js";
import {
  GALACTIC_PLANE,
  graticule,
  HEIGHT,
  holding,
  projection,
  SCALES,
  WIDTH,
} from "./projection.js";

const MIDDLE = [WIDTH / 2, HEIGHT / 2];
const WHOLE_SKY = { centre: { ra: 180, dec: 0 }, scale: SCALES[0] };
const BUTTON_ZOOM = 3;

export class SkyMap {
  #dots = new Map();
  #kept = screenMemory();
  #frame = null;
  #layers = { grid: svg("g"), dots: svg("g"), marks: svg("g") };
  #chart = svg(
    "svg",
    {
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
      role: "img",
      tabindex: 0,
      "aria-label": "The sources on the sky",
    },
    Object.values(this.#layers),
  );

  constructor(list, query) {
    this.list = list;
    this.query = query && isPlaced(query) ? query : null;
    const tools = [
      button({ onclick: () => this.#show(null) }, "Fit"),
      button({ onclick: () => this.#show(WHOLE_SKY) }, "All sky"),
      iconButton("plus", "Zoom in", { onclick: () => this.#zoom(BUTTON_ZOOM) }),
      iconButton("minus", "Zoom out", { onclick: () => this.#zoom(1 / BUTTON_ZOOM) }),
    ];
    const panel = memory("sky map");
    this.element = el(
      "details",
      {
        class: "panel sky",
        hidden: true,
        open: panel.isOpen ?? matchMedia("(width > 760px)").matches,
        ontoggle: () => (panel.isOpen = this.element.open),
      },
      el("summary", { class: "eyebrow" }, "On the sky"),
      el("div", { class: "switch" }, tools),
      this.#chart,
    );
    onGestures(this.#chart, (from, to, factor) =>
      this.#move(this.#inBox(from), this.#inBox(to), factor),
    );
    list.addEventListener("rows", () => this.#addDots());
    list.addEventListener("select", () => this.#drawMarks());
  }

  #addDots() {
    for (const source of this.list.sources) {
      const { record, element } = source;
      if (this.#dots.has(source) || !isPlaced(record)) continue;
      const title = svg("title", {}, `${record.rank}. ${record.id}  ${degrees(record)}`);
      const dot = svg(
        "circle",
        { class: "dot", onclick: () => this.list.select(source, { focus: true }) },
        title,
      );
      const light = (isLit) => () =>
        [element, dot].forEach((part) => part.classList.toggle("lit", isLit));
      for (const part of [element, dot]) {
        part.addEventListener("pointerenter", light(true));
        part.addEventListener("pointerleave", light(false));
      }
      this.#dots.set(source, dot);
      this.#layers.dots.prepend(dot);
    }
    this.element.hidden = !this.#dots.size;
    if (!this.#dots.size) return;
    this.fitted = holding(
      [...this.#dots.keys()].map(({ record }) => record).concat(this.query ?? []),
    );
    this.#draw();
  }

  get #view() {
    return this.#kept.sky ?? this.fitted;
  }

  #inBox([x, y]) {
    const point = new DOMPoint(x, y).matrixTransform(this.#chart.getScreenCTM().inverse());
    return [point.x, point.y];
  }

  #show(view) {
    this.#kept.sky = view;
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => this.#draw());
  }

  #move(from, to, factor) {
    const old = this.#view;
    const scale = Math.min(Math.max(old.scale * factor, SCALES[0]), SCALES[1]);
    const middle = from.map(
      (value, axis) => value + ((MIDDLE[axis] - to[axis]) * old.scale) / scale,
    );
    this.#show({ centre: projection(old).unproject(middle) ?? old.centre, scale });
  }

  /** Zoom on the selected source or else the nearest: between two fields, the middle is empty. */
  #zoom(factor) {
    const { project } = projection(this.#view);
    const offset = (at) => Math.hypot(at[0] - MIDDLE[0], at[1] - MIDDLE[1]);
    const sources = this.#dots.has(this.list.selected)
      ? [this.list.selected]
      : [...this.#dots.keys()];
    const target = sources
      .map(({ record }) => project(record))
      .reduce((a, b) => (offset(b) < offset(a) ? b : a));
    this.#move(factor > 1 ? target : MIDDLE, MIDDLE, factor);
  }

  #draw() {
    const { project } = projection(this.#view);
    const { lines, labels } = graticule(this.#view);
    const path = (line, kind) => {
      // Near the point opposite the centre, a line jumps across the map.
      const jumps = (a, b) => !a || Math.hypot(a[0] - b[0], a[1] - b[1]) > this.#view.scale;
      const steps = line
        .map(project)
        .map((at, n, all) => `${jumps(all[n - 1], at) ? "M" : "L"}${at}`);
      return svg("path", { class: kind, d: steps.join("") });
    };
    fill(
      this.#layers.grid,
      lines.map((line) => path(line, "grid")),
      this.#view.scale < WIDTH && path(GALACTIC_PLANE, "plane"),
      labels.map(({ text, at: [x, y], anchor }) =>
        svg("text", { x, y, "text-anchor": anchor }, text),
      ),
    );
    for (const [place, [{ record }, dot]] of [...this.#dots].entries()) {
      const [[cx, cy], share] = [project(record), place / this.#dots.size];
      for (const [name, value] of Object.entries({ cx, cy, r: 4.2 - 1.8 * share }))
        dot.setAttribute(name, value);
      dot.style.setProperty("--share", `${Math.round(100 * share)}%`);
    }
    this.#drawMarks();
  }

  #drawMarks() {
    if (!this.#dots.size) return;
    const [{ project }, { selected }] = [projection(this.#view), this.list];
    const [cx, cy] = this.#dots.has(selected) ? project(selected.record) : [];
    fill(
      this.#layers.marks,
      this.query &&
        svg("path", { class: "cross", d: `M${project(this.query)}m-9 0h6m6 0h6m-9-9v6m0 6v6` }),
      cx !== undefined && svg("circle", { class: "ring", cx, cy, r: 7 }),
    );
  }
}
