// A person's scores: those that the server has, under those that wait in the queue.

import { ask, recordKey } from "./api.js";
import { defineChange, enqueue, queue, waiting } from "./queue.js";
import { memory } from "./store.js";

export const SCORES = [1, 2, 3, 4, 5];
export const VERDICTS = { member: 5, other: 1 };
export const isMember = (score) => score >= 4;
const UNDO_STEPS = 200;

defineChange("score", (changes) => {
  const latest = new Map(
    changes.map(({ source, score }) => [recordKey(source), { ...source, score }]),
  );
  return ask("v1/labels", { body: { project: changes[0].project, labels: [...latest.values()] } });
});

defineChange("unscore", ([{ project, source }]) =>
  ask(`v1/labels?${new URLSearchParams({ project, ...source })}`, { method: "DELETE" }),
);

/** One project's scores. It announces "change" until `signal` aborts. */
export class Scores extends EventTarget {
  #stored = new Map();
  #savedSinceLoading = new Map();
  #pending = new Map();
  #furtherRows = 0;

  constructor(project, signal) {
    super();
    this.project = project;
    const onSaved = ({ detail }) => {
      for (const [key, score] of this.#own(detail)) this.#savedSinceLoading.set(key, score);
    };
    queue.addEventListener("saved", onSaved, { signal });
    queue.addEventListener("change", () => this.#update(), { signal });
    queue.addEventListener("elsewhere", () => this.load(signal).catch(() => {}), { signal });
  }

  #own(changes) {
    const own = changes.filter((change) => "score" in change && change.project === this.project);
    return new Map(own.map(({ source, score }) => [recordKey(source), score]));
  }

  #update() {
    for (const [key, score] of this.#savedSinceLoading) this.#stored.set(key, score);
    this.#pending = this.#own(waiting());
    this.dispatchEvent(new Event("change"));
  }

  async load(signal) {
    this.#savedSinceLoading.clear();
    const read = async (components) => {
      const query = new URLSearchParams({ project: this.project, components });
      return (await ask(`v1/labels?${query}`, { signal })).labels;
    };
    // A score counts for a whole galaxy, and a list may show any of the galaxy's rows.
    const [rows, galaxies] = await Promise.all([read(true), read(false)]);
    this.#stored = new Map(rows.map((label) => [recordKey(label), label.score]));
    this.#furtherRows = rows.length - galaxies.length;
    this.#update();
  }

  get size() {
    const scores = new Map([...this.#stored, ...this.#pending]).values();
    return [...scores].filter(Boolean).length - this.#furtherRows;
  }

  isPending(record) {
    return this.#pending.has(recordKey(record));
  }

  of(record) {
    return (this.isPending(record) ? this.#pending : this.#stored).get(recordKey(record)) ?? null;
  }

  get #steps() {
    return (memory(`undo ${this.project}`).steps ??= []);
  }

  get canUndo() {
    return this.#steps.length > 0;
  }

  /** Give a score, or null to take it away. */
  set({ id, survey }, score) {
    const source = { id, survey };
    this.#steps.push({ source, score: this.of(source) });
    this.#steps.splice(0, this.#steps.length - UNDO_STEPS);
    this.#send(source, score);
  }

  /** Take back the last action, and return the source with the score that it has again. */
  undo() {
    const step = this.#steps.pop();
    if (step) this.#send(step.source, step.score);
    return step;
  }

  #send(source, score) {
    const { project } = this;
    const title = `${source.id}: ${score ?? "no score"}, in ${project}`;
    const [kind, group] = score ? ["score", project] : ["unscore", project + recordKey(source)];
    enqueue({ kind, group, title, project, source, score });
  }
}
