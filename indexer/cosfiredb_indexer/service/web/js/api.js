// Requests to the server. Paths are relative, so that the page works under any prefix.

import { inOwnWords } from "./wording.js";

const TOKEN = `cosfiredb token ${location.pathname}`;

/** `database` is the name in the latest `info`, which stays known after signing out. */
export const server = { access: null, info: null, database: null };

export function keepToken(token, { remember = false } = {}) {
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(TOKEN);
  if (token) (remember ? localStorage : sessionStorage).setItem(TOKEN, token);
}

const failure = (status, detail) =>
  Object.assign(new Error(inOwnWords(status, detail)), { status });

export async function send(path, { body, headers = {}, ...options } = {}) {
  const token = sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN);
  if (token) headers = { "Cosfiredb-Token": token, ...headers };
  if (body && !(body instanceof FormData)) {
    headers = { "Content-Type": "application/json", ...headers };
    body = JSON.stringify(body);
  }
  let response;
  try {
    response = await fetch(path, { method: body ? "POST" : "GET", body, headers, ...options });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw failure(0);
  }
  if (response.ok) return response;
  throw failure(response.status, (await response.json().catch(() => ({}))).detail);
}

// A catalogue's 64-bit numbers, such as Gaia's ids, keep their digits.
const exactly = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source)
    ? context.source
    : value;

export async function ask(path, options) {
  const response = await send(path, options);
  try {
    return JSON.parse(await response.text(), exactly);
  } catch (error) {
    // The answer was cut short, or is a proxy's login page.
    throw error.name === "AbortError" ? error : failure(0);
  }
}

/** Return what an answer warns of or notes, in the page's words. */
export const notesOf = (answer) =>
  [answer.warnings, answer.notes, answer.meta?.notes]
    .flat()
    .filter(Boolean)
    .map((text) => inOwnWords(200, text));

/** Ask for a table, and return its rows as { record, picture, units }, with its meta and notes. */
export async function askSources(path, key, body, signal) {
  const answer = await ask(path, { body: { ...body, thumbnails: true }, signal });
  const { units, meta, thumbnails } = answer;
  const sources = answer[key].map((record, row) => ({ record, picture: thumbnails[row], units }));
  return { sources, meta, notes: notesOf(answer) };
}

/** What tells sources apart in the page's own maps. Unlike `keyOf`, it never changes. */
export const recordKey = ({ survey, id }) => JSON.stringify([survey, id]);

export const hasSurveys = () => Object.keys(server.info.surveys).length > 1;

/** The text that names one source, even if two surveys use its id. */
export const keyOf = (record) => (hasSurveys() ? `${record.survey}:${record.id}` : record.id);

export const hasColumn = (name) =>
  server.info.columns.some((column) => column.name === name && column.type !== "empty");
