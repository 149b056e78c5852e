// The page before any search.

import { askSources, hasColumn, server } from "./api.js";
import { button, el, fill, icon, notice } from "./dom.js";
import { chooseImage } from "./finder.js";
import { count } from "./format.js";
import { card, gallery, placeholders } from "./gallery.js";
import { setTitle } from "./view.js";

const SHOWN = 12;
// Large and bright sources make the most telling first search.
const STRIKING = "size_arcsec > 30 and peak_mjy > 5";

async function starters(signal) {
  const some = async (where) =>
    (await askSources("v1/sources", "sources", { where, limit: SHOWN }, signal)).sources;
  const striking = hasColumn("size_arcsec") && hasColumn("peak_mjy") ? await some(STRIKING) : [];
  return striking.length === SHOWN ? striking : some(null);
}

export async function showWelcome(root, signal) {
  const { name, sources, model } = server.info;
  setTitle(name);
  if (!sources) {
    const remedy = "Fill it with cosfiredb ingest or cosfiredb watch, and reload this page.";
    fill(root, notice("search", "This database is empty", remedy));
    return;
  }
  const examples = el("div", {}, placeholders(SHOWN));
  const zone = button(
    { class: "drop-zone", onclick: chooseImage },
    icon("upload"),
    el("b", {}, "Drop a cutout here, or choose one"),
    el("span", {}, "FITS, PNG or JPEG, with the source in the middle"),
  );
  const words = el(
    "div",
    {},
    el("h1", {}, "Find sources that ", el("em", {}, "look alike")),
    el(
      "p",
      {},
      `Search ${count(sources, "source")} by shape. Type a name, or a position such as `,
      el("code", {}, "180.25 +45.1"),
      " or ",
      el("code", {}, "12:01:00 +45:06:00"),
      ".",
    ),
  );
  fill(
    root,
    el(
      "div",
      { class: "welcome" },
      el("section", { class: "hero" }, words, model && zone),
      el("h2", { class: "eyebrow" }, "Or start from one of these"),
      examples,
    ),
  );
  fill(examples, gallery((await starters(signal)).map((source) => card(source))));
}
