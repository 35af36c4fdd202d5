// Picture cards, for the collection and for results.

import { thumbnailUrl } from "./api.js";
import { pictureName, html, svg } from "./dom.js";

export function outline(region, width, height) {
  const clipPath = `polygon(${region.map(([x, y]) => `${x}px ${y}px`)}) view-box`;
  const shapes = [svg("polygon", { points: region.join(" ") }), svg("rect", { width, height, style: { clipPath } })];
  return svg("svg", { class: "outline", viewBox: `0 0 ${width} ${height}` }, svg("svg", { width, height }, ...shapes));
}

export function card(picture, ...facts) {
  const { id, path, key, width, height, region } = picture;
  const name = pictureName(picture);
  const absence = path === null ? "No thumbnail" : "Offline or changed";
  const frame = html(
    "a",
    { class: "frame", href: `#picture=${id}`, "aria-label": `Search from ${name}` },
    html("img", {
      loading: "lazy",
      src: thumbnailUrl(id),
      alt: "",
      draggable: false,
      onerror: () => frame.replaceChildren(html("span", { class: "placeholder" }, absence)),
    }),
    region && outline(region, width, height),
  );
  const caption = html(
    "figcaption",
    {},
    html("span", { class: "name" }, name),
    facts.length && html("span", { class: "facts" }, ...facts),
  );
  return html("figure", { class: "card", title: `${path ?? key}\n${width} × ${height}` }, frame, caption);
}

export const skeletons = (count) =>
  Array.from({ length: count }, () => html("div", { class: "card skeleton" }, html("div", { class: "frame" })));
