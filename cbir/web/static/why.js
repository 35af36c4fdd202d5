// Why a result matched: the two pictures side by side, with some of their corresponding features joined.

import { whyAbsent } from "./absence.js";
import { previewUrl } from "./api.js";
import { outline } from "./cards.js";
import { byId, counted, pictureName, svg } from "./dom.js";

const MOST_PAIRS = 40; // more would hide the pictures
const MOST_PAIRS_ON_A_PHONE = 12;
const MOST_ELONGATION = 2.2;
const SIDE = 600;
const GAP = 16;

const dialog = byId("why");

export async function showWhy(query, box, result) {
  const { matches } = result;
  const name = pictureName(result);
  const absences = await Promise.all([query.id && whyAbsent(query.image), whyAbsent(previewUrl(result.id))]);
  const absent = [query.name, name].filter((_, i) => absences[i]);
  const stacked = innerWidth < Math.min(innerHeight, 700);
  const step = Math.ceil(matches.length / (stacked ? MOST_PAIRS_ON_A_PHONE : MOST_PAIRS));
  const drawn = matches.toSorted((a, b) => a[stacked ? 0 : 1] - b[stacked ? 0 : 1]).filter((_, i) => i % step === 0);

  byId("why-pair").toggleAttribute("hidden", absent.length > 0);
  byId("why-lines").parentElement.hidden = absent.length > 0;
  if (!absent.length) drawPair(query, box, result, drawn, stacked);
  const drawing = absent.length
    ? `They are not drawn, as ${[...new Set(absent)].join(" and ")} cannot be shown now.`
    : `Lines join ${drawn.length < matches.length ? `${drawn.length} of them` : "them"}.`;
  byId("why-text").textContent =
    `${counted(matches.length, "feature")} of ${query.name} reappear in ${name}, all in the same ` +
    `arrangement${result.mirrored ? ", mirrored" : ""}. ${drawing}`;
  byId("why-path").textContent = `${result.path ?? result.key} · ${result.width} × ${result.height}`;
  dialog.showModal();
}

function drawPair(query, box, result, drawn, stacked) {
  const left = placed(query, result.matches, stacked, 0);
  const right = placed(result, result.matches.map((match) => match.slice(2)), stacked, (stacked ? left.height : left.width) + GAP);
  const pairs = drawn.map(([x, y, u, v], i) => {
    const [[x1, y1], [x2, y2]] = [left.point(x, y), right.point(u, v)];
    const colour = `hsl(${(300 * i) / drawn.length} 95% 60%)`;
    const dots = [[x1, y1], [x2, y2]].map(([cx, cy]) => svg("circle", { cx, cy, r: 4 }));
    return svg("g", { fill: colour, stroke: colour }, svg("line", { x1, y1, x2, y2 }), ...dots);
  });
  const corners = box && [[box[0], box[1]], [box[2], box[1]], [box[2], box[3]], [box[0], box[3]]];
  byId("why-pair").setAttribute("viewBox", `0 0 ${right.x + right.width} ${right.y + right.height}`);
  byId("why-pair").replaceChildren(
    left.panel(query.image, corners),
    right.panel(previewUrl(result.id), result.region),
    svg("g", { class: "pairs" }, ...pairs),
  );
}

/** The start and the length of what is shown along one axis. Of a panorama, that is the stretch that matched. */
function stretch(length, other, positions) {
  const [low, high] = [Math.min(...positions), Math.max(...positions)];
  const shown = Math.min(length, Math.max(MOST_ELONGATION * other, 1.1 * (high - low)));
  return [Math.min(Math.max((low + high - shown) / 2, 0), length - shown), shown];
}

/** Both pictures get the same height, or the same width when one is above the other. */
function placed(picture, points, stacked, offset) {
  const [left, wide] = stretch(picture.width, picture.height, points.map(([x]) => x));
  const [top, high] = stretch(picture.height, picture.width, points.map(([, y]) => y));
  const zoom = SIDE / (stacked ? wide : high);
  const [x, y] = stacked ? [0, offset] : [offset, 0];
  const [width, height] = [wide * zoom, high * zoom];
  const point = (u, v) => [x + (u - left) * zoom, y + (v - top) * zoom];
  const whole = { width: picture.width * zoom, height: picture.height * zoom };
  const panel = (href, region) =>
    svg(
      "svg",
      { x, y, width, height },
      svg(
        "svg",
        { x: -left * zoom, y: -top * zoom, ...whole },
        svg("image", { href, ...whole, preserveAspectRatio: "none" }),
        region && outline(region, picture.width, picture.height),
      ),
    );
  return { x, y, width, height, point, panel };
}

dialog.addEventListener("click", ({ target, clientX, clientY }) => {
  const { left, top, right, bottom } = dialog.getBoundingClientRect();
  if (target === dialog && (clientX < left || clientX > right || clientY < top || clientY > bottom)) dialog.close();
});
