// The results of a search.

import { refresh } from "./address.js";
import { askSources, keyOf, server } from "./api.js";
import { button, el, fill, isTaken, notice, toast } from "./dom.js";
import { Marks, queryArguments, queryName, queryPanel } from "./examples.js";
import { clearFilters, filterArguments, filterBar, isFiltered, keepingFocus } from "./filters.js";
import { count } from "./format.js";
import { card, gallery, placeholders } from "./gallery.js";
import { downloadButton, linkButton } from "./sharing.js";
import { SkyMap } from "./sky-map.js";
import { setTitle } from "./view.js";

const PAGE = 48;
const HINT = "Click one to search from it, or steer with + and −.";
const MARK_KEYS = { "+": ".like", "=": ".like", "-": ".unlike" };

export async function showSearch(root, signal) {
  const { limits } = server.info;
  const request = { ...queryArguments(), ...filterArguments() };
  const page = Math.min(PAGE, limits.k, limits.thumbnails);
  const [marks, map, grid, shown] = [new Marks(), new SkyMap(), gallery([]), new Set()];
  const query = el("section", { class: "panel query" });
  const summary = el("p", { class: "summary", role: "status" }, "Searching…");
  const results = el("div", { class: "results" }, placeholders());
  const more = button({ class: "more", onclick: () => loadPage().catch(report) }, "Show more");
  const report = (error) => signal.aborted || toast(error.message);
  const clear = () => isFiltered() && button({ onclick: clearFilters }, "Clear the filters");
  let offset = 0;

  async function loadPage() {
    const { sources } = await askSources(
      "v1/search",
      "hits",
      { ...request, k: page, offset },
      signal,
    );
    // Sources that arrive meanwhile can push a hit on to the next page.
    for (const source of sources.filter(({ record }) => !shown.has(keyOf(record)))) {
      const element = card(source, { tools: marks.tools(source) });
      shown.add(keyOf(source.record));
      grid.append(element);
      map.add(source.record, element);
    }
    offset = sources.at(-1)?.record.rank ?? offset;
    more.hidden = sources.length < page || offset + page > limits.rows;
    const among = `${count(server.info.sources, "source")}${isFiltered() ? ", filtered" : ""}`;
    summary.textContent = `${count(shown.size, "hit")} among ${among}.${shown.size ? ` ${HINT}` : ""}`;
    map.draw();
  }

  async function loadQuery() {
    const { panel, record } = await queryPanel(signal);
    fill(query, panel);
    map.setQuery(record);
  }

  function onKey(event) {
    if (isTaken(event)) return;
    if (event.key === "r") marks.apply();
    if (MARK_KEYS[event.key])
      event.target.closest(".card")?.querySelector(MARK_KEYS[event.key]).click();
  }

  setTitle(queryName());
  addEventListener("keydown", onKey, { signal });
  const download = downloadButton(
    "v1/search",
    (k) => ({ ...request, k }),
    () => shown.size,
    limits.k,
  );
  const heading = el(
    "header",
    { class: "heading" },
    el("div", {}, el("h1", {}, "Sources like ", el("em", {}, queryName())), summary),
    el("div", { class: "actions" }, linkButton(), download),
  );
  const work = el("div", { class: "work" }, heading, filterBar(), results, marks.bar);
  keepingFocus(root, () =>
    fill(root, el("div", { class: "split" }, el("aside", {}, query, map.element), work)),
  );

  try {
    await Promise.all([loadQuery(), loadPage()]);
    const why = isFiltered() ? "No other source passes the filters." : "There is no other source.";
    fill(results, shown.size ? [grid, more] : notice("search", "No hits", why, clear()));
  } catch (error) {
    if (signal.aborted) return;
    summary.textContent = "The search did not run";
    const retry = !(error.status < 500) && button({ onclick: refresh }, "Try again");
    fill(results, notice("alert", "That search failed", error.message, retry, clear()));
  }
}
