// The API, drawn from its OpenAPI description.

import { ask } from "../api.js";
import { el, fill } from "../dom.js";
import { setTitle } from "../view.js";

function argumentsOf({ parameters = [], requestBody }) {
  const inBody = Object.entries(requestBody?.content["application/json"].schema.properties ?? {});
  return [...parameters.map(({ name, schema }) => [name, schema]), ...inBody];
}

function operation(path, method, about) {
  const rows = argumentsOf(about).map(([name, { description, default: value }]) => [
    el("dt", {}, el("code", {}, name), value != null && ` = ${value}`),
    el("dd", {}, description),
  ]);
  return el(
    "details",
    { class: "operation" },
    el(
      "summary",
      {},
      el("b", { class: method }, method),
      el("code", {}, path),
      el("span", {}, about.summary),
    ),
    el("p", {}, about.description || (!rows.length && "It takes no arguments.")),
    el("dl", {}, rows),
  );
}

export async function showReference(root, signal) {
  setTitle("API");
  const { paths } = await ask("openapi.json", { signal });
  const url = (path) => new URL(path, location).href;
  fill(
    root,
    el(
      "div",
      { class: "reference" },
      el("h1", {}, "API"),
      el(
        "p",
        {},
        "The full description is ",
        el("a", { href: "openapi.json" }, "openapi.json"),
        ". In TOPCAT, Aladin or pyvo, the cone search is at ",
        el("code", {}, url("scs?")),
        ".",
      ),
      el("pre", {}, `curl ${url("v1/search")} -F image=@cutout.fits -F k=20 -F format=csv`),
      Object.entries(paths).map(([path, methods]) =>
        Object.entries(methods).map(([method, about]) => operation(path, method, about)),
      ),
    ),
  );
}
