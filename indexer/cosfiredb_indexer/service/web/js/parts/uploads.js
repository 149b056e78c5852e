// Images that this tab has had encoded. The server keeps none of them.

import { ask, notesOf, server } from "../api.js";

const UPLOADS = "cosfiredb uploads";
const UPLOADS_KEPT = 20;

// Files are too large for the tab's storage, so they last only until a reload.
const originals = new Map();

const uploads = () => JSON.parse(sessionStorage.getItem(UPLOADS) ?? "[]");

/** What this tab knows of the image that had a code. A shared link has only the code. */
export function uploadWith(code) {
  const upload = uploads().find((upload) => upload.code === code);
  return upload && { ...upload, original: originals.get(code) };
}

export function formOf(values) {
  const form = new FormData();
  for (const [name, value] of Object.entries(values)) {
    for (const part of [value ?? []].flat()) form.append(name, part);
  }
  return form;
}

/** `original` has the file as `image`, and perhaps a `plane` or a `crop`. */
export async function encode(original, signal) {
  const [{ name, size }, most] = [original.image, server.info.limits.upload_bytes];
  if (size > most) {
    throw new Error(`${name} is over ${Math.floor(most / 2 ** 20)} MB. Choose a cutout.`);
  }
  const upload = await ask("v1/encode", { body: formOf(original), signal });
  return { ...upload, notes: notesOf(upload) };
}

/** Remember an upload, and return the query that searches with it. */
export function keep(upload, original) {
  const kept = [upload, ...uploads()].slice(0, UPLOADS_KEPT);
  sessionStorage.setItem(UPLOADS, JSON.stringify(kept));
  originals.set(upload.code, original);
  return { code: upload.code, vector: upload.vector, name: upload.name };
}
