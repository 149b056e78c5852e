// The anomalies: a ranking to walk through, score and rank again.

import { changed, go, here, refresh } from "./address.js";
import { ask, askSources, keyOf, server } from "./api.js";
import { button, el, fill, icon, isTaken, notice, toast } from "./dom.js";
import { clearFilters, filterArguments, filterBar, isFiltered, keepingFocus } from "./filters.js";
import { count } from "./format.js";
import { card, picture, placeholders, stepFrom } from "./gallery.js";
import { judgingPanel } from "./judging.js";
import { Labels, SCORES } from "./labels.js";
import { downloadButton, linkButton } from "./sharing.js";
import { setTitle } from "./view.js";

const SHOWN = 60;
const ORDERS = {
  unusual: { name: "Most unusual", path: "v1/anomalies", measure: "anomaly" },
  next: { name: "To score next", path: "v1/anomalies/next", measure: "interest", learns: true },
  best: { name: "Most interesting", path: "v1/anomalies", measure: "interest", learns: true },
};

function orderSwitch(chosen, labels) {
  const choice = ([key, { name }]) =>
    button(
      {
        "aria-pressed": String(key === chosen),
        onclick: () => labels.saved.then(() => go(changed({ order: key }))),
      },
      name,
    );
  return el("div", { class: "switch large" }, Object.entries(ORDERS).map(choice));
}

function projectField(project, projects) {
  const choose = ({ target }) => go(changed({ project: target.value.trim() }));
  const known = Object.keys(projects).map((value) => el("option", { value }));
  const input = el("input", { value: project, list: "projects", onchange: choose });
  return el(
    "label",
    { class: "project" },
    "Project",
    input,
    el("datalist", { id: "projects" }, known),
  );
}

/** Show the ranking, with one source under the eye. Return the handler of its keys. */
function walk(sources, order, labels, { results, aside }) {
  let place = 0;
  const scored = []; // The rows, in the order of their scoring.
  const badges = sources.map(() => el("span", { class: "given" }));
  const cards = sources.map((source, row) => {
    const label = `Look at ${source.record.id}`;
    const face = button(
      { class: "face", "aria-label": label, onclick: () => look(row, { reveal: true }) },
      picture(source),
      badges[row],
    );
    const { score } = source.record;
    const measure = el(
      "p",
      { class: "measure" },
      el("span", {}, `${order.measure} `, el("b", {}, score == null ? "—" : score.toPrecision(4))),
    );
    return card(source, { face, measure });
  });
  const grid = el("ol", { class: "gallery" }, cards);

  function drawScores() {
    for (const [row, badge] of badges.entries()) {
      const given = labels.of(sources[row].record);
      badge.textContent = given == null ? "" : `scored ${given}`;
    }
    for (const one of aside.querySelectorAll(".scale button")) {
      one.setAttribute("aria-pressed", Number(one.value) === labels.of(sources[place].record));
    }
  }

  function look(row, { focus = false, reveal = false } = {}) {
    cards[place].classList.remove("current");
    place = row;
    cards[place].classList.add("current");
    fill(aside, judgingPanel(sources[place], score));
    drawScores();
    if (focus) cards[place].querySelector(".face").focus();
    else if (reveal) aside.querySelector(".lead").scrollIntoView({ block: "nearest" });
  }

  function score(value, options) {
    if (!labels.set(sources[place].record, value)) return;
    scored.push(place);
    if (place + 1 < sources.length) look(place + 1, options);
    else toast("That was the last one here. Re-rank to see more.");
  }

  /** Scoring moves on, so on a source with no score this returns to the latest one given. */
  function unscore() {
    const row = [...scored, place].findLast((one) => labels.of(sources[one].record) != null);
    if (row !== undefined && labels.set(sources[row].record, null)) look(row, { focus: true });
  }

  labels.addEventListener("change", drawScores);
  fill(results, grid);
  // Starting on a source that has a score would let the next key replace it.
  const unscored = sources.findIndex(({ record }) => labels.of(record) == null);
  look(order === ORDERS.best ? 0 : Math.max(unscored, 0));
  return (event) => {
    const next = stepFrom(grid, place, event.key);
    if (next !== undefined) look(next, { focus: true });
    else if (SCORES.map(String).includes(event.key) && !event.repeat)
      score(Number(event.key), { focus: true });
    else if (["Backspace", "Delete"].includes(event.key) && !event.repeat) unscore();
    else if (event.key === "s")
      go(changed({ id: keyOf(sources[place].record) }, new URLSearchParams()));
    else return;
    event.preventDefault();
  };
}

export async function showAnomalies(root, signal) {
  setTitle("Anomalies");
  const project = here().get("project") ?? "default";
  const chosen = Object.keys(ORDERS).find((key) => key === here().get("order")) ?? "unusual";
  const order = ORDERS[chosen];
  const { limits } = server.info;
  const { projects } = await ask("v1/projects", { signal });
  const labels = new Labels(project);
  if (Object.hasOwn(projects, project)) await labels.load(signal);

  const request = { ...filterArguments(), ...(order.learns && { project }) };
  const top = Math.min(SHOWN, limits.k, limits.thumbnails);
  const rerank = () =>
    labels.saved.then(() => go(changed({ order: chosen === "best" ? "best" : "next" })));
  const summary = el("p", { class: "summary", role: "status" });
  const tally = () =>
    (summary.textContent = `${count(labels.size, "source")} scored in this project`);
  const parts = { aside: el("aside"), results: el("div", { class: "results" }, placeholders()) };
  const heading = el(
    "header",
    { class: "heading" },
    el("div", {}, el("h1", {}, "Anomalies"), summary),
    el(
      "div",
      { class: "actions" },
      linkButton(),
      downloadButton(
        order.path,
        (rows) => ({ ...request, top: rows }),
        () => top,
        limits.k,
      ),
      button({ class: "primary", onclick: rerank }, icon("again"), "Re-rank"),
    ),
  );
  const choices = el(
    "div",
    { class: "heading" },
    orderSwitch(chosen, labels),
    projectField(project, projects),
  );
  const work = el("div", { class: "work" }, heading, choices, filterBar(), parts.results);
  keepingFocus(root, () => fill(root, el("div", { class: "split wide" }, parts.aside, work)));
  labels.addEventListener("change", tally);
  tally();

  if (chosen === "best" && !labels.size) {
    const why = "Score a few sources first, and the ranking learns what interests you.";
    fill(parts.results, notice("search", "Nothing is learnt yet", why));
    return;
  }
  const clear = isFiltered() && button({ onclick: clearFilters }, "Clear the filters");
  try {
    const { sources } = await askSources(order.path, "anomalies", { ...request, top }, signal);
    if (!sources.length) {
      fill(parts.results, notice("search", "Nothing to show", "No source is left to rank.", clear));
      return;
    }
    const onKey = walk(sources, order, labels, parts);
    const route = (event) => (event.key === "r" ? rerank() : onKey(event));
    addEventListener("keydown", (event) => isTaken(event) || route(event), { signal });
  } catch (error) {
    if (signal.aborted) return;
    const retry = !(error.status < 500) && button({ onclick: refresh }, "Try again");
    fill(parts.results, notice("alert", "There is no ranking", error.message, retry, clear));
  }
}
