// Signing in. The token stays in this browser, and goes only into request headers.

import { ask, keepToken, server } from "./api.js";
import { button, byId, el, fill, icon, showDialog, toast } from "./dom.js";
import { count } from "./format.js";
import { waiting } from "./queue.js";
import { redraw } from "./store.js";

/** Trade the one-time code of a printed link for the token, and take it out of the address. */
export async function acceptInvitation() {
  const code = location.hash.match(/^#in=([\w-]+)$/)?.[1];
  if (!code) return;
  history.replaceState(null, "", location.pathname + location.search);
  try {
    keepToken(
      (await ask("v1/access", { method: "POST", headers: { "X-Invitation": code } })).token,
    );
    toast("You are signed in.");
  } catch (error) {
    toast(error.message);
  }
}

export async function readAccess(signal) {
  server.access = await ask("v1/access", { signal });
  const { read, writable, token } = server.access;
  const control = fill(byId("access"), icon("key"), el("span", {}, token ? "Sign out" : "Sign in"));
  control.hidden = read && !writable && !token;
  control.onclick = token ? askToSignOut : signIn;
}

function signOut() {
  keepToken(null);
  redraw();
}

function askToSignOut() {
  const { length } = waiting();
  if (!length) return signOut();
  const leave = () => {
    dialog.close();
    signOut();
  };
  const text = "They stay in this browser, and are saved when someone signs in here again.";
  const choices = [
    button({ class: "primary", onclick: () => dialog.close() }, "Stay signed in"),
    button({ onclick: leave }, "Sign out anyway"),
  ];
  const dialog = showDialog(
    `${count(length, "change")} not saved yet`,
    el("div", { class: "stack" }, el("p", {}, text), el("div", { class: "actions" }, choices)),
  );
}

export function signIn() {
  const token = el("input", {
    type: "password",
    required: true,
    autocomplete: "off",
    autofocus: true,
  });
  const remember = el("input", { type: "checkbox" });
  const problem = el("p", { class: "problem", role: "alert" });

  async function submit(event) {
    event.preventDefault();
    const given = token.value.trim();
    try {
      const headers = { "Cosfiredb-Token": given };
      if (!/^[!-~]+$/.test(given) || !(await ask("v1/access", { headers })).token) {
        throw new Error("That is not this server's token.");
      }
    } catch (error) {
      problem.textContent = error.message;
      return;
    }
    keepToken(given, { remember: remember.checked });
    dialog.close();
    redraw();
  }

  const dialog = showDialog(
    "Sign in",
    el(
      "form",
      { class: "stack", onsubmit: submit },
      el("p", {}, "When it started, the server said where its token is. Paste the token here."),
      el("label", { class: "field" }, "Token", token),
      el("label", { class: "check" }, remember, "Remember it in this browser"),
      problem,
      button({ type: "submit", class: "primary" }, "Sign in"),
    ),
  );
}
