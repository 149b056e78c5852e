// The named kinds that a search or a sample can start from.

import { ask } from "../api.js";
import { el } from "../dom.js";

/** Return a link for each kind, to the address that `addressOf(name)` gives. */
export async function kindLinks(addressOf, signal) {
  const { kinds } = await ask("v1/kinds", { signal });
  const link = ({ name, description }) =>
    el(
      "li",
      {},
      el("a", { href: addressOf(name) }, el("b", {}, name), el("span", {}, description)),
    );
  return kinds.length > 0 && el("ul", { class: "kinds", "aria-label": "Kinds" }, kinds.map(link));
}
