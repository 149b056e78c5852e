// The server's refusals in the page's own words. Its remedies are for programs and terminals.

const SIGN_IN = "Sign in first.";
const NO_ANSWER = "The server does not answer. Check your network, and that it is still running.";
const BY_STATUS = {
  0: NO_ANSWER,
  401: SIGN_IN,
  410: "The database has changed since this list was made. Refresh the list.",
  422: "This address is damaged or incomplete. Ask for the link again, or start a new search.",
  502: NO_ANSWER,
  504: NO_ANSWER,
};
const FROM_A_PROXY = { 403: "The site refused. Log in to it again.", 413: "That is too large." };
const FOR_PROGRAMS = /(^|\s)--[a-z]|(^|\s)\/(v1|docs)\b|\bin Python\b|'cosfiredb \w|Bearer/;
const NAMES = [
  [/^Not Found$/, "This server does not offer that."],
  [/^The filter is wrong/, "The condition is wrong"],
  [/(?<=^The minimum of )flux_mjy/, "the flux"],
  [/(?<=^The minimum of )size_arcsec/, "the size"],
  [/(?<=^The minimum of )given/, "your score"],
  [/^cone has \d+ values.*/, "The cone needs RA, Dec and a radius, such as 180 45 20arcmin."],
];

/** Status 0 means that no answer came. */
export function inOwnWords(status, detail) {
  if (BY_STATUS[status]) return BY_STATUS[status];
  if (typeof detail !== "string") return FROM_A_PROXY[status] ?? `The server failed (${status}).`;
  const sentences = detail.split(/(?<=[.?])\s+/).filter((text) => !FOR_PROGRAMS.test(text));
  const text = NAMES.reduce((whole, pair) => whole.replace(...pair), sentences.join(" "));
  return text || "The server refused that.";
}
