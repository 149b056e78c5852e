// The front page: a map of the database's shapes, and the group or region that is picked on it.

import { signIn } from "../access.js";
import { ask, keyOf, server } from "../api.js";
import { button, el, fill, icon, notice, showDialog, toast } from "../dom.js";
import { count } from "../format.js";
import { AtlasMap } from "../parts/atlas-map.js";
import { card, picture, placeholders } from "../parts/card.js";
import {
  applyFilters,
  clearButton,
  filterArguments,
  filterBar,
  keepingFocus,
} from "../parts/filters.js";
import { SourceList } from "../parts/list.js";
import { projectField } from "../parts/project.js";
import { downloadButton, linkButton } from "../parts/sharing.js";
import { Scores, VERDICTS } from "../scores.js";
import { afresh, changed, go, here } from "../store.js";
import { setTitle } from "../view.js";

const [PAGE, EXAMPLES, SHOWN_OF_GROUP] = [48, 8, 3];
const HINT = "Near ones look alike. Pick a group, or Shift-drag a region.";
const NOTHING_PICKED = { group: "", region: "", atlas: "" };

// A pick is a new address. The map is kept, so that it neither blinks nor loads again.
let last = null;

const galaxies = (number) => count(number, "galaxy", "galaxies");

async function mapFor(request, signal) {
  const [key, name] = [JSON.stringify([request, server.info.sources]), here().get("atlas")];
  if (last?.key !== key || (name && name !== last.map.atlas.atlas)) {
    const body = { ...request, atlas: name, typical: EXAMPLES, thumbnails: true };
    const map = new AtlasMap(await ask("v1/atlas", { body, signal }), request);
    map.addEventListener("pick", ({ detail: { group = "", region } }) => {
      const edges = region?.map((edge) => Number(edge.toFixed(7))).join(" ");
      applyFilters({ atlas: map.atlas.atlas, group, region: edges });
    });
    last = { key, map };
  }
  return last.map;
}

const examplesOf = (group) =>
  group.typical.map(({ thumbnail, ...record }) => ({ record, picture: thumbnail }));

function groupLinks({ atlas, groups }) {
  const link = (group) => {
    const number = el("b", {}, group.group);
    number.style.background = group.colour;
    const [href, size] = [changed({ atlas, group: group.group }), galaxies(group.count)];
    const pictures = examplesOf(group).slice(0, SHOWN_OF_GROUP).map(picture);
    const attributes = { href, "aria-label": `Group ${group.group}, ${size}` };
    return el("li", {}, el("a", attributes, el("div", {}, pictures), el("p", {}, number, size)));
  };
  const filled = groups.filter((group) => group.count);
  return el("ol", { class: "groups", "aria-label": "Groups" }, filled.map(link));
}

async function startProject(examples, signal) {
  if (!server.access.writable)
    return toast("This server is read-only. Ask its owner to allow scoring.");
  if (!server.access.write) return signIn();
  const field = projectField({}, { onLeave() {}, onEnter() {} });
  async function onsubmit(event) {
    event.preventDefault();
    if (!field.name()) return;
    const scores = new Scores(field.name(), signal);
    try {
      await scores.load(signal);
    } catch (error) {
      return fill(field.problem, error.message);
    }
    for (const { record } of examples) if (!scores.of(record)) scores.set(record, VERDICTS.member);
    dialog.close();
    go(changed({ view: "sample", project: scores.project }, new URLSearchParams()));
  }
  const form = el(
    "form",
    { class: "stack", onsubmit },
    el("p", {}, "These become its first members, unless it has scored them already."),
    el("div", { class: "examples" }, examples.map(picture)),
    field.element,
    field.problem,
    button({ type: "submit", class: "primary" }, "Start"),
  );
  const dialog = showDialog("Start a project", form);
  field.input.required = true;
  field.input.value = here().get("project") ?? "";
  field.input.focus();
}

async function showPick(place, map, signal) {
  const { group, region } = map.picked;
  const list = new SourceList({
    path: "v1/atlas/members",
    rowsName: "members",
    countName: "top",
    request: { ...map.request, group, region },
    card: (source) => card(source),
    pageSize: PAGE,
    signal,
  });
  const [name, summary] = [group ? `group ${group}` : "the region", el("p", { class: "summary" })];
  const actions = el("div", { class: "actions" });
  const title = el("h2", {}, group ? `Group ${group}` : "Region");
  const back = el("a", { class: "button", href: changed(NOTHING_PICKED) }, "All groups");
  const heading = el("header", { class: "heading" }, el("div", {}, title, summary), back);
  fill(place, heading, actions, list.element);
  const empty = ["Nothing is there", "Pick another part of the map."];
  const isOpen = await list.open({ empty, failed: "That cannot be listed", remedies: () => [] });
  if (!isOpen || !list.sources.length) return;
  const picked = map.atlas.groups.find((own) => own.group === group);
  const examples = picked ? examplesOf(picked) : list.sources.slice(0, EXAMPLES);
  const href = afresh({ like: examples.map(({ record }) => keyOf(record)), name });
  summary.textContent = `${galaxies(list.meta.count)}, the most typical first`;
  fill(
    actions,
    el("a", { class: "button", href }, icon("search"), "Search from these"),
    button({ onclick: () => startProject(examples, signal) }, "Start a project"),
    downloadButton(list, name.replace(" ", "-")),
  );
}

export async function showAtlas(root, signal) {
  const { name, sources } = server.info;
  setTitle(name);
  if (!sources) {
    const remedy = "Reload this page once sources have been added.";
    return fill(root, notice("search", "This database is empty", remedy));
  }
  const summary = el("p", { class: "summary", role: "status" }, "Making the map…");
  const title = el("div", {}, el("h1", {}, "The shapes in ", el("em", {}, name)), summary);
  const [place, focused] = [el("div", { class: "work" }, placeholders()), document.activeElement];
  const heading = el("header", { class: "heading" }, title, linkButton());
  const blank = el("div", { class: "atlas-map waiting" }, el("div", { class: "picture" }));
  const work = el("div", { class: "work" }, filterBar(), place);
  keepingFocus(root, () => fill(root, el("div", { class: "atlas" }, heading, blank, work)));
  let map;
  try {
    map = await mapFor(filterArguments(), signal);
  } catch (error) {
    signal.throwIfAborted();
    const isLost = error.status === 404 && here().has("atlas");
    const why = isLost ? "The server no longer has the map of this address." : error.message;
    const remedy = isLost
      ? el("a", { class: "button", href: changed(NOTHING_PICKED) }, "Show today's map")
      : clearButton();
    summary.textContent = "";
    blank.classList.remove("waiting");
    return fill(place, notice("alert", "There is no map", why, remedy));
  }
  const region = here().get("region")?.split(" ").map(Number);
  map.mark({ group: Number(here().get("group")) || undefined, region });
  summary.textContent = `${galaxies(map.atlas.count)}. ${HINT}`;
  blank.replaceWith(map.element);
  if (map.element.contains(focused)) focused.focus({ preventScroll: true });
  if (!map.picked.group && !region) return fill(place, groupLinks(map.atlas));
  await showPick(place, map, signal);
  // On a phone, the list lies under the map.
  if (!scrollY && place.offsetTop > map.element.offsetTop + map.element.offsetHeight)
    place.scrollIntoView();
}
