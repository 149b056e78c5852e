// Requests to the server. Paths are relative, so that the page works under any prefix.

const TOKEN = `cosfiredb token ${location.pathname}`;

export const server = { access: null, info: null };

export function keepToken(token, { remember = false } = {}) {
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(TOKEN);
  if (token) (remember ? localStorage : sessionStorage).setItem(TOKEN, token);
}

export async function send(path, { body, headers = {}, ...options } = {}) {
  const token = sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN);
  if (token) headers = { Authorization: `Bearer ${token}`, ...headers };
  if (body && !(body instanceof FormData)) {
    headers = { "Content-Type": "application/json", ...headers };
    body = JSON.stringify(body);
  }
  let response;
  try {
    response = await fetch(path, { method: body ? "POST" : "GET", body, headers, ...options });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Error("The server does not answer. Check that it is still running.");
  }
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const error = new Error(detail ?? `The server failed with status ${response.status}.`);
  throw Object.assign(error, { status: response.status });
}

// A catalogue's 64-bit numbers, such as Gaia's ids, keep their digits.
const exactly = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source)
    ? context.source
    : value;

export const ask = async (path, options) =>
  JSON.parse(await (await send(path, options)).text(), exactly);

/** Ask for a table, and return its rows as { record, picture, units }, with its meta. */
export async function askSources(path, key, body, signal) {
  const answer = await ask(path, { body: { ...body, thumbnails: true }, signal });
  const { units, meta, thumbnails } = answer;
  const sources = answer[key].map((record, row) => ({ record, picture: thumbnails[row], units }));
  return { sources, meta };
}

export const hasSurveys = () => Object.keys(server.info.surveys).length > 1;

/** The text that names one source, even if two surveys use its id. */
export const keyOf = (record) => (hasSurveys() ? `${record.survey}:${record.id}` : record.id);

export const hasColumn = (name) =>
  server.info.columns.some((column) => column.name === name && column.type !== "empty");
