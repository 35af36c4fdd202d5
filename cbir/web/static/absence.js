// Pictures that cannot be shown: a word in their place, one notice above, and the pictures again once they are back.

import { byId, html } from "./dom.js";
import { status } from "./status.js";

const WORDS = { 404: "Offline", 409: "Changed", 401: "No token" };
const STILL_SEARCHABLE = "You can still search, and search from them, but they cannot be shown.";

const absent = new Map(); // each image that failed, with what stands in its place
let offlineRoots = 0;

/** An image of an indexed picture. An item's has no file that could come back. */
export function watched(image, isItem) {
  image.onload = () => settle(image, null);
  image.onerror = async () => settle(image, isItem ? "No thumbnail" : ((await whyAbsent(image.src)) ?? "Unreadable"));
  return image;
}

/** Null if it can be shown. */
export async function whyAbsent(url) {
  const response = await fetch(url).catch(() => null);
  if (!response) return "No connection";
  return response.ok ? null : (WORDS[response.status] ?? "Unreadable");
}

export function settle(image, word) {
  absent.get(image)?.remove();
  absent.delete(image);
  image.hidden = Boolean(word);
  if (word) {
    absent.set(image, html("span", { class: "placeholder" }, word));
    image.after(absent.get(image));
  }
  showNotice();
}

function showNotice() {
  const words = [...absent.values()].filter((word) => word.offsetParent).map((word) => word.textContent);
  const roots = status?.offline ?? [];
  const sentences = [
    roots.length && `The pictures in ${roots.slice(0, 3).join(", ")}${roots.length > 3 ? " and more" : ""} are offline. ${STILL_SEARCHABLE}`,
    !roots.length && words.includes("Offline") && `Some pictures are offline or have moved. ${STILL_SEARCHABLE}`,
    words.includes("Changed") && "Some files have changed since they were indexed. Run cbir index to bring them up to date.",
  ];
  byId("absence").textContent = sentences.filter(Boolean).join(" ");
  byId("absence").hidden = !byId("absence").textContent;
}

function isOnScreen(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return element.offsetParent && bottom > 0 && top < innerHeight;
}

async function retry(images) {
  for (const image of images) {
    if (await whyAbsent(image.src)) continue;
    image.loading = "eager"; // a hidden one would never load lazily
    image.src += "";
  }
}

addEventListener("status", async () => {
  for (const image of absent.keys()) if (!image.isConnected) absent.delete(image);
  showNotice();
  // Those on the screen tell whether it is worth trying the others.
  const waiting = [...absent].filter(([, word]) => word.textContent !== "No thumbnail");
  const seen = waiting.filter(([, word]) => isOnScreen(word));
  const causes = await Promise.all(seen.map(([image]) => whyAbsent(image.src)));
  const isBack = causes.includes(null) || status.offline.length < offlineRoots;
  offlineRoots = status.offline.length;
  if (!isBack) return;
  dispatchEvent(new Event("reachable"));
  retry(new Set([...seen, ...waiting].map(([image]) => image)));
});
