// A close look at one source: its pixels beside the query's, why they match, and its record.

import { ask, send } from "../api.js";
import { button, el, fill, icon, showDialog } from "../dom.js";
import { degrees, flux, size } from "../format.js";
import { memory } from "../store.js";
import { facts, mainFacts, picture, searchLink } from "./card.js";
import { COLOURS, describeContours, STRETCHES } from "./pixels.js";
import { saveAnswer } from "./sharing.js";
import { formOf } from "./uploads.js";
import { Viewer } from "./viewer.js";

const named = ({ id, survey }) => ({ id, survey });

const tidy = (value) =>
  typeof value === "number" && !Number.isInteger(value) ? Number(value.toPrecision(10)) : value;

function wholeRecord({ record, units }) {
  const cells = Object.entries(record).filter(([name]) => name !== "query");
  const withUnit = ([name, value]) => [
    name,
    value == null ? "—" : `${tidy(value)} ${units[name] ?? ""}`,
  ];
  return el("details", {}, el("summary", {}, "All columns"), facts(cells.map(withUnit)));
}

/** The controls that all pictures share. The tab remembers them for the next source. */
function styleControls(viewers, isRendered) {
  const usual = { stretch: isRendered ? "linear" : "asinh", colours: "inferno", marks: true };
  const style = memory(`style ${isRendered ? "of pictures" : "of maps"}`);
  Object.assign(style, { ...usual, ...style });
  const cut = el("input", { type: "range", min: -2, max: 0, step: 0.05, value: 0 });
  const draw = () => viewers.forEach((viewer) => viewer.show({ ...style, cut: 10 ** cut.value }));
  const choice = (label, name, options) => {
    const option = (text) => el("option", { selected: text === style[name] }, text);
    const oninput = ({ target }) => (style[name] = target.value);
    const select = el("select", { oninput }, Object.keys(options).map(option));
    return el("label", { class: "field" }, label, select);
  };
  const check = (label, name) => {
    const oninput = ({ target }) => (style[name] = target.checked);
    const box = el("input", { type: "checkbox", checked: style[name] ?? false, oninput });
    return el("label", { class: "check" }, box, label);
  };
  draw();
  return el(
    "div",
    { class: "styles", oninput: draw },
    choice("Stretch", "stretch", STRETCHES),
    choice("Colours", "colours", COLOURS),
    el("label", { class: "field" }, "Upper cut", cut),
    check("Contours", "contours"),
    check("Positions", "marks"),
  );
}

function componentList({ components }) {
  const line = ({ id, flux_mjy: mjy, size_arcsec: arcsec }) =>
    el("li", {}, id, el("span", {}, [flux(mjy), size(arcsec)].filter(Boolean).join(" · ")));
  return (
    components.length > 1 && [
      el("h3", { class: "eyebrow" }, "Components"),
      el("ol", { class: "components" }, components.map(line)),
    ]
  );
}

function elsewhere({ links }) {
  const link = ([name, href]) => el("a", { href, target: "_blank", rel: "noreferrer" }, name);
  const all = Object.entries(links).map(link);
  return (
    all.length > 0 && [
      el("h3", { class: "eyebrow" }, "Find its host, on another site"),
      el("p", { class: "actions" }, all),
    ]
  );
}

function fitsButton(record) {
  const query = new URLSearchParams({ survey: record.survey });
  const onclick = () =>
    send(`v1/cutouts/${encodeURIComponent(record.id)}?${query}`)
      .then((response) => saveAnswer(response))
      .catch((error) => (problem.textContent = error.message));
  const problem = el("p", { class: "problem", role: "alert" });
  return [button({ onclick }, icon("download"), "FITS cutout"), problem];
}

function whyTheyMatch(record, query, signal) {
  const answer = el("div", { class: "why", role: "status", tabindex: -1 });
  async function explain() {
    fill(answer, "Finding the filters that they share…").focus();
    const other = { query_id: query.record.id, query_survey: query.record.survey };
    const body = query.original
      ? formOf({ ...query.original, ...named(record) })
      : { ...named(record), ...other };
    try {
      const { title, figure } = await ask("v1/explanation", { body, signal });
      const alt = `The filters that both sources answer to. ${title}`;
      fill(answer, el("div", { tabindex: 0 }, el("img", { src: figure, alt })));
      await answer.querySelector("img").decode();
      answer.scrollIntoView({ block: "nearest" });
    } catch (error) {
      fill(answer, error.message);
    }
  }
  if (!query.record.id && !query.original) {
    return fill(answer, "To see why they match, drop the query's image again.");
  }
  return fill(answer, button({ onclick: explain }, "Why they match"));
}

function figureOf(source, title, signal) {
  const caption = el("figcaption", {}, el("b", {}, title));
  const element = el("figure", {}, picture(source), caption);
  async function load() {
    if (!source.record.id) return null; // An upload has only the picture that the encoder made.
    try {
      const answer = await ask("v1/pictures", { body: named(source.record), signal });
      const viewer = new Viewer(answer, source.record.id);
      const origin = answer.is_original
        ? "Original pixels."
        : `From the thumbnail${answer.compass ? ", so north is rough" : ""}.`;
      caption.append(` ${origin} `, el("span", { class: "levels" }, describeContours(answer)));
      fill(element, viewer.element, caption);
      return viewer;
    } catch (error) {
      caption.append(` ${error.message}`);
      return null;
    }
  }
  return { element, loaded: load() };
}

/** `query` is the source or the upload that a search found this one for. */
export async function showCloseLook(source, query) {
  const [{ record }, closing] = [source, new AbortController()];
  const { signal } = closing;
  const figures = [
    figureOf(source, query ? "Hit." : "", signal),
    query && figureOf(query, `Query: ${query.record.id ?? "your image"}.`, signal),
  ].filter(Boolean);
  const [more, actions] = [el("div", { class: "stack" }), el("div", { class: "actions" })];
  const onclick = () => dialog.close();
  actions.append(searchLink(source, { class: "button", onclick }, icon("search"), "Find more"));
  const numbers = [
    ["Dissimilarity", record.dissimilarity?.toPrecision(3)],
    ...mainFacts(record),
    ["In degrees", degrees(record)],
  ];
  const elements = figures.map(({ element }) => element);
  const pictures = el("div", { class: "stack" }, el("div", { class: "figures" }, elements));
  const about = el("div", { class: "stack" }, facts(numbers), actions, more, wholeRecord(source));
  const dialog = showDialog(
    record.id,
    el("div", { class: "beside" }, pictures, about),
    query && whyTheyMatch(record, query, signal),
  );
  dialog.classList.add("close-look", query ? "pair" : "single");
  dialog.addEventListener("close", () => closing.abort());
  addEventListener("popstate", onclick, { signal });

  const viewers = await Promise.all(figures.map(({ loaded }) => loaded));
  const own = viewers[0]?.picture;
  if (viewers.some(Boolean)) {
    (query ? pictures : more).append(styleControls(viewers.filter(Boolean), own?.is_rendered));
  }
  if (own?.is_original) actions.append(...fitsButton(record));
  if (own) more.append(...[componentList(own), elsewhere(own)].filter(Boolean).flat());
}
