// An upload as a query picture. A large photo is reduced here, so that a phone sends little.

import { call, failure } from "./api.js";
import { html } from "./dom.js";
import { keep, kept } from "./kept.js";

const MOST_BYTES = 200e6; // the server's limit
const SMALL_BYTES = 400e3;
const SENT_PIXELS = 1280 * 960; // twice the side that the server describes
const QUALITY = 0.9;

export async function keepUpload(file) {
  if (file.size > MOST_BYTES) throw failure(`${file.name} is over the limit of ${MOST_BYTES / 1e6} MB. Scale it down first.`);
  return keep(file).catch(() => {
    throw failure(`Cannot read ${file.name}. It may be a folder, or may have been moved.`);
  });
}

export async function uploadedPicture(key, signal) {
  const file = await kept(key);
  if (!file) throw failure("That picture is no longer kept in this browser. Choose it again.");
  const image = file.size > SMALL_BYTES && (await decoded(file));
  const isLarge = image && image.naturalWidth * image.naturalHeight > SENT_PIXELS;
  return { name: file.name, ...(await (isLarge ? reducedHere(image, file.name) : sentWhole(file, signal))) };
}

/** Null for a format that this browser cannot show. */
async function decoded(file) {
  const image = html("img", { src: URL.createObjectURL(file) });
  await new Promise((done) => (image.onload = image.onerror = done));
  URL.revokeObjectURL(image.src);
  return image.naturalWidth ? image : null;
}

async function sentWhole(file, signal) {
  return {
    ...(await call("preview", { file, signal })),
    search: (box, parameters, signal) => call("query", { parameters: { ...parameters, box }, file, signal }),
    features: () => call("features", { file }),
  };
}

/** A box is cut from the full photo. The server's coordinates are turned back into the photo's own. */
async function reducedHere(image, name) {
  const [width, height] = [image.naturalWidth, image.naturalHeight];
  const whole = await reduced(image, [0, 0, width, height], name);
  return {
    width,
    height,
    image: URL.createObjectURL(whole.file),
    async search(box, parameters, signal) {
      const { file, original } = box ? await reduced(image, box, name) : whole;
      const answer = await call("query", { parameters, file, signal });
      for (const result of answer.results) result.matches = result.matches.map(original);
      return answer;
    },
    async features() {
      const preview = await call("features", { file: whole.file });
      const features = preview.features.map(whole.original).map(([x, y, scale, highest]) => [x, y, scale / whole.zoom, highest]);
      return { ...preview, features };
    },
  };
}

async function reduced(image, [left, top, right, bottom], name) {
  const zoom = Math.min(1, Math.sqrt(SENT_PIXELS / ((right - left) * (bottom - top))));
  const [width, height] = [right - left, bottom - top].map((side) => Math.max(1, Math.round(side * zoom)));
  const canvas = html("canvas", { width, height });
  const context = Object.assign(canvas.getContext("2d"), { fillStyle: "white", imageSmoothingQuality: "high" });
  context.fillRect(0, 0, width, height);
  context.drawImage(image, -left * zoom, -top * zoom, image.naturalWidth * zoom, image.naturalHeight * zoom);
  const jpeg = await new Promise((done) => canvas.toBlob(done, "image/jpeg", QUALITY));
  return { file: new File([jpeg], name), zoom, original: ([x, y, ...rest]) => [left + x / zoom, top + y / zoom, ...rest] };
}
