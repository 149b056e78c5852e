// Where the hits lie. Pointing at a card lights its dot, and the other way round.

import { button, el, fill, svg } from "./dom.js";
import { degrees, isPlaced } from "./format.js";
import { field, HEIGHT, wholeSky, WIDTH } from "./projections.js";

export class SkyMap {
  element = el("section", { class: "panel sky", hidden: true });
  #hits = [];
  #query = null;
  #wantsWholeSky = false;

  add(record, card) {
    if (!isPlaced(record)) return;
    const focus = () => card.querySelector(".face").focus();
    const title = svg("title", {}, `${record.rank}. ${record.id}  ${degrees(record)}`);
    const dot = svg("circle", { class: "dot", onclick: focus }, title);
    const light = (isLit) => () => [card, dot].forEach((one) => one.classList.toggle("lit", isLit));
    for (const one of [card, dot]) {
      for (const type of ["pointerenter", "focusin"]) one.addEventListener(type, light(true));
      for (const type of ["pointerleave", "focusout"]) one.addEventListener(type, light(false));
    }
    this.#hits.push({ record, dot });
  }

  setQuery(record) {
    this.#query = isPlaced(record) ? record : null;
    this.draw();
  }

  #choice(name, isWholeSky, isShown, disabled) {
    const choose = () => {
      this.#wantsWholeSky = isWholeSky;
      this.draw();
      this.element.querySelector("[aria-pressed=true]").focus();
    };
    return button({ "aria-pressed": String(isShown), disabled, onclick: choose }, name);
  }

  draw() {
    const points = [...this.#hits.map(({ record }) => record), this.#query].filter(Boolean);
    this.element.hidden = !this.#hits.length;
    if (!this.#hits.length) return;
    const close = field(points);
    const isClose = Boolean(close) && !this.#wantsWholeSky;
    const { project, lines, labels, plane } = isClose ? close : wholeSky();
    const path = (line, kind) => svg("path", { class: kind, d: `M${line.map(project).join("L")}` });

    const dots = this.#hits.map(({ record, dot }, place) => {
      const [x, y] = project(record);
      const share = place / this.#hits.length;
      const radius = (isClose ? 4.2 : 3) - 1.6 * share;
      for (const [name, value] of Object.entries({ cx: x, cy: y, r: radius }))
        dot.setAttribute(name, value);
      dot.style.setProperty("--share", `${Math.round(100 * share)}%`);
      return dot;
    });
    const cross = this.#query && `M${project(this.#query)}m-9 0h6m6 0h6m-9-9v6m0 6v6`;
    const chart = svg(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "The sources on the sky" },
      lines.map((line) => path(line, "grid")),
      plane && path(plane, "plane"),
      labels.map(({ text, at: [x, y], anchor }) =>
        svg("text", { x, y, "text-anchor": anchor }, text),
      ),
      dots.reverse(),
      cross && svg("path", { class: "cross", d: cross }),
    );
    const choices = [
      this.#choice("Field", false, isClose, !close),
      this.#choice("All sky", true, !isClose, false),
    ];
    fill(
      this.element,
      el(
        "header",
        {},
        el("h2", { class: "eyebrow" }, "On the sky"),
        el("div", { class: "switch" }, choices),
      ),
      chart,
      el(
        "p",
        {},
        plane
          ? "ICRS. The dashes are the Galactic plane."
          : "ICRS, east to the left. Brighter dots rank higher.",
      ),
    );
  }
}
