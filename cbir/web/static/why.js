// Why a result matched: the two pictures side by side, with their corresponding features joined.

import { previewUrl } from "./api.js";
import { outline } from "./cards.js";
import { byId, counted, pictureName, svg } from "./dom.js";

const MOST_LINES = 40; // more would hide the pictures
const SIDE = 600;
const GAP = 16;

const dialog = byId("why");

export function showWhy(query, box, result) {
  const { matches } = result;
  const stacked = innerWidth < Math.min(innerHeight, 700);
  const left = placed(query, stacked, 0);
  const right = placed(result, stacked, (stacked ? left.height : left.width) + GAP);
  const step = Math.ceil(matches.length / MOST_LINES);
  const pairs = matches.toSorted((a, b) => a[1] - b[1]).map(([x, y, u, v], i) => {
    const [[x1, y1], [x2, y2]] = [left.point(x, y), right.point(u, v)];
    const colour = `hsl(${(300 * i) / matches.length} 95% 60%)`;
    const dots = [[x1, y1], [x2, y2]].map(([cx, cy]) => svg("circle", { cx, cy, r: stacked ? 5 : 4 }));
    return svg("g", { fill: colour, stroke: colour }, i % step === 0 && svg("line", { x1, y1, x2, y2 }), ...dots);
  });
  const corners = box && [[box[0], box[1]], [box[2], box[1]], [box[2], box[3]], [box[0], box[3]]];

  const pair = byId("why-pair");
  pair.setAttribute("viewBox", `0 0 ${right.x + right.width} ${right.y + right.height}`);
  pair.replaceChildren(
    left.panel(query.image, corners),
    right.panel(previewUrl(result.id), result.region),
    svg("g", { class: "pairs" }, ...pairs),
  );
  byId("why-text").textContent =
    `${counted(matches.length, "feature")} of ${query.name} reappear in ${pictureName(result)}, all in the same ` +
    `arrangement${result.mirrored ? ", mirrored" : ""}. Dots of one colour correspond${step > 1 ? "; lines join some of them" : ""}.`;
  byId("why-path").textContent = `${result.path ?? result.key} · ${result.width} × ${result.height}`;
  dialog.showModal();
}

/** Both pictures get the same height, or the same width when one is above the other. */
function placed(picture, stacked, offset) {
  const zoom = SIDE / (stacked ? picture.width : picture.height);
  const [x, y] = stacked ? [0, offset] : [offset, 0];
  const [width, height] = [picture.width * zoom, picture.height * zoom];
  const point = (u, v) => [x + u * zoom, y + v * zoom];
  const panel = (href, region) =>
    svg(
      "svg",
      { x, y, width, height },
      svg("image", { href, width, height, preserveAspectRatio: "none" }),
      region && outline(region, picture.width, picture.height),
    );
  return { x, y, width, height, point, panel };
}

dialog.addEventListener("click", ({ target, clientX, clientY }) => {
  const { left, top, right, bottom } = dialog.getBoundingClientRect();
  if (target === dialog && (clientX < left || clientX > right || clientY < top || clientY > bottom)) dialog.close();
});
