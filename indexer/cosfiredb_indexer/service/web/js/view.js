// One thing at a time owns the main area.

import { byId } from "./dom.js";

let owner = new AbortController();

/** Cancel the last owner's requests and listeners, and hand over the main area. */
export function takeView() {
  owner.abort();
  owner = new AbortController();
  return { root: byId("view"), signal: owner.signal };
}

export function setTitle(text) {
  document.title = `${text} · cosfiredb`;
}
