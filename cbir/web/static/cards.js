// Picture cards, for the collection and for results.

import { thumbnailUrl } from "./api.js";
import { fileName, html, svg } from "./dom.js";

export function outline(region, width, height) {
  const clipPath = `polygon(${region.map(([x, y]) => `${x}px ${y}px`)}) view-box`;
  const shapes = [svg("polygon", { points: region.join(" ") }), svg("rect", { width, height, style: { clipPath } })];
  return svg("svg", { class: "outline", viewBox: `0 0 ${width} ${height}` }, svg("svg", { width, height }, ...shapes));
}

export function card({ id, path, width, height, region }, ...facts) {
  const name = fileName(path);
  const frame = html(
    "a",
    { class: "frame", href: `#picture=${id}`, "aria-label": `Search from ${name}` },
    html("img", {
      loading: "lazy",
      src: thumbnailUrl(id),
      alt: "",
      draggable: false,
      onerror: () => frame.replaceChildren(html("span", { class: "placeholder" }, "Offline or changed")),
    }),
    region && outline(region, width, height),
  );
  const caption = html(
    "figcaption",
    {},
    html("span", { class: "name" }, name),
    facts.length && html("span", { class: "facts" }, ...facts),
  );
  return html("figure", { class: "card", title: `${path}\n${width} × ${height}` }, frame, caption);
}

export const skeletons = (count) =>
  Array.from({ length: count }, () => html("div", { class: "card skeleton" }, html("div", { class: "frame" })));
