// A list of cards that pages without end. It is pinned to the version of the database that its
// first page came from, and it reopens as it was left: as long, as far down, with the same card.

import { askSources, recordKey, server } from "../api.js";
import { button, el, fill, icon, notice } from "../dom.js";
import { changed, go, redraw, screenMemory } from "../store.js";
import { gallery, placeholders } from "./card.js";

const GONE = 410;

/** Announces "rows" when sources are added, and "select" when the selected one changes. */
export class SourceList extends EventTarget {
  sources = [];
  selected = null;
  meta = null;
  #grid = gallery([]);
  #byKey = new Map();
  #kept = screenMemory();
  #notes = el("div", { class: "notes", role: "status" });
  #end = el("div", { class: "end" });
  #messages = new Set();
  #isWhole = false;
  #loading = null;
  element = el("div", { class: "results" }, placeholders());

  /**
   * `path` answers `request` with the rows under `rowsName`, and `countName` is its argument for
   * their number. Without one, the list is a single answer. `card(source)` draws a row.
   */
  constructor({ path, rowsName, countName, request, card, pageSize, signal }) {
    super();
    Object.assign(this, { path, rowsName, countName, request, card, pageSize, signal });
    this.#grid.addEventListener("focusin", ({ target }) => {
      if (target.matches(":focus-visible")) this.select(this.#sourceAt(target));
    });
    this.#grid.addEventListener("click", ({ target }) => this.select(this.#sourceAt(target)));
  }

  #sourceAt(target) {
    return this.#byKey.get(target.closest(".card")?.dataset.key) ?? this.selected;
  }

  find(record) {
    return this.#byKey.get(recordKey(record));
  }

  /** The arguments that give so many rows of exactly this list. */
  argumentsFor(rows, offset = 0) {
    if (!this.countName) return this.request;
    return {
      ...this.request,
      [this.countName]: rows,
      offset,
      version: this.#kept.version ?? "latest",
    };
  }

  /** Load the list. `remedies(error)` gives the buttons to show if it is empty or has failed. */
  async open({ empty, failed, remedies }) {
    try {
      await this.#restore();
    } catch (error) {
      if (this.signal.aborted) return false;
      const retry =
        !(error.status && error.status < 500) && button({ onclick: redraw }, "Try again");
      fill(this.element, notice("alert", failed, error.message, retry, ...remedies(error)));
      return false;
    }
    const nothing = !this.sources.length && notice("search", ...empty, ...remedies());
    fill(this.element, this.#notes, nothing || [this.#grid, this.#end]);
    this.select(this.#byKey.get(this.#kept.selected) ?? null);
    scrollTo(0, this.#kept.scroll ?? 0);
    this.#follow();
    return true;
  }

  async #restore() {
    const rows = this.#kept.rows ?? this.pageSize;
    try {
      while (!this.#isWhole && this.sources.length < rows)
        await this.#load(rows - this.sources.length);
    } catch (error) {
      if (error.status !== GONE || this.sources.length) throw error;
      delete this.#kept.version;
      delete this.#kept.total;
      this.note("The database has changed, so this list was made again.");
      return this.#restore();
    }
    this.#kept.total ??= server.info.sources;
    if (this.#kept.total !== server.info.sources) {
      this.#notes.append(this.#outdated("Sources have come or gone since this list was made."));
    }
  }

  #outdated(text) {
    return el("p", {}, text, button({ onclick: () => go(changed({})) }, icon("again"), "Refresh"));
  }

  #follow() {
    const { signal } = this;
    const keepPlace = () => (this.#kept.scroll = scrollY);
    addEventListener("scroll", keepPlace, { signal, passive: true });
    signal.addEventListener("abort", keepPlace); // A scroll is announced only at the next frame.
    const observer = new IntersectionObserver((seen) => seen.at(-1).isIntersecting && this.more(), {
      rootMargin: "400px",
    });
    // An observer reports only changes, and the end may still be in view after a page has come.
    const watch = () => {
      observer.disconnect();
      if (!signal.aborted) observer.observe(this.#end);
    };
    watch();
    this.addEventListener("rows", watch);
    signal.addEventListener("abort", () => observer.disconnect());
  }

  note(text) {
    if (!this.#messages.has(text)) this.#notes.append(el("p", {}, icon("alert"), text));
    this.#messages.add(text);
  }

  async #load(wanted) {
    const [{ limits }, offset] = [server.info, this.sources.length];
    const rows = Math.min(wanted, limits.k, limits.thumbnails, limits.rows - offset);
    const page = await askSources(
      this.path,
      this.rowsName,
      this.argumentsFor(rows, offset),
      this.signal,
    );
    for (const source of page.sources) {
      source.element = this.card(source);
      source.element.dataset.key = recordKey(source.record);
      this.#byKey.set(source.element.dataset.key, source);
    }
    this.sources.push(...page.sources);
    this.#grid.append(...page.sources.map((source) => source.element));
    for (const text of page.notes) this.note(text);
    const { length } = this.sources;
    this.meta = page.meta;
    this.#kept.version = page.meta.database_version;
    this.#kept.rows = Math.max(length, this.#kept.rows ?? this.pageSize);
    this.#isWhole = !this.countName || page.sources.length < rows || length >= limits.rows;
    const why =
      length >= limits.rows ? "This server lists no more. Narrow the filters." : "That is all.";
    fill(this.#end, this.#isWhole ? el("p", {}, why) : this.#moreButton);
    this.dispatchEvent(new Event("rows"));
  }

  #moreButton = button({ onclick: () => this.more() }, "Show more");

  /** Load the next page, and say whether there was one. */
  async more() {
    if (this.#isWhole) return false;
    const before = this.sources.length;
    this.#loading ??= this.#load(this.pageSize)
      .catch((error) => {
        const problem = [
          el("p", { class: "problem", role: "alert" }, error.message),
          this.#moreButton,
        ];
        fill(this.#end, error.status === GONE ? this.#outdated(error.message) : problem);
      })
      .finally(() => (this.#loading = null));
    await this.#loading;
    return this.sources.length > before;
  }

  /** With `focus`, its card also takes the keyboard and comes into view. */
  select(source, { focus = false } = {}) {
    if (source !== this.selected) {
      this.selected?.element.classList.remove("current");
      source?.element.classList.add("current");
      this.selected = source;
      this.#kept.selected = source?.element.dataset.key;
      this.dispatchEvent(new Event("select"));
    }
    if (!focus || !source) return;
    source.element.querySelector(".face").focus({ preventScroll: true });
    source.element.scrollIntoView({ block: "nearest" });
  }
}
