// The anomalies: a ranking to walk through, score and rank again.

import { ask, keyOf } from "../api.js";
import { button, el, fill, icon, isTaken, notice, toast } from "../dom.js";
import { count } from "../format.js";
import { card, picture, stepFrom } from "../parts/card.js";
import {
  applyFilters,
  clearButton,
  filterArguments,
  filterBar,
  keepingFocus,
} from "../parts/filters.js";
import { judgingPanels } from "../parts/judging.js";
import { SourceList } from "../parts/list.js";
import { Scoring } from "../parts/scoring.js";
import { downloadButton, linkButton } from "../parts/sharing.js";
import { SkyMap } from "../parts/sky-map.js";
import { flush, waiting } from "../queue.js";
import { SCORES } from "../scores.js";
import { currentProject, go, here, searchFor } from "../store.js";
import { setTitle } from "../view.js";

const PAGE = 60;
const ORDERS = {
  unusual: { name: "Most unusual", path: "v1/anomalies", measure: "anomaly" },
  next: { name: "To score next", path: "v1/anomalies/next", measure: "interest", learns: true },
  best: { name: "Most interesting", path: "v1/anomalies", measure: "interest", learns: true },
  scored: { name: "Your scores", path: "v1/anomalies/scored", learns: true },
};

function scorableCard(source, order) {
  const { id, score } = source.record;
  const face = button(
    { class: "face", "aria-label": `Look at ${id}` },
    picture(source),
    el("span", { class: "given" }),
  );
  const value = el("b", {}, score == null ? "—" : score.toPrecision(4));
  const measure =
    order.measure && el("p", { class: "measure" }, el("span", {}, `${order.measure} `, value));
  return card(source, { face, measure });
}

function drawBadges(list, scores) {
  for (const source of list.sources) {
    const given = scores.of(source.record);
    const text = scores.isPending(source.record)
      ? `saving ${given ?? "no score"}`
      : given
        ? `scored ${given}`
        : "";
    if (text === (source.badge ?? "")) continue;
    const badge = source.element.querySelector(".given");
    badge.textContent = source.badge = text;
    badge.classList.toggle("pending", scores.isPending(source.record));
  }
}

function onKey(event, list, scoring, rerank) {
  const { key, repeat } = event;
  const { selected, sources } = list;
  if (isTaken(event) || event.defaultPrevented) return;
  const next = sources.length
    ? stepFrom(sources[0].element.parentNode, sources.indexOf(selected), key)
    : undefined;
  if (next !== undefined) list.select(sources[next] ?? sources[0], { focus: true });
  else if (repeat) return;
  else if (SCORES.map(String).includes(key)) scoring.score(Number(key), { focus: true });
  else if (key === "Backspace") scoring.undo({ focus: true });
  else if (key === "Delete") scoring.score(null);
  else if (key === "s" && selected) go(searchFor({ id: keyOf(selected.record) }));
  else if (key === "r") rerank();
  else return;
  event.preventDefault();
}

export async function showAnomalies(root, signal) {
  setTitle("Anomalies");
  const chosen = Object.keys(ORDERS).find((key) => key === here().get("order")) ?? "unusual";
  const [order, project] = [ORDERS[chosen], currentProject()];
  const { projects } = await ask("v1/projects", { signal });
  const list = new SourceList({
    path: order.path,
    rowsName: "anomalies",
    countName: "top",
    request: { ...filterArguments(), ...(order.learns && { project }) },
    card: (source) => scorableCard(source, order),
    pageSize: PAGE,
    signal,
  });
  const scoring = new Scoring(list, projects, {
    stays: chosen === "scored",
    onEnter: (name) => applyFilters({ project: name }),
  });

  /** An order that learns from the scores needs the server to have them. */
  async function showOrder(key) {
    if (ORDERS[key].learns && waiting().length) {
      await flush();
      if (waiting().length) toast("This list does not know your unsaved scores yet.");
    }
    if (!signal.aborted) applyFilters({ order: key });
  }

  const rerank = () => showOrder(chosen === "unusual" ? "next" : chosen);
  const summary = el("p", { class: "summary", role: "status" });

  function drawScores() {
    const { scores } = scoring;
    summary.textContent = `${count(scores.size, "source")} scored in ${scores.project}`;
    drawBadges(list, scores);
    if (order.learns && scores.project !== project) {
      list.note(`This order comes from the project ${project}. Re-rank to change it.`);
    }
  }

  scoring.addEventListener("change", drawScores);
  list.addEventListener("rows", drawScores);
  const heading = el(
    "header",
    { class: "heading" },
    el("div", {}, el("h1", {}, "Anomalies"), summary),
    el(
      "div",
      { class: "actions" },
      linkButton(),
      downloadButton(list, order.learns ? `${project}-${chosen}` : "anomalies"),
      button({ class: "primary", onclick: rerank }, icon("again"), "Re-rank"),
    ),
  );
  const choice = ([key, { name }]) =>
    button({ "aria-pressed": String(key === chosen), onclick: () => showOrder(key) }, name);
  const orders = el("div", { class: "switch large" }, Object.entries(ORDERS).map(choice));
  const choices = el("div", { class: "heading" }, orders, scoring.field.element);
  const work = el(
    "div",
    { class: "work" },
    heading,
    choices,
    scoring.field.problem,
    filterBar(),
    list.element,
  );
  const aside = el("aside", {}, judgingPanels(list, scoring), new SkyMap(list).element);
  keepingFocus(root, () => fill(root, el("div", { class: "split wide" }, aside, work)));
  addEventListener("keydown", (event) => onKey(event, list, scoring, rerank), { signal });
  if (!scoring.field.name()) return fill(list.element);

  await scoring.loaded;
  if (chosen === "best" && !Object.hasOwn(projects, project)) {
    const why = "Score a few sources first, and the ranking learns what interests you.";
    return fill(list.element, notice("search", "Nothing is learnt yet", why));
  }
  const why =
    chosen === "scored" ? "No score of yours belongs here." : "No source is left to rank.";
  const remedies = () => [clearButton()];
  if (
    !(await list.open({ empty: ["Nothing to show", why], failed: "There is no ranking", remedies }))
  )
    return;
  if (list.selected) list.select(list.selected, { focus: true });
  else if (chosen === "scored") list.select(list.sources[0] ?? null);
  else await scoring.selectUnscored(null);
}
