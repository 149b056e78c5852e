// The filter bar. Applied values live in the address, and typed ones in the screen's memory.

import { hasColumn, hasSurveys, server } from "../api.js";
import { button, el, icon } from "../dom.js";
import { changed, currentProject, currentView, go, here, screenMemory } from "../store.js";

const RANGES = [
  { name: "flux", column: "flux_mjy", label: "Flux, mJy" },
  { name: "size", column: "size_arcsec", label: "Size, arcsec" },
  { name: "given", column: "given", label: "Your score" },
];
const ENDS = ["min", "max"];
const NAMES = [
  ...RANGES.flatMap(({ name }) => ENDS.map((end) => `${name}_${end}`)),
  "survey",
  "cone",
  "where",
];

export const isFiltered = () => NAMES.some((name) => here().has(name));

const clearFilters = () => go(changed(Object.fromEntries(NAMES.map((name) => [name, ""]))));

export const clearButton = () =>
  isFiltered() && button({ onclick: clearFilters }, "Clear the filters");

/** The values in the bar, applied or not. */
const typedFilters = () => screenMemory().typed ?? {};

/** Return the applied filters as arguments of the API. The server puts the parts together. */
export function filterArguments() {
  const address = here();
  const number = (text) => (Number.isFinite(parseFloat(text)) ? parseFloat(text) : null);
  const ranges = RANGES.map(({ name, column }) => [
    column,
    ENDS.map((end) => number(address.get(`${name}_${end}`))),
  ]);
  return {
    ranges: Object.fromEntries(ranges.filter(([, ends]) => ends.some((end) => end !== null))),
    given_in: currentProject(),
    ...Object.fromEntries(["where", "cone", "survey"].map((name) => [name, address.get(name)])),
  };
}

const valueOf = (name) => typedFilters()[name] ?? here().get(name);

const input = (name, attributes) =>
  el("input", {
    name,
    value: valueOf(name),
    autocomplete: "off",
    spellcheck: "false",
    ...attributes,
  });

function range({ name, label }) {
  const box = (end) =>
    input(`${name}_${end}`, {
      type: "number",
      step: "any",
      placeholder: end,
      "aria-label": `${label}, ${end}`,
    });
  return el(
    "div",
    { class: `field ${name}-range` },
    label,
    el("span", { class: "range" }, ENDS.map(box)),
  );
}

function surveyChoice() {
  const option = (name) =>
    el("option", { value: name, selected: name === valueOf("survey") }, name);
  const options = [
    el("option", { value: "" }, "All"),
    Object.keys(server.info.surveys).map(option),
  ];
  return el("label", { class: "field" }, "Survey", el("select", { name: "survey" }, options));
}

export function filterBar() {
  const keep = ({ target }) => {
    screenMemory().typed = { ...typedFilters(), [target.name]: target.value.trim() };
  };
  const apply = (event) => {
    event.preventDefault();
    applyFilters();
  };
  const isOffered = ({ name, column }) =>
    name === "given" ? currentView() === "anomalies" : hasColumn(column);
  const example = hasColumn("likely_class") ? "likely_class = 'FRII'" : "dec > 30";
  const columns = `Columns: ${server.info.columns.map((column) => column.name).join(", ")}`;
  const form = el(
    "form",
    { onsubmit: apply, oninput: keep },
    RANGES.filter(isOffered).map(range),
    hasSurveys() && surveyChoice(),
    el("label", { class: "field grow" }, "Cone", input("cone", { placeholder: "RA Dec 30arcmin" })),
    el(
      "label",
      { class: "field grow more" },
      "Condition",
      input("where", { placeholder: example, title: columns }),
    ),
    button({ type: "submit", name: "apply" }, "Apply"),
    isFiltered() && button({ class: "quiet", onclick: clearFilters }, "Clear"),
  );
  const open =
    isFiltered() || screenMemory().typed != null || matchMedia("(width > 760px)").matches;
  return el(
    "details",
    { class: "filters", open },
    el("summary", {}, icon("filter"), "Filters"),
    form,
  );
}

/** Make a new list with the values in the bar, and with any other changes to the address. */
export function applyFilters(changes = {}) {
  const address = changed({ ...typedFilters(), ...changes });
  delete screenMemory().typed; // On Back, the bar must show the filters of the list below it.
  go(address);
}

/** Run a redraw, and leave the focus in the filter that had it. */
export function keepingFocus(root, draw) {
  const name = document.activeElement.closest(".filters") && document.activeElement.name;
  draw();
  if (name) root.querySelector(".filters form").elements[name]?.focus();
}
