// The anomalies: a ranking to walk through, score and rank again.

import { ask } from "../api.js";
import { button, el, fill, icon, notice, toast } from "../dom.js";
import { count } from "../format.js";
import {
  applyFilters,
  clearButton,
  filterArguments,
  filterBar,
  keepingFocus,
} from "../parts/filters.js";
import { judgingPanels } from "../parts/judging.js";
import { SourceList } from "../parts/list.js";
import { drawBadges, onScoringKey, scorableCard } from "../parts/scorable.js";
import { Scoring } from "../parts/scoring.js";
import { downloadButton, linkButton } from "../parts/sharing.js";
import { SkyMap } from "../parts/sky-map.js";
import { flush, waiting } from "../queue.js";
import { SCORES } from "../scores.js";
import { currentProject, here } from "../store.js";
import { setTitle } from "../view.js";

const PAGE = 60;
const ORDERS = {
  unusual: { name: "Most unusual", path: "v1/anomalies", measure: "anomaly" },
  next: { name: "To score next", path: "v1/anomalies/next", measure: "interest", learns: true },
  best: { name: "Most interesting", path: "v1/anomalies", measure: "interest", learns: true },
  scored: { name: "Your scores", path: "v1/anomalies/scored", learns: true },
};

const SCALE = {
  choices: SCORES.map((value) => ({
    value,
    key: `${value}`,
    text: value,
    label: `Score ${value}`,
  })),
  choiceFor: (given) => given,
  badge: (given) => `scored ${given}`,
  keys: [["1–5", "score"]],
  again: "re-rank",
  ends: ["Dull", "Fascinating"],
  showsOrdinary: true,
};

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
    card: (source) => scorableCard(source, order.measure),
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
    drawBadges(list, scores, SCALE);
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
  const aside = el("aside", {}, judgingPanels(list, scoring, SCALE), new SkyMap(list).element);
  keepingFocus(root, () => fill(root, el("div", { class: "split wide" }, aside, work)));
  addEventListener("keydown", (event) => onScoringKey(event, scoring, SCALE, rerank), { signal });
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
