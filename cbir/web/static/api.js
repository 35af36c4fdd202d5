// The server's API, and the two kinds of query picture behind one interface.

import { pictureName } from "./dom.js";

const PREVIEW_SIZE = 1000;

const failure = (message, temporary) => Object.assign(new Error(message), { temporary });

export async function call(path, { parameters = {}, file, signal } = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  const options = { signal };
  if (file) {
    Object.assign(options, { method: "POST", body: new FormData() });
    options.body.append("image", file);
  }
  const response = await fetch(`api/${path}?${query}`, options).catch(() => {
    signal?.throwIfAborted();
    throw failure(`The server does not answer${file ? ", or the file cannot be read" : ""}. Is cbir serve still running?`, true);
  });
  const content = await response.json().catch(() => ({}));
  signal?.throwIfAborted();
  if (response.ok) return content;
  throw failure(content.error ?? `The server failed with status ${response.status}.`, response.status >= 500);
}

export const thumbnailUrl = (id) => `api/pictures/${id}/image`;

export const previewUrl = (id) => `${thumbnailUrl(id)}?size=${PREVIEW_SIZE}`;

export async function indexedPicture(id, signal) {
  const picture = await call(`pictures/${id}`, { signal });
  const ask = (what, options) => call(`pictures/${id}/${what}`, options);
  return { name: pictureName(picture), width: picture.width, height: picture.height, image: previewUrl(id), ask };
}

export async function uploadedPicture(file, signal) {
  const ask = (what, options) => call(what, { ...options, file });
  return { name: file.name, ask, ...(await ask("preview", { signal })) };
}
