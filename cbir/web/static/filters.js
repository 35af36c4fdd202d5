// The filters by folder, date and metadata. They hold for the collection and for every search.

import { FILTERS, address, amend, pick } from "./address.js";
import { call } from "./api.js";
import { byId, fileName, html, showError } from "./dom.js";
import { status } from "./status.js";

const INDENT = "\u2003";
const FIRST_DAY = "1000"; // a date box reports each year on the way to the one that is being typed

const panel = byId("filters");
let listed = null;

export const filters = () => pick(address(), FILTERS);

export function showFilters() {
  const { within, after, before, where } = filters();
  const active = [within && `in ${fileName(within)}`, after && `from ${after}`, before && `before ${before}`, where].filter(Boolean);
  byId("active-filters").textContent = active.join(", ");
  byId("clear-filters").hidden = !active.length;
  byId("where").parentElement.hidden = !(status.items || where);
  for (const [name, value] of Object.entries({ after, before, where })) {
    if (document.activeElement !== byId(name)) byId(name).value = value ?? "";
  }
  if (panel.open) listFolders(within).catch(showError);
}

/** Choosing a folder lists its subfolders too, so the list stays short however many there are. */
async function listFolders(opened) {
  const listing = JSON.stringify([opened, status.version]);
  if (listing === listed) return;
  const { folders } = await call("folders", { parameters: { opened } });
  if (opened !== filters().within) return;
  listed = listing;
  const options = folders.map(({ path, depth }) => html("option", { value: path }, depth ? INDENT.repeat(depth) + fileName(path) : path));
  byId("within").replaceChildren(html("option", { value: "" }, "All folders"), ...options);
  byId("within").value = opened ?? "";
}

for (const name of FILTERS) {
  byId(name).addEventListener("change", ({ target }) => {
    if (target.type !== "date" || !target.value || target.value >= FIRST_DAY) amend({ [name]: target.value.trim() });
  });
}
byId("clear-filters").addEventListener("click", () => amend(pick({}, FILTERS)));
panel.addEventListener("toggle", () => status && showFilters());
