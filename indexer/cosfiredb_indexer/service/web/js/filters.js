// The filter bar. Its values live in the address.

import { changed, go, here } from "./address.js";
import { hasColumn, hasSurveys, server } from "./api.js";
import { button, el, icon } from "./dom.js";

const RANGES = [
  { name: "flux", column: "flux_mjy", label: "Flux, mJy" },
  { name: "size", column: "size_arcsec", label: "Size, arcsec" },
];
const NAMES = ["flux_min", "flux_max", "size_min", "size_max", "survey", "cone", "where"];

export const isFiltered = () => NAMES.some((name) => here().has(name));

export const clearFilters = () => go(changed(Object.fromEntries(NAMES.map((name) => [name, ""]))));

/** Return the filters as arguments of the API. */
export function filterArguments() {
  const address = here();
  const bounds = RANGES.flatMap(({ name, column }) =>
    [
      ["min", ">="],
      ["max", "<="],
    ]
      .map(([end, operator]) => [operator, parseFloat(address.get(`${name}_${end}`))])
      .filter(([, value]) => Number.isFinite(value))
      .map(([operator, value]) => `${column} ${operator} ${value}`),
  );
  const own = address.get("where");
  const where = [own && bounds.length ? `(${own})` : own, ...bounds].filter(Boolean).join(" and ");
  return { where: where || null, cone: address.get("cone"), survey: address.get("survey") };
}

const input = (name, attributes) =>
  el("input", {
    name,
    value: here().get(name),
    autocomplete: "off",
    spellcheck: "false",
    ...attributes,
  });

function range({ name, label }) {
  const end = (which) =>
    input(`${name}_${which}`, {
      type: "number",
      step: "any",
      placeholder: which,
      "aria-label": `${label}, ${which}`,
    });
  return el(
    "div",
    { class: "field" },
    label,
    el("span", { class: "range" }, end("min"), end("max")),
  );
}

function surveyChoice() {
  const option = (name) =>
    el("option", { value: name, selected: name === here().get("survey") }, name);
  const options = [
    el("option", { value: "" }, "All"),
    Object.keys(server.info.surveys).map(option),
  ];
  return el("label", { class: "field" }, "Survey", el("select", { name: "survey" }, options));
}

export function filterBar() {
  const apply = (event) => {
    event.preventDefault();
    go(changed(Object.fromEntries([...new FormData(event.target)].map(([k, v]) => [k, v.trim()]))));
  };
  const example = hasColumn("likely_class") ? "likely_class = 'FRII'" : "dec > 30";
  const columns = `Columns: ${server.info.columns.map((column) => column.name).join(", ")}`;
  const form = el(
    "form",
    { onsubmit: apply },
    RANGES.filter(({ column }) => hasColumn(column)).map(range),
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
  const open = isFiltered() || matchMedia("(width > 760px)").matches;
  return el(
    "details",
    { class: "filters", open },
    el("summary", {}, icon("filter"), "Filters"),
    form,
  );
}

/** Run a redraw, and leave the focus in the filter that had it. */
export function keepingFocus(root, redraw) {
  const name = document.activeElement.closest(".filters") && document.activeElement.name;
  redraw();
  if (name) root.querySelector(".filters form").elements[name]?.focus();
}
