// The query picture, and the box drawn on it with a pointer or the keyboard. Boxes are in the original's pixels.

import { settle, watched } from "./absence.js";
import { byId } from "./dom.js";

const SMALLEST_DRAG = 8; // screen pixels; anything less is a click
const SMALLEST_TOUCH_DRAG = 24;
const KEY_STEP = 0.04;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const stage = byId("stage");
const image = byId("query-image");
let picture = null;
let searched = null;
let box = null;
let dragStart = null;

const clamp = (value, low, high) => Math.round(Math.min(Math.max(value, low), high));
const choose = (chosen) => stage.dispatchEvent(new CustomEvent("choose", { detail: chosen }));

export function showLoading() {
  picture = null;
  byId("query-name").textContent = "Loading…";
  byId("query-size").textContent = "";
  stage.classList.add("loading");
  settle(image, null);
  image.hidden = true;
  showBox(null);
}

export function showPicture(shown) {
  picture = shown;
  byId("query-name").textContent = byId("query-name").title = picture.name;
  byId("query-size").textContent = `${picture.width} × ${picture.height}`;
  stage.style.setProperty("--ratio", picture.width / picture.height);
  watched(image, picture.path === null).src = picture.image;
}

/** Returns the box, or null if the address held something that is no box in this picture. */
export function showBox(shown) {
  const [left, top, right, bottom] = shown ?? [];
  const isInside = left >= 0 && top >= 0 && left < right && top < bottom && right <= picture.width && bottom <= picture.height;
  searched = isInside ? [left, top, right, bottom] : null;
  byId("whole").hidden = !searched;
  arm(false);
  return searched;
}

/** A finger scrolls the page, until the user asks to draw with it. */
function arm(isArmed) {
  byId("select").ariaPressed = String(isArmed);
  stage.classList.toggle("armed", isArmed);
  draw(searched);
}

function hint() {
  if (stage.classList.contains("armed")) return "Now drag across the part.";
  if (box) return box === searched ? "Only this part is searched for." : `Box ${box.join(", ")}`;
  if (stage.offsetWidth > stage.parentElement.offsetWidth) return "Scroll sideways for the rest of it.";
  return matchMedia("(pointer: coarse)").matches ? "" : "Drag a box to search for a part.";
}

function draw(drawn) {
  box = drawn;
  byId("box").hidden = !box;
  byId("hint").textContent = hint();
  if (!box) return;
  const [left, top, right, bottom] = box.map((edge, i) => (100 * edge) / (i % 2 ? picture.height : picture.width));
  byId("box").style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
}

function boxBetween(from, to) {
  const { left, top, width, height } = stage.getBoundingClientRect();
  const ascending = (a, b) => a - b;
  const xs = [from, to].map((at) => clamp(((at.clientX - left) / width) * picture.width, 0, picture.width));
  const ys = [from, to].map((at) => clamp(((at.clientY - top) / height) * picture.height, 0, picture.height));
  return [xs.sort(ascending)[0], ys.sort(ascending)[0], xs[1], ys[1]];
}

function nudged([across, down], resize) {
  const { width, height } = picture;
  if (!box) return [width / 4, height / 4, width * 0.75, height * 0.75].map(Math.round);
  const [left, top, right, bottom] = box;
  const [stepX, stepY] = [Math.ceil(width * KEY_STEP), Math.ceil(height * KEY_STEP)];
  if (resize) {
    return [left, top, clamp(right + across * stepX, left + stepX, width), clamp(bottom + down * stepY, top + stepY, height)];
  }
  const [x, y] = [clamp(across * stepX, -left, width - right), clamp(down * stepY, -top, height - bottom)];
  return [left + x, top + y, right + x, bottom + y];
}

for (const outcome of ["load", "error"]) image.addEventListener(outcome, () => stage.classList.remove("loading"));

stage.addEventListener("pointerdown", (event) => {
  if (!picture || event.button !== 0) return;
  if (event.pointerType !== "mouse" && !stage.classList.contains("armed")) return;
  dragStart = event;
  stage.setPointerCapture(event.pointerId);
});

stage.addEventListener("pointermove", (event) => {
  if (dragStart) draw(boxBetween(dragStart, event));
});

for (const ending of ["pointerup", "pointercancel"]) {
  stage.addEventListener(ending, (event) => {
    if (!dragStart) return;
    const extent = Math.min(Math.abs(event.clientX - dragStart.clientX), Math.abs(event.clientY - dragStart.clientY));
    const dragged = boxBetween(dragStart, event);
    const hasArea = dragged[0] < dragged[2] && dragged[1] < dragged[3];
    const smallest = event.pointerType === "mouse" ? SMALLEST_DRAG : SMALLEST_TOUCH_DRAG;
    dragStart = null;
    if (ending === "pointerup" && extent >= smallest && hasArea) choose(dragged);
    else draw(searched);
  });
}

stage.addEventListener("keydown", (event) => {
  if (!picture || event.altKey || event.metaKey) return;
  if (event.key in ARROWS) draw(nudged(ARROWS[event.key], event.shiftKey));
  else if (event.key === "Enter") choose(box);
  else if (event.key === "Escape") choose(null);
  else return;
  event.preventDefault();
});

stage.addEventListener("blur", () => draw(searched)); // the results beside it are those of the searched box

byId("select").addEventListener("click", () => arm(!stage.classList.contains("armed")));

byId("whole").addEventListener("click", () => {
  stage.focus();
  choose(null);
});
