// The page's state. What is worth sharing is in the address. The rest, such as how far a list was
// read, is in the tab's memory under that address, so Back, reload and the tabs all return to it.

const MEMORY = `cosfiredb memory ${location.pathname}`;
const MOST_MEMORIES = 200;
const QUERY = ["id", "code", "vector", "name", "like", "unlike", "kind"];

const memories = new Map(JSON.parse(sessionStorage.getItem(MEMORY) ?? "[]"));

/** Return the object that this tab keeps under a name. Changes to it last by themselves. */
export function memory(name) {
  const kept = memories.get(name) ?? {};
  memories.delete(name);
  memories.set(name, kept);
  return kept;
}

const save = () =>
  sessionStorage.setItem(MEMORY, JSON.stringify([...memories].slice(-MOST_MEMORIES)));

function nameOf(address) {
  const values = new URL(address, location).searchParams;
  values.sort();
  return `at ${values}`;
}

/** What is kept of the screen at this address. */
export const screenMemory = () => memory(nameOf(location));

export const here = () => new URLSearchParams(location.search);

export const isQuery = () => ["id", "code", "like", "kind"].some((name) => here().has(name));

export const currentView = () => here().get("view") ?? (isQuery() ? "search" : "atlas");

export const currentProject = () => here().get("project") ?? "default";

/** Return the address with some values changed. An empty value takes its name out. */
export function changed(changes, from = here()) {
  for (const [name, values] of Object.entries(changes)) {
    from.delete(name);
    for (const value of [values].flat().filter(Boolean)) from.append(name, value);
  }
  return from.size ? `?${from}` : "./";
}

/** The address of a screen that shares only the project with this one. */
export const afresh = (values) =>
  changed({ ...values, project: here().get("project") }, new URLSearchParams());

/** The address of a new search. It keeps the filters of a search that is showing. */
export function searchFor(query) {
  const blank = Object.fromEntries(QUERY.map((name) => [name, ""]));
  return currentView() === "search" ? changed({ ...blank, view: "", ...query }) : afresh(query);
}

/** The address at which a view was left. A new one starts in its own usual project. */
export const lastAddressOf = (view) =>
  memory("views")[view] ?? (view === "atlas" ? "./" : `?view=${view}`);

export function noteAddress() {
  memory("views")[currentView()] = changed({});
}

/** Show an address from its top or, with `resume`, as it was left. */
export function go(address, { resume = false } = {}) {
  const isSame = nameOf(address) === nameOf(location);
  if (!resume) memories.delete(nameOf(address));
  history[isSame ? "replaceState" : "pushState"](null, "", address);
  redraw();
}

/** Change the address of the screen that is showing, and leave the screen as it is. */
export function amend(changes) {
  const kept = screenMemory();
  history.replaceState(null, "", changed(changes));
  memories.set(nameOf(location), kept);
  noteAddress();
}

export const redraw = () => dispatchEvent(new Event("popstate"));

history.scrollRestoration = "manual";
// An address that was typed or followed starts at its top, even if this tab has been there.
if (performance.getEntriesByType("navigation")[0]?.type === "navigate") {
  memories.delete(nameOf(location));
}
addEventListener("pagehide", save);
document.addEventListener("visibilitychange", save);
