// Sources as cards.

import { searchFor } from "../store.js";
import { hasSurveys, keyOf, server } from "../api.js";
import { el, iconButton } from "../dom.js";
import { degrees, flux, sexagesimal, size } from "../format.js";
import { showCloseLook } from "./close-look.js";

export const ARROWS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

export const picture = (source) =>
  source.picture
    ? el("img", { class: "picture", src: source.picture, alt: "", draggable: "false" })
    : el("span", { class: "picture blank" }, "No picture");

export const searchLink = (source, attributes, ...children) =>
  el("a", { href: searchFor({ id: keyOf(source.record) }), ...attributes }, ...children);

export function facts(pairs) {
  const known = pairs.filter(([, value]) => value != null && value !== "");
  const rows = known.map(([name, value]) => [el("dt", {}, name), el("dd", {}, String(value))]);
  return el("dl", { class: "facts" }, rows);
}

const likelyClass = ({ likely_class: name, class_probability: chance }) =>
  name && (chance == null ? String(name) : `${name} ${Math.round(100 * chance)}%`);

export const mainFacts = (record) => [
  ["Likely class", likelyClass(record)],
  ["Components", record.n_components > 1 ? record.n_components : null],
  ["Galaxy", record.object_id === record.id ? null : record.object_id],
  ["Flux", flux(record.flux_mjy)],
  ["Size", size(record.size_arcsec)],
  ["Position", sexagesimal(record)],
  ["Survey", hasSurveys() ? record.survey : null],
];

function distanceLine({ distance, dissimilarity }) {
  // Unrelated codes differ in about half their bits.
  const bar = el("meter", {
    max: 1,
    value: 1 - (2 * distance) / server.info.bits,
    "aria-hidden": "true",
  });
  const title = `Hamming distance: ${distance} of ${server.info.bits} bits differ`;
  return el(
    "p",
    { class: "measure", title },
    dissimilarity == null
      ? [el("span", {}, "distance ", el("b", {}, distance)), bar]
      : el("span", {}, "dissimilarity ", el("b", {}, dissimilarity.toPrecision(3))),
  );
}

/**
 * `face` is the card's main control: by default, a link to search from the source.
 * `query` is what its close look shows beside it.
 */
export function card(source, { tools = [], face, measure, query } = {}) {
  const { record } = source;
  const label = `Search from ${record.id}`;
  const parts = record.n_components > 1 && `${record.n_components} parts`;
  const onclick = () => showCloseLook(source, query);
  const details = iconButton("enlarge", "Close look", { class: "closer", onclick });
  return el(
    "li",
    { class: "card" },
    el(
      "div",
      { class: "frame" },
      face ??
        searchLink(source, { class: "face", title: label, "aria-label": label }, picture(source)),
      record.rank && el("span", { class: "rank" }, record.rank),
      record.likely_class &&
        el("span", { class: "kind", title: "Likely class" }, likelyClass(record)),
      el("div", { class: "tools" }, tools, details),
    ),
    el(
      "div",
      { class: "caption" },
      el("h3", { title: record.id }, record.id),
      measure ?? (record.distance != null && distanceLine(record)),
      el(
        "p",
        {},
        [flux(record.flux_mjy), size(record.size_arcsec), parts, hasSurveys() && record.survey]
          .filter(Boolean)
          .join(" · "),
      ),
      el("p", { class: "position" }, degrees(record)),
    ),
  );
}

/** Return the place that an arrow key leads to in a grid, or undefined for another key. */
export function stepFrom(grid, place, key) {
  if (!ARROWS[key]) return undefined;
  const [across, down] = ARROWS[key];
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const next = place + across + down * columns;
  return grid.children[next] ? next : place;
}

export function gallery(cards) {
  const move = (event) => {
    const place = [...grid.children].indexOf(event.target.closest(".card"));
    const next = event.altKey ? undefined : stepFrom(grid, place, event.key);
    if (next === undefined) return;
    event.preventDefault();
    grid.children[next].querySelector(".face").focus({ preventScroll: true, focusVisible: true });
    grid.children[next].scrollIntoView({ block: "nearest" });
  };
  const grid = el("ol", { class: "gallery", onkeydown: move }, cards);
  return grid;
}

export function placeholders(number = 18) {
  const blank = () =>
    el(
      "li",
      { class: "card waiting" },
      el("div", { class: "picture" }),
      el("div", { class: "caption" }, el("h3"), el("p"), el("p")),
    );
  const attributes = { class: "gallery", "aria-busy": "true", "aria-label": "Loading" };
  return el("ol", attributes, Array.from({ length: number }, blank));
}
