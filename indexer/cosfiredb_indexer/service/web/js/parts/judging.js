// The source that is being judged, beside the ordinary sources that come closest to it.

import { askSources, server } from "../api.js";
import { button, el, fill, icon } from "../dom.js";
import { facts, mainFacts, picture, searchLink } from "./card.js";

const NEIGHBOURS = 5;
const LINGER_MS = 150;
const DOUBLE_TAP_MS = 350;
const KEYS = [
  ["← →", "move"],
  ["⌫", "undo"],
  ["c", "close look"],
];

function neighbours({ id, survey }, signal) {
  const blanks = Array.from({ length: NEIGHBOURS }, () => el("span", { class: "picture" }));
  const row = el("div", { class: "neighbours" }, blanks);
  const link = (source) =>
    searchLink(
      source,
      { title: source.record.id, "aria-label": source.record.id },
      picture(source),
    );
  async function load() {
    if (!row.isConnected) return; // Another source has been selected.
    try {
      const body = { id, survey, k: NEIGHBOURS };
      fill(
        row,
        (await askSources("v1/anomalies/ordinary", "hits", body, signal)).sources.map(link),
      );
    } catch (error) {
      row.replaceWith(el("p", {}, error.message));
    }
  }
  setTimeout(load, LINGER_MS);
  return row;
}

function about(source, scale, signal) {
  const { record } = source;
  const rarer =
    record.percentile != null && `${Math.floor(record.percentile * 100) / 100}% of sources`;
  return [
    el(
      "div",
      {},
      el("h3", {}, record.id),
      facts([["Stranger than", rarer || null], ...mainFacts(record)]),
    ),
    scale.showsOrdinary && [
      el("h2", { class: "eyebrow" }, "Closest ordinary sources"),
      neighbours(record, signal),
    ],
    searchLink(
      source,
      { class: "button" },
      icon("search"),
      "Find more like this",
      el("kbd", {}, "s"),
    ),
  ];
}

function rights() {
  const { writable, write } = server.access;
  return !write && el("p", {}, writable ? "Sign in to give scores." : "This server is read-only.");
}

/** Return two panels: the picture with its score buttons, and what is known of the source. */
export function judgingPanels(list, scoring, scale) {
  const [lead, details] = [el("div", { class: "lead" }), el("section", { class: "panel judged" })];
  const optionsOf = (event) => ({ focus: !event.detail });
  let tappedAt = -Infinity;

  function onScore(event) {
    // The second half of a double click would score a source that no one has seen yet.
    const isDoubleTap = event.pointerType === "touch" && event.timeStamp - tappedAt < DOUBLE_TAP_MS;
    tappedAt = event.timeStamp;
    if (event.detail !== 2 && !isDoubleTap)
      scoring.score(Number(event.currentTarget.value), optionsOf(event));
  }

  const choices = scale.choices.map(({ value, text, label }) =>
    button({ value, "aria-label": label, onclick: onScore }, text),
  );
  const undo = button(
    { class: "quiet", onclick: (event) => scoring.undo(optionsOf(event)) },
    "Undo",
  );
  const clear = button({ class: "quiet", onclick: () => scoring.score(null) }, "Clear score");

  function drawScore() {
    const given = list.selected && scoring.scores.of(list.selected.record);
    for (const choice of choices) {
      choice.setAttribute(
        "aria-pressed",
        Number(choice.value) === (given && scale.choiceFor(given)),
      );
      choice.disabled = !list.selected;
    }
    [undo.disabled, clear.disabled] = [!scoring.scores.canUndo, !given];
  }

  function drawSource() {
    const source = list.selected;
    const hint = "Nothing is selected. Pick a card, or ask for a new list.";
    fill(lead, source ? picture(source) : el("span", { class: "picture blank" }, hint));
    fill(details, source && about(source, scale, list.signal));
    drawScore();
  }

  list.addEventListener("select", drawSource);
  scoring.addEventListener("change", drawScore);
  drawSource();
  const controls = el(
    "div",
    { class: "controls" },
    el("div", { class: "scale", role: "group", "aria-label": "Your score" }, choices),
    el(
      "p",
      { class: "ends" },
      el("span", {}, scale.ends?.[0]),
      el("span", {}, undo, clear),
      el("span", {}, scale.ends?.[1]),
    ),
    rights(),
  );
  const keys = [...scale.keys, ...KEYS, ["r", scale.again]].map(([key, what]) => [
    el("span", {}, el("kbd", {}, key), ` ${what}`),
    " ",
  ]);
  return [
    el("section", { class: "panel judging" }, lead, controls),
    details,
    el("p", { class: "keys" }, keys),
  ];
}
