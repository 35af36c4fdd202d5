// Picture cards, for the collection and for results.

import { watched } from "./absence.js";
import { linkTo } from "./address.js";
import { thumbnailUrl } from "./api.js";
import { baseName, folderOf, html, pictureName, placeText, svg } from "./dom.js";

const MOST_FIELDS = 4;

export function outline(region, width, height) {
  const clipPath = `polygon(${region.map(([x, y]) => `${x}px ${y}px`)}) view-box`;
  const shapes = [svg("polygon", { points: region.join(" ") }), svg("rect", { width, height, style: { clipPath } })];
  return svg("svg", { class: "outline", viewBox: `0 0 ${width} ${height}` }, svg("svg", { width, height }, ...shapes));
}

export function card(picture, ...facts) {
  const { id, path, key, width, height, region, taken } = picture;
  const frame = html(
    "a",
    { class: "frame", href: linkTo({ picture: id }), "aria-label": `Search from ${pictureName(picture)}` },
    watched(html("img", { loading: "lazy", src: thumbnailUrl(id), alt: "", draggable: false }), path === null),
    region && outline(region, width, height),
    placeText(picture) && html("span", { class: "place" }, placeText(picture)),
  );
  const fields = Object.entries(picture.metadata ?? {}).map(fieldText);
  const lines = [taken && dateText(taken), ...fields.slice(0, MOST_FIELDS)];
  if (fields.length > MOST_FIELDS) lines.push(`and ${fields.length - MOST_FIELDS} more`);
  const caption = html(
    "figcaption",
    {},
    html("span", { class: "name" }, baseName(picture)),
    path && html("span", { class: "line folder" }, html("bdi", {}, folderOf(path))),
    ...lines.map((line) => line && html("span", { class: "line" }, line)),
    ...facts,
  );
  const title = [path ?? key, `${width} × ${height}`, ...fields].join("\n").slice(0, 2000);
  return html("figure", { class: "card", title }, frame, caption);
}

const fieldText = ([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`;

const dateText = (iso) => new Date(iso).toLocaleDateString("en-GB", { dateStyle: "medium" });

export const skeletons = (count) =>
  Array.from({ length: count }, () => html("div", { class: "card skeleton" }, html("div", { class: "frame" })));
