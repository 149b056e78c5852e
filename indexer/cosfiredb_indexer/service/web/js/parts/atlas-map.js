// The atlas's map. It holds only a few thousand points, and asks for those in view once the view
// is at rest, so moving it costs the same whatever the size of the database.

import { ask, askSources, keyOf } from "../api.js";
import { button, el, iconButton } from "../dom.js";
import { count } from "../format.js";
import { memory } from "../store.js";
import { drawMap, onePerCell } from "./atlas-drawing.js";
import { showCloseLook } from "./close-look.js";
import { onGestures } from "./gestures.js";

const WHOLE = { x: 0.5, y: 0.5, span: 1.06 };
const LEAST_SPAN = 1e-4;
const [POINTS, BINS, PICTURES_KEPT] = [3000, 96, 1500];
const [REST_MS, DOUBLE_CLICK_MS, REACH_PX] = [150, 250, 20];
const LABEL = "Map of shapes. The arrows pan it, and plus and minus zoom.";

/** Announces "pick", with a `group` or a `region` as its `detail`. */
export class AtlasMap extends EventTarget {
  picked = {};
  #canvas = el("canvas", { tabindex: 0, role: "img", "aria-label": LABEL });
  #status = el("p", { role: "status" });
  #layers = []; // the first view that was loaded, and the latest
  #tiles = [];
  #sources = new Map();
  #targets = [];
  #dragged = null;
  #loading = new AbortController();
  #timers = {};

  /** `atlas` is the answer of /v1/atlas to `request`. */
  constructor(atlas, request) {
    super();
    Object.assign(this, { atlas, request: { ...request, atlas: atlas.atlas } });
    this.kept = memory(`atlas ${atlas.atlas}`);
    Object.assign(this.kept, { view: WHOLE, pictures: true, ...this.kept });
    this.#listenForPicks();
    onGestures(this.#canvas, (from, to, factor) => this.#move(from, to, factor));
    new ResizeObserver(() => this.#canvas.clientWidth && this.#moved()).observe(this.#canvas);
    const frame = el("div", { class: "viewer" }, this.#canvas, this.#zoomButtons());
    this.element = el("section", { class: "atlas-map" }, frame, this.#tools());
  }

  /** Show a `group` or a `region` as picked. */
  mark(picked) {
    this.picked = picked;
    this.#moved();
  }

  #zoomButtons() {
    const zoom = (factor) => () => this.#show({ ...this.kept.view, span: this.#span(factor) });
    return el(
      "div",
      { class: "zoom" },
      iconButton("plus", "Zoom in", { onclick: zoom(2) }),
      iconButton("minus", "Zoom out", { onclick: zoom(0.5) }),
      iconButton("again", "Whole map", { onclick: () => this.#show(WHOLE) }),
    );
  }

  #tools() {
    const oninput = ({ target }) => {
      this.kept.pictures = target.checked;
      this.#moved();
    };
    const box = el("input", { type: "checkbox", checked: this.kept.pictures, oninput });
    return el(
      "div",
      { class: "heading" },
      this.#status,
      el(
        "div",
        { class: "actions" },
        el("label", { class: "check" }, box, "Pictures"),
        button({ onclick: () => this.#pick({ region: this.#region }) }, "Pick all in view"),
      ),
    );
  }

  get #region() {
    const { x, y, span } = this.kept.view;
    return [x - span / 2, x + span / 2, y - span / 2, y + span / 2];
  }

  #span(factor) {
    return Math.min(Math.max(this.kept.view.span / factor, LEAST_SPAN), WHOLE.span);
  }

  /** From the window's pixels to shares of the canvas, right and up from its middle. */
  #shareAt([x, y]) {
    const { left, top, width, height } = this.#canvas.getBoundingClientRect();
    return [(x - left) / width - 0.5, 0.5 - (y - top) / height];
  }

  #move(from, to, factor) {
    const [{ x, y, span }, next] = [this.kept.view, this.#span(factor)];
    const moved = (middle, axis) => {
      const value = middle + this.#shareAt(from)[axis] * span - this.#shareAt(to)[axis] * next;
      return Math.min(Math.max(value, 0), 1);
    };
    this.#show({ x: moved(x, 0), y: moved(y, 1), span: next });
  }

  #show(view) {
    this.kept.view = view;
    this.#moved();
  }

  #later(name, work, delay) {
    clearTimeout(this.#timers[name]);
    this.#timers[name] = setTimeout(work, delay);
  }

  #moved() {
    this.#draw();
    this.#loading.abort();
    this.#canvas.ariaBusy = true;
    this.#later("load", () => this.#load(), REST_MS);
  }

  async #load() {
    if (!this.#canvas.isConnected) return;
    const [{ signal }, region] = [(this.#loading = new AbortController()), this.#region];
    try {
      const body = { ...this.request, region, limit: POINTS, bins: BINS };
      const {
        points: columns,
        density,
        ...answer
      } = await ask("v1/atlas/points", { body, signal });
      const points = columns.id.map((id, row) => ({
        key: keyOf({ id, survey: columns.survey[row] }),
        ...{ x: columns.x[row], y: columns.y[row], group: columns.group[row] },
      }));
      const layer = { region, points, density: answer.count > POINTS && density };
      this.#layers = [this.#layers[0] ?? layer, layer];
      this.#status.textContent = `${count(answer.count, "galaxy", "galaxies")} in view`;
      this.#draw();
      if (this.kept.pictures) await this.#loadPictures(points, signal);
    } catch (error) {
      if (!signal.aborted) this.#status.textContent = error.message;
    }
    if (!signal.aborted) this.#canvas.ariaBusy = false;
  }

  async #loadPictures(points, signal) {
    if (this.#sources.size > PICTURES_KEPT) this.#sources.clear();
    const { group } = this.picked;
    const shown = points.filter((point) => !group || point.group === group);
    const chosen = onePerCell(shown, this.kept.view, this.#canvas.clientWidth);
    const id = chosen.map(({ key }) => key).filter((key) => !this.#sources.has(key));
    const found = id.length
      ? (await askSources("v1/sources", "sources", { id }, signal)).sources
      : [];
    const decoded = async (source, row) => {
      const image = source.picture && el("img", { src: source.picture });
      await image?.decode();
      this.#sources.set(id[row], { source, image });
    };
    await Promise.all(found.map(decoded));
    const tiles = chosen.map((point) => ({ ...point, ...this.#sources.get(point.key) }));
    this.#tiles = tiles.filter(({ image }) => image);
    this.#draw();
  }

  #draw() {
    this.#timers.frame ??= requestAnimationFrame(() => {
      this.#timers.frame = null;
      this.#targets = drawMap(this.#canvas, {
        view: this.kept.view,
        groups: this.atlas.groups,
        layers: this.#layers,
        tiles: this.kept.pictures ? this.#tiles : [],
        group: this.picked.group,
        region: this.#dragged ?? this.picked.region,
      });
    });
  }

  #pick(detail) {
    this.dispatchEvent(new CustomEvent("pick", { detail }));
  }

  #onClick(x, y) {
    const apart = ({ at }) => Math.max(Math.abs(at[0] - x), Math.abs(at[1] - y));
    const under = this.#targets.findLast((target) => apart(target) <= target.radius);
    const near = this.#targets.filter((target) => apart(target) < REACH_PX);
    const target = under ?? near.sort((a, b) => apart(a) - apart(b))[0];
    if (target?.source) showCloseLook(target.source);
    else if (target) this.#pick({ group: target.group });
  }

  #listenForPicks() {
    const canvas = this.#canvas;
    const placeOf = ({ clientX, clientY }) => {
      const [{ x, y, span }, [right, up]] = [this.kept.view, this.#shareAt([clientX, clientY])];
      return [x + right * span, y + up * span];
    };
    let [pressed, corner] = [null, null];
    canvas.addEventListener("pointerdown", (event) => {
      [pressed, corner] = [event, event.shiftKey ? placeOf(event) : null];
      if (!corner) return;
      event.stopImmediatePropagation(); // This drag draws a region, and does not pan.
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!corner) return;
      const ends = (value, axis) => [value, corner[axis]].sort((a, b) => a - b);
      this.#dragged = placeOf(event).flatMap(ends);
      this.#draw();
    });
    canvas.addEventListener("lostpointercapture", () => {
      const region = this.#dragged;
      corner = this.#dragged = null;
      this.#draw();
      if (region && region[0] < region[1] && region[2] < region[3]) this.#pick({ region });
    });
    canvas.addEventListener("click", ({ clientX, clientY, offsetX, offsetY, detail }) => {
      const isStill = Math.hypot(clientX - pressed.clientX, clientY - pressed.clientY) < 5;
      const act = () => isStill && detail < 2 && this.#onClick(offsetX, offsetY);
      this.#later("click", act, DOUBLE_CLICK_MS);
    });
  }
}
