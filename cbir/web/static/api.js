// The server's API.

import { encoded } from "./address.js";
import { pictureName } from "./dom.js";

const PREVIEW_SIZE = 1000;
const NO_SERVER = "The server does not answer. Is cbir serve still running?";
const NO_TOKEN = "The server has a new token. Open the address that cbir serve printed, or scan its QR code, then try again.";

/** A `temporary` one may pass if the same is tried again. */
export const failure = (message, temporary) => Object.assign(new Error(message), { temporary });

export async function call(path, { parameters = {}, file, signal } = {}) {
  const options = { signal };
  if (file) {
    Object.assign(options, { method: "POST", body: new FormData() });
    options.body.append("image", file);
  }
  const response = await fetch(`api/${path}?${encoded(parameters)}`, options).catch(() => {
    signal?.throwIfAborted();
    throw failure(NO_SERVER, true);
  });
  const content = await response.json().catch(() => ({}));
  signal?.throwIfAborted();
  if (response.ok) return content;
  if (response.status === 401) throw failure(NO_TOKEN, true);
  throw failure(content.error ?? `The server failed with status ${response.status}.`, response.status >= 500);
}

export const thumbnailUrl = (id) => `api/pictures/${id}/image`;

export const previewUrl = (id) => `${thumbnailUrl(id)}?size=${PREVIEW_SIZE}`;

/** A query picture: its name, size and image, and how to search with it and get its features. */
export async function indexedPicture(id, signal) {
  const picture = await call(`pictures/${id}`, { signal });
  return {
    ...picture,
    name: pictureName(picture),
    image: previewUrl(id),
    search: (box, parameters, signal) => call(`pictures/${id}/query`, { parameters: { ...parameters, box }, signal }),
    features: () => call(`pictures/${id}/features`),
  };
}
