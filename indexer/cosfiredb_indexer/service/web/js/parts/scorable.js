// Cards that take scores, and the keys that give them.
//
// A `scale` says how scores are offered: its `choices`, each with a `value`, `key`, `text` and
// `label`; the choice that a stored score shows as; that score's `badge`; and the help on `keys`.

import { keyOf } from "../api.js";
import { button, el, isTaken } from "../dom.js";
import { go, searchFor } from "../store.js";
import { card, picture, stepFrom } from "./card.js";

/** `measure` is what to call the number that orders the list, if it has one. */
export function scorableCard(source, measure) {
  const { id, score, probability } = source.record;
  const face = button(
    { class: "face", "aria-label": `Look at ${id}` },
    picture(source),
    el("span", { class: "given" }),
  );
  const number = measure === "probability" ? probability.toFixed(2) : score?.toPrecision?.(4);
  const line = el("span", {}, `${measure} `, el("b", {}, number ?? "—"));
  return card(source, { face, measure: measure ? el("p", { class: "measure" }, line) : null });
}

export function drawBadges(list, scores, scale) {
  for (const source of list.sources) {
    const [given, isPending] = [scores.of(source.record), scores.isPending(source.record)];
    const saved = given ? scale.badge(given) : "";
    const text = isPending ? `saving ${saved.replace("scored ", "") || "no score"}` : saved;
    if (text === (source.badge ?? "")) continue;
    const badge = source.element.querySelector(".given");
    badge.textContent = source.badge = text;
    badge.classList.toggle("pending", isPending);
  }
}

/** `again()` makes the list anew from the scores. */
export function onScoringKey(event, scoring, scale, again) {
  const [{ key, repeat }, { list }] = [event, scoring];
  const { selected, sources } = list;
  if (isTaken(event) || event.defaultPrevented) return;
  const next = sources.length
    ? stepFrom(sources[0].element.parentNode, sources.indexOf(selected), key)
    : undefined;
  const choice = scale.choices.find((choice) => choice.key === key);
  if (next !== undefined) list.select(sources[next] ?? sources[0], { focus: true });
  else if (repeat) return;
  else if (choice) scoring.score(choice.value, { focus: true });
  else if (key === "Backspace") scoring.undo({ focus: true });
  else if (key === "Delete") scoring.score(null);
  else if (key === "s" && selected) go(searchFor({ id: keyOf(selected.record) }));
  else if (key === "r") again();
  else return;
  event.preventDefault();
}
