// The address holds the whole of a search, so it can be shared, reloaded and gone back to.

export const here = () => new URLSearchParams(location.search);

/** Return the address with some values changed. An empty value takes its name out. */
export function changed(changes, from = here()) {
  for (const [name, values] of Object.entries(changes)) {
    from.delete(name);
    for (const value of [values].flat().filter(Boolean)) from.append(name, value);
  }
  return from.size ? `?${from}` : "./";
}

/** The address of a new search. It keeps the filters of a search that is showing. */
export function searchFor(query) {
  const blank = { id: "", code: "", vector: "", name: "", like: "", unlike: "" };
  return changed({ ...blank, ...query }, here().has("view") ? new URLSearchParams() : here());
}

export function go(address, { replace = false } = {}) {
  const isSame = new URL(address, location).href === location.href;
  history[replace || isSame ? "replaceState" : "pushState"](null, "", address);
  refresh();
}

export const refresh = () => dispatchEvent(new Event("popstate"));
