import { acceptInvitation, readAccess, signIn } from "./access.js";
import { go, here, refresh } from "./address.js";
import { showAnomalies } from "./anomalies.js";
import { ask, server } from "./api.js";
import { button, byId, el, fill, notice } from "./dom.js";
import { startFinder } from "./finder.js";
import { count } from "./format.js";
import { showReference } from "./reference.js";
import { showSearch } from "./search.js";
import { takeView } from "./view.js";
import { showWelcome } from "./welcome.js";

function markTab(view) {
  for (const tab of document.querySelectorAll("[data-view]")) {
    tab.setAttribute("aria-current", tab.dataset.view === view ? "page" : "false");
  }
}

async function show() {
  const { root, signal } = takeView();
  const view = ["anomalies", "api"].find((name) => name === here().get("view")) ?? "search";
  const isQuery = ["id", "code", "like"].some((name) => here().has(name));
  markTab(view);
  try {
    await acceptInvitation();
    if (!server.access) await readAccess();
    server.info = server.access.read ? await ask("v1/info", { signal }) : null;
    signal.throwIfAborted();
    const { name, sources } = server.info ?? {};
    fill(byId("database"), name && [el("b", {}, name), count(sources, "source")]);
    if (view === "api") await showReference(root, signal);
    else if (!server.info) {
      const action = button({ class: "primary", onclick: signIn }, "Enter the token");
      fill(root, notice("key", "This database is private", "Reading it needs its token.", action));
    } else if (view === "anomalies") await showAnomalies(root, signal);
    else await (isQuery ? showSearch : showWelcome)(root, signal);
  } catch (error) {
    if (signal.aborted) return;
    server.access = null;
    const retry = button({ onclick: refresh }, "Try again");
    fill(root, notice("alert", "Something went wrong", error.message, retry));
  }
}

// Links within the page stay real links, so that they also open in a new tab.
addEventListener("click", (event) => {
  const address = event.target.closest("a")?.getAttribute("href");
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (address === "#view") {
    event.preventDefault();
    byId("view").focus();
  } else if (address === "./" || address?.startsWith("?")) {
    event.preventDefault();
    go(address);
    scrollTo(0, 0);
    byId("view").focus({ preventScroll: true });
  }
});
addEventListener("popstate", show);
startFinder();
show();
