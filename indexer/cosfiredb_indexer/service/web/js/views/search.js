// The results of a search.

import { server } from "../api.js";
import { button, el, fill, isTaken } from "../dom.js";
import { count } from "../format.js";
import { card } from "../parts/card.js";
import {
  dropExamples,
  Marks,
  queryArguments,
  queryName,
  queryOf,
  queryPanel,
  readExamples,
} from "../parts/examples.js";
import {
  clearButton,
  filterArguments,
  filterBar,
  isFiltered,
  keepingFocus,
} from "../parts/filters.js";
import { SourceList } from "../parts/list.js";
import { downloadButton, linkButton } from "../parts/sharing.js";
import { SkyMap } from "../parts/sky-map.js";
import { uploadWith } from "../parts/uploads.js";
import { changed } from "../store.js";
import { setTitle } from "../view.js";

const PAGE = 48;
const HINT = "Click one to search from it, or steer with + and −.";
const MARK_KEYS = { "+": ".like", "=": ".like", "-": ".unlike" };

export async function showSearch(root, signal) {
  const marks = new Marks();
  const list = new SourceList({
    path: "v1/search",
    rowsName: "hits",
    countName: "k",
    request: { ...queryArguments(), ...filterArguments() },
    card: (source) => card(source, { tools: marks.tools(source), query }),
    pageSize: PAGE,
    signal,
  });
  const examples = await readExamples(signal);
  const query = queryOf(examples);
  const unknown = examples.filter(({ isUnknown }) => isUnknown);
  const map = new SkyMap(list, examples.find(({ kind }) => kind === "id")?.record);
  const summary = el("p", { class: "summary", role: "status" }, "Searching…");

  function summarise() {
    const { length } = list.sources;
    const among = `${count(server.info.sources, "source")}${isFiltered() ? ", filtered" : ""}`;
    summary.textContent = `${count(length, "hit")} among ${among}.${length ? ` ${HINT}` : ""}`;
  }

  function onKey(event) {
    if (isTaken(event)) return;
    if (event.key === "r") marks.apply();
    if (MARK_KEYS[event.key]) list.selected?.element.querySelector(MARK_KEYS[event.key]).click();
  }

  setTitle(queryName());
  addEventListener("keydown", onKey, { signal });
  list.addEventListener("rows", summarise);
  for (const text of uploadWith(list.request.code)?.notes ?? []) list.note(text);
  const heading = el(
    "header",
    { class: "heading" },
    el("div", {}, el("h1", {}, "Sources like ", el("em", {}, queryName())), summary),
    el(
      "div",
      { class: "actions" },
      el(
        "a",
        { class: "button", href: changed({ view: "sample", step: "examples" }) },
        "Build a sample",
      ),
      linkButton(),
      downloadButton(list, `like-${queryName()}`),
    ),
  );
  const aside = el(
    "aside",
    {},
    el("section", { class: "panel query" }, queryPanel(examples)),
    map.element,
  );
  const work = el("div", { class: "work" }, heading, filterBar(), list.element, marks.bar);
  keepingFocus(root, () => fill(root, el("div", { class: "split" }, aside, work)));

  const without = `Search without ${unknown.length > 1 ? "the unknown examples" : unknown[0]?.key}`;
  const isOpen = await list.open({
    empty: [
      "No hits",
      isFiltered() ? "No other source passes the filters." : "There is no other source.",
    ],
    failed: "That search failed",
    remedies: () => [
      unknown.length > 0 &&
        button({ class: "primary", onclick: () => dropExamples(unknown) }, without),
      clearButton(),
    ],
  });
  if (!isOpen) summary.textContent = "The search did not run";
  list.selected?.element.querySelector(".face").focus({ preventScroll: true });
}
