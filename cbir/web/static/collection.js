// Browsing the indexed pictures: by name, in an order, and a page at a time.

import { FILTERS, address, amend, linkTo, notePlace, pick, place } from "./address.js";
import { call } from "./api.js";
import { card, skeletons } from "./cards.js";
import { byId, counted, formatSize, showError } from "./dom.js";
import { status } from "./status.js";

const PICTURES_A_PAGE = 60;
const MOST_A_REQUEST = 1000;
const TYPING_MS = 250;

const grid = byId("collection");
let cards = new Map(); // by what they show, so that a refresh leaves the unchanged ones alone
let shown = { listing: null, pictures: [], matching: 0 };
let request = new AbortController();
let typing;

export async function showCollection() {
  request.abort();
  const { signal } = (request = new AbortController());
  const parameters = pick(address(), ["name", "order", ...FILTERS]);
  if (document.activeElement !== byId("name")) byId("name").value = parameters.name ?? "";
  byId("order").value = parameters.order ?? "added";
  if (!shown.listing) grid.replaceChildren(...skeletons(12));
  grid.ariaBusy = "true";
  try {
    shown = await listed(parameters, place().count ?? PICTURES_A_PAGE, signal);
  } catch (error) {
    if (!signal.aborted) shown = { listing: null, pictures: [], matching: 0 };
    throw error;
  } finally {
    if (!signal.aborted) draw();
  }
}

/** It goes on from what is shown, unless the index or the options have changed. */
async function listed(parameters, count, signal) {
  const listing = JSON.stringify([parameters, status.version]);
  let { pictures, matching } = listing === shown.listing ? shown : { pictures: [], matching: Infinity };
  while (pictures.length < Math.min(count, matching)) {
    const [start, limit] = [pictures.length, Math.min(count - pictures.length, MOST_A_REQUEST)];
    const page = await call("collection", { parameters: { ...parameters, start, limit }, signal });
    [pictures, matching] = [[...pictures, ...page.pictures], page.matching];
  }
  return { listing, pictures, matching };
}

function draw() {
  const { listing, pictures, matching } = shown;
  const keyed = pictures.map((picture) => [JSON.stringify([picture, linkTo({})]), picture]);
  cards = new Map(keyed.map(([key, picture]) => [key, cards.get(key) ?? card(picture)]));
  const wanted = new Set(cards.values());
  for (const child of [...grid.children]) if (!wanted.has(child)) child.remove();
  let next = grid.firstChild;
  for (const each of wanted) {
    if (each === next) next = next.nextSibling;
    else grid.insertBefore(each, next); // moving the others would cost them the keyboard's focus
  }
  grid.ariaBusy = "false";

  const part = `${pictures.length.toLocaleString("en")} of `;
  const among = matching < status.images ? `${matching.toLocaleString("en")} matching, among ` : "";
  const totals = `${part}${among}${counted(status.images, "picture")} · index ${formatSize(status.bytes)}`;
  byId("totals").textContent = listing && matching ? totals : "";
  byId("no-pictures").hidden = !listing || status.images > 0;
  byId("none-match").hidden = !listing || !status.images || matching > 0;
  byId("more-pictures").hidden = pictures.length >= matching;
}

const refresh = () => showCollection().catch((error) => showError(error, refresh));

byId("more-pictures").addEventListener("click", async () => {
  const count = shown.pictures.length;
  notePlace({ count: count + PICTURES_A_PAGE });
  await refresh();
  grid.children[count]?.firstChild.focus({ preventScroll: true });
});

byId("name").addEventListener("input", ({ target }) => {
  clearTimeout(typing);
  typing = setTimeout(() => byId("home").hidden || amend({ name: target.value.trim() }), TYPING_MS);
});
byId("order").addEventListener("change", ({ target }) => amend({ order: target.value }));

addEventListener("status", ({ detail }) => {
  if (detail.hasChanged && shown.listing && !byId("home").hidden) refresh();
});
