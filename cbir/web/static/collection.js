// Browsing the indexed pictures, a page at a time.

import { call } from "./api.js";
import { card, skeletons } from "./cards.js";
import { byId, counted, formatSize, showError } from "./dom.js";

const grid = byId("collection");
const more = byId("more-pictures");
let totals = null;
let next = 0;
let request = new AbortController();

/** Keeps what was browsed so far, unless the index has changed. */
export async function showCollection(signal) {
  if (!totals) grid.replaceChildren(...skeletons(12));
  try {
    const info = await call("info", { signal });
    const summary = `${counted(info.images, "picture")} · index ${formatSize(info.bytes)}`;
    byId("totals").textContent = info.images ? summary : "";
    byId("no-pictures").hidden = info.images > 0;
    const exact = [info.images, info.features, info.bytes].join();
    if (exact !== totals) await loadPage(0);
    totals = exact;
  } finally {
    if (!totals) grid.replaceChildren();
  }
}

async function loadPage(after) {
  request.abort();
  request = new AbortController();
  const page = await call("pictures", { parameters: { after }, signal: request.signal });
  const cards = page.pictures.map((picture) => card(picture));
  if (after) {
    grid.append(...cards);
    cards[0]?.firstChild.focus({ preventScroll: true });
  } else {
    grid.replaceChildren(...cards);
  }
  next = page.next;
  more.hidden = next === null;
}

const loadMore = () => loadPage(next).catch((error) => showError(error, loadMore));
more.addEventListener("click", loadMore);
