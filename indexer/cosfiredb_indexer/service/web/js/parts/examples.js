// What a search is for: its query, and the hits marked like or unlike.

import { askSources, keyOf } from "../api.js";
import { button, el, fill, icon, iconButton } from "../dom.js";
import { here, memory } from "../store.js";
import { facts, mainFacts, picture } from "./card.js";
import { showCloseLook } from "./close-look.js";
import { cropButton } from "./crop.js";
import { applyFilters } from "./filters.js";
import { uploadWith } from "./uploads.js";

const KINDS = { like: ["plus", "More like this"], unlike: ["minus", "Fewer like this"] };

export function queryArguments() {
  const address = here();
  const single = ["id", "code", "vector", "name", "kind"].map((name) => [name, address.get(name)]);
  return {
    ...Object.fromEntries(single),
    like: address.getAll("like"),
    unlike: address.getAll("unlike"),
  };
}

export const queryName = () =>
  here().get("id") ??
  here().get("kind") ??
  here().get("name") ??
  (here().has("code") ? "a code" : "the examples");

/** The kind of each marked source. Marks belong to the query, whatever its filters. */
const marksOfQuery = () => (memory(`marks ${here().get("code") ?? queryName()}`).kinds ??= []);

function setMark(key, kind) {
  const marks = marksOfQuery();
  const others = marks.filter((mark) => mark.key !== key);
  marks.splice(0, Infinity, ...others, ...(kind ? [{ key, kind }] : []));
}

/** Search again without these examples. */
export function dropExamples(examples) {
  const keys = examples.map(({ key }) => key);
  for (const key of keys) setMark(key, null);
  const rest = (kind) => [
    kind,
    here()
      .getAll(kind)
      .filter((key) => !keys.includes(key)),
  ];
  applyFilters(Object.fromEntries(["id", "like", "unlike"].map(rest)));
}

async function lookUp(named, signal) {
  try {
    const body = { id: named.map(({ key }) => key) };
    const { sources } = await askSources("v1/sources", "sources", body, signal);
    return sources.map((source, row) => ({ ...source, ...named[row] }));
  } catch (error) {
    if (![400, 404].includes(error.status)) throw error;
    if (named.length === 1) return [{ ...named[0], record: { id: named[0].key }, isUnknown: true }];
    return (await Promise.all(named.map((example) => lookUp([example], signal)))).flat();
  }
}

/** Return the stored sources that the address names. One that is not in the database `isUnknown`. */
export async function readExamples(signal) {
  const named = ["id", "like", "unlike"].flatMap((kind) =>
    here()
      .getAll(kind)
      .map((key) => ({ kind, key })),
  );
  return named.length ? lookUp(named, signal) : [];
}

function marked(example) {
  const { kind, record } = example;
  const remove = iconButton("close", `Remove ${record.id}`, {
    onclick: () => dropExamples([example]),
  });
  return el(
    "li",
    { class: kind, title: record.id },
    picture(example),
    icon(KINDS[kind][0]),
    remove,
  );
}

/** The stored source or the upload that the search is for, if it has one. */
export function queryOf(examples) {
  const upload = uploadWith(here().get("code"));
  const image = here().has("code") && {
    picture: upload?.thumbnail,
    record: { ...upload?.measured },
    original: upload?.original,
  };
  return examples.find(({ kind }) => kind === "id") ?? image;
}

export function queryPanel(examples) {
  const query = queryOf(examples);
  const onclick = () => showCloseLook(query);
  const others = examples.filter(({ kind }) => kind !== "id");
  return [
    el("h2", { class: "eyebrow" }, "Query"),
    query &&
      el(
        "div",
        { class: "lead" },
        picture(query),
        el("div", {}, el("h3", {}, query.record.id ?? queryName()), facts(mainFacts(query.record))),
      ),
    query.units && button({ onclick }, icon("enlarge"), "Look at the query"),
    cropButton(query.original),
    here().has("kind") && el("h3", {}, here().get("kind")),
    others.length > 0 &&
      el("ul", { class: "examples", "aria-label": "Examples" }, others.map(marked)),
  ];
}

/** Collects marks, so that several hits can be judged before the list changes. */
export class Marks {
  bar = el("div", { class: "marks", role: "status" });

  constructor() {
    this.#draw();
  }

  tools(source) {
    const key = keyOf(source.record);
    const kindNow = () => marksOfQuery().find((mark) => mark.key === key)?.kind;
    const press = () =>
      buttons.forEach((tool) => tool.setAttribute("aria-pressed", tool.value === kindNow()));
    const buttons = Object.entries(KINDS).map(([kind, [sign, label]]) => {
      const onclick = () => {
        setMark(key, kindNow() === kind ? null : kind);
        press();
        this.#draw();
      };
      return iconButton(sign, label, { class: kind, value: kind, onclick });
    });
    press();
    return buttons;
  }

  /** The marks of a kind that this search does not use yet. */
  #unused(kind) {
    const used = [...here().getAll("like"), ...here().getAll("unlike")];
    return marksOfQuery()
      .filter((mark) => mark.kind === kind && !used.includes(mark.key))
      .map(({ key }) => key);
  }

  apply() {
    const joined = (kind) => [kind, [...here().getAll(kind), ...this.#unused(kind)]];
    applyFilters(Object.fromEntries(Object.keys(KINDS).map(joined)));
  }

  #draw() {
    const [like, unlike] = Object.keys(KINDS).map((kind) => this.#unused(kind).length);
    const again = button(
      { class: "primary", onclick: () => this.apply() },
      icon("again"),
      "Search again",
    );
    fill(this.bar, like + unlike > 0 && [el("span", {}, `${like} like, ${unlike} unlike`), again]);
  }
}
