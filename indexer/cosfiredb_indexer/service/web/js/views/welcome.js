// The search tab before any search.

import { askSources, hasColumn, server } from "../api.js";
import { button, el, fill, icon, notice } from "../dom.js";
import { chooseImage } from "../parts/finder.js";
import { count, isPlaced, sexagesimal } from "../format.js";
import { card, gallery } from "../parts/card.js";
import { kindLinks } from "../parts/kinds.js";
import { searchFor } from "../store.js";
import { setTitle } from "../view.js";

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
    const remedy = "Reload this page once sources have been added.";
    fill(root, notice("search", "This database is empty", remedy));
    return;
  }
  const [examples, kinds] = await Promise.all([
    starters(signal),
    kindLinks((kind) => searchFor({ kind }), signal),
  ]);
  const placed = examples.map(({ record }) => record).find(isPlaced);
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
      `Search ${count(sources, "source")} by shape. Type a name`,
      placed && [
        ", or a position such as ",
        el("code", {}, `${placed.ra.toFixed(4)} ${placed.dec.toFixed(4)}`),
        " or ",
        el("code", {}, sexagesimal(placed)),
      ],
      ".",
    ),
  );
  fill(
    root,
    el(
      "div",
      { class: "welcome" },
      el("section", { class: "hero" }, words, model && zone),
      kinds && [el("h2", { class: "eyebrow" }, "Or name a kind"), kinds],
      el("h2", { class: "eyebrow" }, "Or start from one of these"),
      gallery(examples.map((source) => card(source))),
    ),
  );
}
