// Draws the view that the address names.

import { acceptInvitation, readAccess, signIn } from "./access.js";
import { ask, server } from "./api.js";
import { button, byId, el, fill, isTaken, notice } from "./dom.js";
import { count } from "./format.js";
import { startFinder } from "./parts/finder.js";
import { startSaving } from "./parts/saving.js";
import { flush } from "./queue.js";
import { afresh, currentView, go, isQuery, lastAddressOf, noteAddress, redraw } from "./store.js";
import { takeView } from "./view.js";
import { showAnomalies } from "./views/anomalies.js";
import { showAtlas } from "./views/atlas.js";
import { showReference } from "./views/reference.js";
import { showSample } from "./views/sample.js";
import { showSearch } from "./views/search.js";
import { showWelcome } from "./views/welcome.js";

/** A view fills `root`, and ties its requests and listeners to `signal`. */
const VIEWS = new Map([
  ["atlas", showAtlas],
  ["search", (root, signal) => (isQuery() ? showSearch : showWelcome)(root, signal)],
  ["anomalies", showAnomalies],
  ["sample", showSample],
  ["api", showReference],
]);

function drawTabs() {
  for (const tab of document.querySelectorAll("[data-view]")) {
    tab.setAttribute("aria-current", tab.dataset.view === currentView() ? "page" : "false");
    tab.setAttribute("href", lastAddressOf(tab.dataset.view));
  }
}

async function show() {
  const { root, signal } = takeView();
  noteAddress();
  drawTabs();
  try {
    await acceptInvitation();
    await readAccess(signal);
    server.info = server.access.read ? await ask("v1/info", { signal }) : null;
    signal.throwIfAborted();
    const { name, sources } = server.info ?? {};
    server.database = name ?? server.database;
    flush();
    fill(byId("database"), name && [el("b", {}, name), count(sources, "source")]);
    scrollTo(0, 0);
    if (server.info || currentView() === "api") {
      await (VIEWS.get(currentView()) ?? VIEWS.get("search"))(root, signal);
    } else {
      const action = button({ class: "primary", onclick: signIn }, "Enter the token");
      fill(root, notice("key", "This database is private", "Reading it needs its token.", action));
    }
  } catch (error) {
    if (signal.aborted) return;
    fill(
      root,
      notice(
        "alert",
        "Something went wrong",
        error.message,
        button({ onclick: redraw }, "Try again"),
      ),
    );
  }
}

// Links within the page stay real links, so that they also open in a new tab.
addEventListener("click", (event) => {
  const link = event.target.closest("a");
  const [address, view] = [link?.getAttribute("href"), link?.dataset.view];
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (address === "#view") {
    event.preventDefault();
    byId("view").focus();
  } else if (address === "./" || address?.startsWith("?")) {
    event.preventDefault();
    if (view) go(lastAddressOf(view), { resume: true });
    else go(address === "./" ? afresh({}) : address);
    byId("view").focus({ preventScroll: true });
  }
});
addEventListener("keydown", (event) => {
  if (event.key !== "c" || isTaken(event)) return;
  const card = event.target.closest(".card") ?? document.querySelector(".card.current");
  card?.querySelector(".closer").click();
});
addEventListener("popstate", show);
startFinder();
startSaving();
show();
