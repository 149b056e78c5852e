// A project's scores. Each shows at once, is saved in order, and is undone if saving fails.

import { signIn } from "./access.js";
import { ask, keyOf, server } from "./api.js";
import { toast } from "./dom.js";

export const SCORES = [1, 2, 3, 4, 5];

let unsaved = 0;
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

export class Labels extends EventTarget {
  saved = Promise.resolve();
  #stored = new Map();
  #shown = new Map();

  constructor(project) {
    super();
    this.project = project;
  }

  async load(signal) {
    const { labels } = await ask(`v1/labels?${new URLSearchParams({ project: this.project })}`, {
      signal,
    });
    this.#stored = new Map(labels.map((label) => [keyOf(label), label.score]));
    this.#shown = new Map(this.#stored);
  }

  get size() {
    return [...this.#shown.values()].filter((score) => score != null).length;
  }

  of(record) {
    return this.#shown.get(keyOf(record));
  }

  /** Give a score, or null to take it back. Return whether this browser may. */
  set(record, score) {
    if (!server.access.writable)
      toast("This server is read-only. Start it with --writable to score.");
    else if (!server.access.write) signIn();
    else {
      unsaved += 1;
      this.#shown.set(keyOf(record), score);
      this.dispatchEvent(new Event("change"));
      this.saved = this.saved.then(() => this.#save(record, score));
    }
    return server.access.write;
  }

  async #save(record, score) {
    const [{ project }, { id, survey }] = [this, record];
    try {
      if (score != null)
        await ask("v1/labels", { body: { project, labels: [{ id, survey, score }] } });
      else if (this.#stored.get(keyOf(record)) != null) {
        await ask(`v1/labels?${new URLSearchParams({ project, id, survey })}`, {
          method: "DELETE",
        });
      }
      this.#stored.set(keyOf(record), score);
    } catch (error) {
      toast(`The score of ${id} was not saved. ${error.message}`);
    }
    unsaved -= 1;
    if (unsaved) return;
    this.#shown = new Map(this.#stored);
    this.dispatchEvent(new Event("change"));
  }
}
