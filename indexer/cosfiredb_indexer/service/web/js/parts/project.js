// The project's name. What the box shows is where scores go, whether or not Enter was pressed.

import { el } from "../dom.js";
import { currentProject } from "../store.js";

const NAME = /^[\p{L}\p{N}_][\p{L}\p{N}_ .+-]{0,63}$/u;
const RULE = "A project's name has up to 64 letters, digits, spaces and the signs _ . + -";

/** `onLeave(name)` is called when the box is left with a new name, and `onEnter(name)` on Enter. */
export function projectField(projects, { onLeave, onEnter }) {
  const problem = el("p", { class: "problem", role: "alert" });

  /** Return the name in the box, or null after saying what is wrong with it. */
  function name() {
    const typed = input.value.trim().normalize() || "default";
    problem.textContent = NAME.test(typed) ? "" : RULE;
    input.setAttribute("aria-invalid", !NAME.test(typed));
    return NAME.test(typed) ? typed : null;
  }

  const input = el("input", {
    value: currentProject(),
    list: "projects",
    autocomplete: "off",
    oninput: name,
    onchange: () => name() && onLeave(name()),
    onkeydown: ({ key }) => key === "Enter" && name() && onEnter(name()),
  });
  const known = el(
    "datalist",
    { id: "projects" },
    Object.keys(projects).map((value) => el("option", { value })),
  );
  return {
    name,
    input,
    problem,
    element: el("label", { class: "project" }, "Project", input, known),
  };
}
