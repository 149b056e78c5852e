// Unsaved work. Each change waits in the browser's storage until the server has it, so it outlasts
// Back, a reload, signing out and a cut network. Changes are sent in the order of their making.

import { ask, server } from "./api.js";

const PREFIX = `cosfiredb unsaved ${location.pathname} `;
const RETRY_MS = [1000, 2000, 5000, 10_000];
const MOST_AT_ONCE = 100;

/** Announces "change", and "saved" with the changes as its `detail`. */
export const queue = Object.assign(new EventTarget(), { obstacle: null });

const senders = new Map();
let [sending, failures, timer] = [null, 0, null];

/** Say how to send a kind of change. `send` gets a run of changes that have the same `group`. */
export const defineChange = (kind, send) => senders.set(kind, send);

const announce = (type, detail) => queue.dispatchEvent(new CustomEvent(type, { detail }));

/** Return this database's unsaved changes, oldest first. One that was `refused` says why. */
export function unsaved() {
  return Object.keys(localStorage)
    .filter((name) => name.startsWith(PREFIX))
    .sort()
    .map((name) => ({ ...JSON.parse(localStorage.getItem(name)), name }))
    .filter((change) => change.database === server.database);
}

export const waiting = () => unsaved().filter((change) => !change.refused);

/** Take a change with a `kind`, a `group`, a `title` for people, and whatever its sender needs. */
export function enqueue(change) {
  const last = Number(unsaved().at(-1)?.name.slice(PREFIX.length).split(" ")[0] ?? 0);
  const name = `${PREFIX}${Math.max(Date.now(), last + 1)} ${Math.random()}`;
  localStorage.setItem(name, JSON.stringify({ ...change, database: server.database }));
  announce("change");
  flush();
}

export function discard(changes) {
  for (const { name } of changes) localStorage.removeItem(name);
  announce("change");
}

async function sendRun(changes) {
  try {
    await senders.get(changes[0].kind)(changes);
  } catch (error) {
    if (![400, 404, 422].includes(error.status)) throw error;
    if (changes.length > 1) for (const change of changes) await sendRun([change]);
    else {
      const [{ name, ...change }] = changes;
      localStorage.setItem(name, JSON.stringify({ ...change, refused: error.message }));
      announce("change");
    }
    return;
  }
  announce("saved", changes);
  discard(changes);
}

async function sendAll() {
  if (failures && (await ask("v1/info")).name !== server.database) {
    throw new Error("The server now has another database.");
  }
  for (let changes = waiting(); changes.length; changes = waiting()) {
    const [{ kind, group }] = changes;
    const end = changes.findIndex((change) => change.kind !== kind || change.group !== group);
    await sendRun(changes.slice(0, Math.min(end < 0 ? Infinity : end, MOST_AT_ONCE)));
  }
}

async function attempt() {
  try {
    // Tabs share the storage, and take turns so that an old score cannot overtake a new one.
    await (navigator.locks?.request(PREFIX, sendAll) ?? sendAll());
    [queue.obstacle, failures] = [null, 0];
  } catch (error) {
    queue.obstacle = error.message;
    timer = setTimeout(flush, RETRY_MS[failures++] ?? RETRY_MS.at(-1));
  }
  sending = null;
  announce("change");
  if (!queue.obstacle) await flush();
}

/** Try now. The promise is kept when all is saved, or when this try has failed. */
export async function flush() {
  clearTimeout(timer);
  if (!server.access?.write) announce("change");
  else if (waiting().length) sending ??= attempt();
  await sending;
}

addEventListener("online", flush);
addEventListener("storage", ({ key, newValue }) => {
  if (key?.startsWith(PREFIX)) announce(newValue ? "change" : "elsewhere");
});
addEventListener("beforeunload", (event) => {
  if (server.access?.write && waiting().length) event.preventDefault();
});
