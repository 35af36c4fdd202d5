// The threshold slider. One request brings every position's outcome, so moving it only redraws.

import { byId, counted, formatSize, html, sentence } from "./dom.js";

const HEAT = [[40, 30, 120], [150, 40, 130], [235, 90, 50], [255, 220, 70]];

const panel = byId("saliency");
const slider = byId("threshold");
const canvas = byId("overlay");
let picture = null;
let preview = null;
let failure = null;
let sliderWasSet = false;

export function showSaliencyOf(shown) {
  picture = shown;
  preview = failure = null;
  draw();
  load();
}

/** Whatever was missing because files were offline is asked for again. */
async function load() {
  const asked = picture;
  if (!panel.open || !asked || (preview && !preview.projected_bytes.includes(null))) return;
  try {
    const loaded = await asked.features();
    loaded.map = loaded.saliency && (await readMap(loaded.saliency));
    if (asked !== picture) return;
    [preview, failure] = [loaded, null];
    if (!sliderWasSet) slider.value = preview.threshold;
  } catch (error) {
    if (asked === picture) failure = error;
  }
  draw();
}

function explanation({ features, max_features: cap, min_features: least }) {
  return [
    `This picture has ${counted(features.length, "feature")}.`,
    cap && `The index keeps at most the best ${cap.toLocaleString("en")} of any picture: that is its cap.`,
    `The threshold then drops the less salient ones${least ? `, but never the best ${least}` : ""}.`,
  ].filter(Boolean).join(" ");
}

async function readMap(url) {
  const image = html("img", { src: url });
  await image.decode();
  const zoom = 400 / Math.max(image.width, image.height);
  const [width, height] = [image.width, image.height].map((side) => Math.ceil(side * zoom));
  const context = new OffscreenCanvas(width, height).getContext("2d");
  context.drawImage(image, 0, 0, width, height);
  return context.getImageData(0, 0, width, height);
}

function draw() {
  const threshold = slider.valueAsNumber;
  byId("threshold-value").textContent = threshold.toFixed(2);
  byId("saliency-failure").textContent = failure ? sentence(failure.message) : "";
  byId("saliency-failure").hidden = !failure;
  byId("saliency-controls").hidden = Boolean(failure);
  byId("own-threshold").hidden = !preview;
  byId("cap").textContent = preview ? explanation(preview) : "";
  canvas.hidden = !(panel.open && preview);
  if (canvas.hidden) {
    byId("kept").textContent = byId("projected").textContent = "…";
    return;
  }
  const kept = preview.features.filter(([, , , highest]) => highest !== null && highest >= threshold);
  const projected = preview.projected_bytes[Math.round(threshold * 100)];
  const figure = (id, value, remark) => byId(id).replaceChildren(`${value} `, html("small", {}, remark));
  figure("kept", kept.length.toLocaleString("en"), `of ${preview.features.length.toLocaleString("en")}`);
  if (projected === null) figure("projected", "Unknown", "without the files");
  else figure("projected", formatSize(projected), `now ${formatSize(preview.bytes)}`);
  byId("own-threshold").textContent = `Index: ${preview.threshold.toFixed(2)}`;
  byId("own-threshold").parentElement.style.setProperty("--at", preview.threshold);

  [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.ceil(side * devicePixelRatio));
  const context = canvas.getContext("2d");
  if (preview.map) context.drawImage(coloured(preview.map, threshold), 0, 0, canvas.width, canvas.height);
  drawRings(context, kept, canvas.width / picture.width);
}

/** Heat where the map reaches the threshold, and shade elsewhere. */
function coloured({ data, width, height }, threshold) {
  const colours = Array.from({ length: 256 }, (_, value) => {
    if (value < threshold * 255) return [8, 10, 16, 185];
    const position = (value / 256) * (HEAT.length - 1);
    const [low, high] = HEAT.slice(Math.floor(position));
    return [...low.map((channel, i) => channel + (high[i] - channel) * (position % 1)), 150];
  });
  const pixels = new ImageData(width, height);
  for (let i = 0; i < data.length; i += 4) pixels.data.set(colours[data[i]], i);
  const layer = new OffscreenCanvas(width, height);
  layer.getContext("2d").putImageData(pixels, 0, 0);
  return layer;
}

function drawRings(context, features, zoom) {
  context.beginPath();
  for (const [x, y, scale] of features) {
    const radius = Math.max(2 * devicePixelRatio, 1.5 * scale * zoom);
    context.moveTo(x * zoom + radius, y * zoom);
    context.arc(x * zoom, y * zoom, radius, 0, 2 * Math.PI);
  }
  for (const [colour, width] of [["#0008", 2.4], ["#fff", 1]]) {
    Object.assign(context, { strokeStyle: colour, lineWidth: width * devicePixelRatio });
    context.stroke();
  }
}

slider.addEventListener("input", () => {
  sliderWasSet = true;
  draw();
});
panel.addEventListener("toggle", () => {
  draw();
  load();
});
byId("own-threshold").addEventListener("click", () => {
  [slider.value, sliderWasSet] = [preview.threshold, false];
  draw();
});
addEventListener("resize", draw);
addEventListener("reachable", load);
