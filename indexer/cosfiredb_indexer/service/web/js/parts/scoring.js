// Scoring the selected card of a list, and moving on to the next that has no score.

import { signIn } from "../access.js";
import { server } from "../api.js";
import { toast } from "../dom.js";
import { Scores } from "../scores.js";
import { amend, currentProject } from "../store.js";
import { projectField } from "./project.js";

/** Announces "change" when the scores or the project change. */
export class Scoring extends EventTarget {
  #loaded;
  #actions = Promise.resolve();

  /** With `stays`, a score does not move the selection. `onEnter` is the project box's. */
  constructor(list, projects, { stays, onEnter }) {
    super();
    Object.assign(this, { list, stays });
    this.field = projectField(projects, { onLeave: (name) => this.#use(name), onEnter });
    this.#use(currentProject());
  }

  /** A promise that is kept once the project's scores are known. */
  get loaded() {
    return this.#loaded;
  }

  #use(project) {
    if (project === this.scores?.project && this.#loaded) return;
    if (project !== currentProject()) amend({ project });
    this.scores = new Scores(project, this.list.signal);
    this.scores.addEventListener("change", () => this.dispatchEvent(new Event("change")));
    this.#loaded = this.scores.load(this.list.signal);
    this.#loaded.catch(() => (this.#loaded = null)); // The next action tries again.
  }

  /** Act in the project that the box shows, after earlier actions, if this browser may. */
  #act(action) {
    if (this.list.signal.aborted) return; // The next screen is on its way.
    const project = this.field.name();
    if (!server.access.writable) toast("This server is read-only. Ask its owner to allow scoring.");
    else if (!server.access.write) signIn();
    else if (!project) this.field.input.focus();
    else {
      this.#use(project);
      const [scores, loaded] = [this.scores, this.#loaded];
      this.#actions = this.#actions
        .then(() => loaded)
        .then(() => action(scores))
        .catch((error) => this.list.signal.aborted || toast(`That was not done. ${error.message}`));
    }
  }

  /** Give the selected source a score, or null to take its score away. */
  score(value, options) {
    const source = this.list.selected; // Not one that comes up while this action waits.
    if (!source) return;
    this.#act((scores) => {
      if (source !== this.list.selected) return;
      if (value !== scores.of(source.record)) scores.set(source.record, value);
      if (value && !this.stays) this.selectUnscored(source, options);
    });
  }

  undo(options) {
    this.#act((scores) => {
      const step = scores.undo();
      if (!step) return toast("There is nothing to undo.");
      toast(`${step.source.id} has ${step.score ? `the score ${step.score}` : "no score"} again.`);
      this.list.select(this.list.find(step.source) ?? this.list.selected, options);
    });
  }

  /** Select the next source with no score, or none: another key must not replace a score. */
  async selectUnscored(after, options) {
    const { list } = this;
    const start = list.sources.indexOf(after) + 1;
    const next = () => list.sources.slice(start).find(({ record }) => !this.scores.of(record));
    list.select(next() ?? null, options);
    while (!list.selected && (await list.more()))
      list.select(list.selected ?? next() ?? null, options);
  }
}
