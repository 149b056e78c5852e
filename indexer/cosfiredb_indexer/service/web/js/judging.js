// The source that is being judged, beside the ordinary sources that come closest to it.

import { askSources, server } from "./api.js";
import { button, el, fill, icon } from "./dom.js";
import { facts, mainFacts, picture, searchLink } from "./gallery.js";
import { SCORES } from "./labels.js";

const NEIGHBOURS = 5;
const LINGER_MS = 150;
const KEYS = [
  ["1–5", "score"],
  ["← →", "move"],
  ["⌫", "undo"],
  ["r", "re-rank"],
];

function neighbours({ id, survey }) {
  const blanks = Array.from({ length: NEIGHBOURS }, () => el("span", { class: "picture" }));
  const row = el("div", { class: "neighbours" }, blanks);
  const link = (one) =>
    searchLink(one, { title: one.record.id, "aria-label": one.record.id }, picture(one));
  async function load() {
    if (!row.isConnected) return; // The eye has moved on.
    try {
      const { sources } = await askSources("v1/anomalies/ordinary", "hits", {
        id,
        survey,
        k: NEIGHBOURS,
      });
      fill(row, sources.map(link));
    } catch (error) {
      row.replaceWith(el("p", {}, error.message));
    }
  }
  setTimeout(load, LINGER_MS);
  return row;
}

function rights() {
  const { writable, write } = server.access;
  if (write) return null;
  const why = writable
    ? "Sign in to give scores."
    : "Scoring needs a server started with --writable.";
  return el("p", {}, why);
}

export function judgingPanel(source, score) {
  const { record } = source;
  const rarer =
    record.percentile != null && `${Math.floor(record.percentile * 100) / 100}% of sources`;
  const choice = (value) =>
    button(
      {
        value,
        "aria-label": `Score ${value}`,
        onclick: (event) => score(value, { focus: !event.detail }),
      },
      value,
    );
  return el(
    "section",
    { class: "panel judging" },
    el("div", { class: "lead" }, picture(source)),
    el("div", { class: "scale", role: "group", "aria-label": "Your score" }, SCORES.map(choice)),
    el("p", { class: "ends" }, el("span", {}, "Dull"), el("span", {}, "Fascinating")),
    rights(),
    el(
      "div",
      {},
      el("h3", {}, record.id),
      facts([["Stranger than", rarer || null], ...mainFacts(record)]),
    ),
    el("h2", { class: "eyebrow" }, "Closest ordinary sources"),
    neighbours(record),
    searchLink(
      source,
      { class: "button" },
      icon("search"),
      "Find more like this",
      el("kbd", {}, "s"),
    ),
    el(
      "p",
      { class: "keys" },
      KEYS.map(([key, what]) => [el("span", {}, el("kbd", {}, key), ` ${what}`), " "]),
    ),
  );
}
