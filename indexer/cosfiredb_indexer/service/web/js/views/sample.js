// Building a sample: find members, label what teaches most, audit, and take the list away.

import { signIn } from "../access.js";
import { ask, keyOf, server } from "../api.js";
import { button, el, fill, icon, notice, toast } from "../dom.js";
import { queryArguments, queryName } from "../parts/examples.js";
import {
  applyFilters,
  clearButton,
  filterArguments,
  filterBar,
  keepingFocus,
} from "../parts/filters.js";
import { judgingPanels } from "../parts/judging.js";
import { kindLinks } from "../parts/kinds.js";
import { SourceList } from "../parts/list.js";
import { purityPanel } from "../parts/purity.js";
import { drawBadges, onScoringKey, scorableCard } from "../parts/scorable.js";
import { Scoring } from "../parts/scoring.js";
import { downloadButton, linkButton } from "../parts/sharing.js";
import { flush, waiting } from "../queue.js";
import { isMember, VERDICTS } from "../scores.js";
import { amend, changed, currentProject, here, isQuery, memory } from "../store.js";
import { setTitle } from "../view.js";

const [PAGE, PROPOSALS, USUAL_SIZE, USUAL_AUDIT] = [48, 12, 50, 100];
const STEPS = {
  examples: ["1 Examples", "Label about five members, and a few others."],
  label: ["2 Label", "These would teach most. Label them, then ask for more."],
  audit: ["3 Audit", "Random galaxies measure the sample. Their labels never train it."],
  list: ["4 List", "The most probable first."],
};
const SCALE = {
  choices: [
    { value: VERDICTS.member, key: "y", text: "Member", label: "Member" },
    { value: VERDICTS.other, key: "n", text: "Not one", label: "Not one" },
  ],
  choiceFor: (given) => (isMember(given) ? VERDICTS.member : VERDICTS.other),
  badge: (given) => (isMember(given) ? "member" : "not one"),
  keys: [
    ["y", "member"],
    ["n", "not one"],
  ],
  again: "more",
};

function cutArguments() {
  const purity = Number(here().get("purity"));
  return purity ? { purity } : { top: Number(here().get("top")) || USUAL_SIZE };
}

function cutForm() {
  const { top, purity } = cutArguments();
  const oninput = ({ target }) => ((target === size ? share : size).value = "");
  const size = el("input", { type: "number", min: 1, value: top, oninput });
  const percent = purity && Number((100 * purity).toFixed(6));
  const share = el("input", {
    type: "number",
    min: 1,
    max: 100,
    step: "any",
    value: percent,
    oninput,
  });
  const onsubmit = (event) => {
    event.preventDefault();
    applyFilters({ top: size.value, purity: Number((share.value / 100).toFixed(8)) });
  };
  return el(
    "form",
    { class: "cut", onsubmit },
    el("label", { class: "field" }, "Cut at a size", size),
    el("label", { class: "field" }, "or at a purity, %", share),
    button({ type: "submit" }, "Cut"),
  );
}

/** Drawing an audit replaces the project's last, so only a button does it, and never an address. */
const auditOf = (request) => memory(`audit ${JSON.stringify(request)}`);

function auditForm(request) {
  const most = server.info.limits.thumbnails;
  const value = auditOf(request).count ?? USUAL_AUDIT;
  const size = el("input", { type: "number", min: 2, max: most, required: true, value });
  const problem = el("p", { class: "problem", role: "alert" });
  async function onsubmit(event) {
    event.preventDefault();
    if (server.access.writable && !server.access.write) return signIn();
    try {
      await flush();
      if (waiting().length) throw new Error("Some labels are not saved yet. Wait for them.");
      const body = { ...request, count: size.valueAsNumber, columns: ["id"] };
      const { sample } = await ask("v1/sample/audit", { body });
      Object.assign(auditOf(request), { count: body.count, id: sample.map(keyOf) });
      applyFilters();
    } catch (error) {
      problem.textContent = error.message;
    }
  }
  const field = el("label", { class: "field" }, "Galaxies to judge", size);
  const draw = button({ type: "submit" }, "Draw the audit");
  return el("form", { class: "cut", onsubmit }, field, draw, problem);
}

/** Return how a step's list is asked for, or nothing if the step has no list yet. */
function listOf(step, request) {
  const [{ id }, filters] = [auditOf(request), filterArguments()];
  return {
    examples: isQuery() && {
      ...{ path: "v1/search", rowsName: "hits", countName: "k" },
      request: { ...queryArguments(), ...filters },
    },
    label: {
      ...{ path: "v1/sample/next", rowsName: "sample" },
      request: { ...filters, project: request.project, top: PROPOSALS },
    },
    audit: id && { path: "v1/sources", rowsName: "sources", request: { id } },
    list: { path: "v1/sample", rowsName: "sample", countName: "limit", request },
  }[step];
}

async function waysToBegin(signal) {
  const text = "Choose a kind. Or press Build a sample on any search, or start from the atlas.";
  const kinds = await kindLinks((kind) => changed({ kind, step: "examples" }), signal);
  return el(
    "div",
    { class: "stack" },
    el("h2", { class: "eyebrow" }, "Begin with a few members"),
    el("p", {}, text),
    kinds,
  );
}

export async function showSample(root, signal) {
  // Verdicts in the project "default" would mix with the scores of its anomalies.
  if (!here().has("project")) amend({ project: "sample" });
  const project = currentProject();
  setTitle(`Sample ${project}`);
  await flush(); // Each list learns from the labels, so the server needs them first.
  if (waiting().length) toast("This list does not know your unsaved labels yet.");
  const { projects } = await ask("v1/projects", { signal });
  const usual = Object.hasOwn(projects, project) ? "label" : "examples";
  const step = Object.keys(STEPS).find((key) => key === here().get("step")) ?? usual;
  const request = { ...filterArguments(), ...cutArguments(), project };
  const asked = listOf(step, request);
  const card = (source) => scorableCard(source, source.record.probability != null && "probability");
  const list = new SourceList({ ...asked, card, pageSize: PAGE, signal });
  const onEnter = (name) => applyFilters({ project: name, step });
  const scoring = new Scoring(list, projects, { stays: step === "list", onEnter });
  const again = () => applyFilters({ step: step === "examples" ? "label" : step });

  scoring.addEventListener("change", () => {
    if (scoring.scores.project !== project && !signal.aborted) onEnter(scoring.scores.project);
    drawBadges(list, scoring.scores, SCALE);
  });
  list.addEventListener("rows", () => drawBadges(list, scoring.scores, SCALE));
  addEventListener("keydown", (event) => onScoringKey(event, scoring, SCALE, again), { signal });

  const like = step === "examples" && isQuery() ? `These are like ${queryName()}. ` : "";
  const summary = el("p", { class: "summary" }, like, STEPS[step][1]);
  const learns = ["examples", "label"].includes(step);
  const actions = [
    linkButton(),
    step === "list" && downloadButton(list, project, () => list.meta?.size),
    learns && button({ class: "primary", onclick: again }, icon("again"), "Propose more"),
  ];
  const choice = ([key, [name]]) =>
    button(
      { "aria-pressed": String(key === step), onclick: () => applyFilters({ step: key }) },
      name,
    );
  const work = el(
    "div",
    { class: "work" },
    el(
      "header",
      { class: "heading" },
      el("div", {}, el("h1", {}, "A sample of ", el("em", {}, project)), summary),
      el("div", { class: "actions" }, actions),
    ),
    el(
      "div",
      { class: "heading" },
      el("div", { class: "switch large" }, Object.entries(STEPS).map(choice)),
      scoring.field.element,
    ),
    scoring.field.problem,
    filterBar(),
    el("div", { class: "cuts" }, cutForm(), step === "audit" && auditForm(request)),
    list.element,
  );
  const [judging, ...details] = judgingPanels(list, scoring, SCALE);
  const aside = el("aside", {}, judging, purityPanel(request, signal), details);
  keepingFocus(root, () => fill(root, el("div", { class: "split wide" }, aside, work)));
  if (!scoring.field.name()) return fill(list.element);
  if (!asked && step === "examples") return fill(list.element, await waysToBegin(signal));
  if (!asked) {
    const text = "Choose the cut, then draw. The same labels and cut draw the same galaxies again.";
    return fill(list.element, notice("search", "No audit is open", text));
  }

  await scoring.loaded;
  const empty = ["Nothing to show", "No galaxy is left here."];
  const begin = button({ onclick: () => applyFilters({ step: "examples" }) }, "Find examples");
  const remedies = () => [step !== "examples" && begin, clearButton()];
  if (!(await list.open({ empty, failed: "There is no sample yet", remedies }))) return;
  if (list.selected) list.select(list.selected, { focus: true });
  else if (step === "list") list.select(list.sources[0] ?? null);
  else await scoring.selectUnscored(null);
}
