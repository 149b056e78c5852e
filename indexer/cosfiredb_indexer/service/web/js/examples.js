// What a search is for: its query, and the hits marked like or unlike.

import { changed, go, here } from "./address.js";
import { askSources, keyOf } from "./api.js";
import { button, el, fill, icon, iconButton } from "./dom.js";
import { uploadWith } from "./finder.js";
import { facts, mainFacts, picture } from "./gallery.js";

const KINDS = { like: ["plus", "More like this"], unlike: ["minus", "Fewer like this"] };

export function queryArguments() {
  const address = here();
  const single = ["id", "code", "vector"].map((name) => [name, address.get(name)]);
  return {
    ...Object.fromEntries(single),
    like: address.getAll("like"),
    unlike: address.getAll("unlike"),
  };
}

export const queryName = () =>
  here().get("id") ?? here().get("name") ?? (here().has("code") ? "a code" : "the examples");

function marked(source) {
  const { kind, key } = source;
  const drop = () =>
    go(
      changed({
        [kind]: here()
          .getAll(kind)
          .filter((one) => one !== key),
      }),
    );
  const remove = iconButton("close", `Remove ${source.record.id}`, { onclick: drop });
  return el("li", { class: kind }, picture(source), icon(KINDS[kind][0]), remove);
}

/** Return the query's panel, and its record if it is a stored source. */
export async function queryPanel(signal) {
  const { id, code, like, unlike } = queryArguments();
  const named = Object.entries({ id: id ? [id] : [], like, unlike }).flatMap(([kind, keys]) =>
    keys.map((key) => ({ kind, key })),
  );
  const body = { id: named.map(({ key }) => key) };
  const { sources } = named.length
    ? await askSources("v1/sources", "sources", body, signal)
    : { sources: [] };
  const examples = sources.map((source, row) => ({ ...source, ...named[row] }));
  const upload = uploadWith(code);
  const query = id
    ? examples.shift()
    : { picture: upload?.thumbnail, record: { ...upload?.measured } };
  const lead = el(
    "div",
    { class: "lead" },
    picture(query),
    el("div", {}, el("h3", {}, query.record.id ?? queryName()), facts(mainFacts(query.record))),
  );
  const panel = [
    el("h2", { class: "eyebrow" }, "Query"),
    (id || code) && lead,
    examples.length > 0 &&
      el("ul", { class: "examples", "aria-label": "Examples" }, examples.map(marked)),
  ];
  return { panel, record: query.record };
}

/** Collects marks, so that several hits can be judged before the gallery changes. */
export class Marks {
  #kinds = new Map();
  bar = el("div", { class: "marks", role: "status" });

  tools(source) {
    const key = keyOf(source.record);
    const buttons = Object.entries(KINDS).map(([kind, [sign, label]]) => {
      const toggle = () => {
        if (this.#kinds.get(key) === kind) this.#kinds.delete(key);
        else this.#kinds.set(key, kind);
        for (const one of buttons)
          one.setAttribute("aria-pressed", one.value === this.#kinds.get(key));
        this.#draw();
      };
      return iconButton(sign, label, {
        class: kind,
        value: kind,
        "aria-pressed": "false",
        onclick: toggle,
      });
    });
    return buttons;
  }

  #keys(kind) {
    return [...this.#kinds].filter(([, own]) => own === kind).map(([key]) => key);
  }

  apply() {
    if (!this.#kinds.size) return;
    const joined = Object.keys(KINDS).map((kind) => [
      kind,
      [...here().getAll(kind), ...this.#keys(kind)],
    ]);
    go(changed(Object.fromEntries(joined)));
    scrollTo(0, 0);
  }

  #draw() {
    const tally = `${this.#keys("like").length} like, ${this.#keys("unlike").length} unlike`;
    const again = button(
      { class: "primary", onclick: () => this.apply() },
      icon("again"),
      "Search again",
    );
    fill(this.bar, this.#kinds.size > 0 && [el("span", {}, tally), again]);
  }
}
