// What a sample is worth. It follows the labels as the server gets them.

import { ask } from "../api.js";
import { el, fill } from "../dom.js";
import { count } from "../format.js";
import { queue } from "../queue.js";

const percent = (share) => `${Math.round(100 * share)}%`;

function gauge(label, name, meta) {
  const [expected, audited] = [meta[`expected_${name}`], meta[name]];
  const value = audited ?? expected;
  if (value == null) return null;
  const basis =
    audited == null
      ? meta.calibrated
        ? "expected"
        : "a rough guess"
      : `audited: ${percent(meta[`${name}_low`])} to ${percent(meta[`${name}_high`])}`;
  return el(
    "div",
    { class: `gauge ${name}` },
    el("p", {}, `${label} `, el("b", {}, percent(value)), " ", el("span", {}, basis)),
    el("meter", { value, "aria-label": label }),
  );
}

/** `request` names the project, its filters and its cut. */
export function purityPanel(request, signal) {
  const panel = el("section", { class: "panel worth", role: "status" });
  let [isLoading, isStale] = [false, false];

  async function load() {
    if ((isStale = isLoading)) return;
    isLoading = true;
    try {
      const body = { ...request, limit: 1, columns: ["id"] };
      const { meta } = await ask("v1/sample", { body, signal });
      const size = `${meta.size.toLocaleString("en")} of ${count(meta.galaxies, "galaxy", "galaxies")}`;
      const [learning, , audit] = meta.summary;
      fill(
        panel,
        el("div", { class: "gauge" }, el("p", {}, "Sample ", el("b", {}, size))),
        gauge("Purity", "purity", meta),
        gauge("Completeness", "completeness", meta),
        el("p", {}, learning, meta.audit !== "none" && ` ${audit}`),
      );
    } catch (error) {
      const hasNoLabels = error.status === 404;
      fill(
        panel,
        el("p", {}, hasNoLabels ? "The purity shows once there is a member." : error.message),
      );
    }
    isLoading = false;
    if (isStale && !signal.aborted) load();
  }

  for (const type of ["saved", "elsewhere"]) queue.addEventListener(type, load, { signal });
  load();
  return panel;
}
