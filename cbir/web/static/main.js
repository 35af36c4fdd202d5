// Which view is shown. The address holds the query (#picture=7&box=…), so Back and bookmarks work.

import { indexedPicture, uploadedPicture } from "./api.js";
import { showCollection } from "./collection.js";
import { byId, clearError, showError } from "./dom.js";
import { RESULTS_A_PAGE, showNothing, showResults, showWaiting } from "./results.js";
import { showSaliencyOf } from "./saliency.js";
import { showBox, showLoading, showPicture } from "./stage.js";

const uploads = new Map();
let request = new AbortController();
let current = null;
let top = RESULTS_A_PAGE;
let homeScroll = 0;

const address = () => new URLSearchParams(location.hash.slice(1));

function newRequest() {
  request.abort();
  request = new AbortController();
  clearError();
  byId("why").close();
  return request.signal;
}

function showView(searching) {
  if (!byId("home").hidden) homeScroll = scrollY;
  byId("home").hidden = searching;
  byId("search").hidden = byId("new-search").hidden = !searching;
  scrollTo(0, searching ? 0 : homeScroll);
}

function showPending(name) {
  current = null;
  showView(true);
  showLoading(name);
  showSaliencyOf(null);
  showWaiting();
  byId("query-name").focus({ preventScroll: true });
}

async function render() {
  const signal = newRequest();
  const wanted = address();
  const key = wanted.has("picture") ? Number(wanted.get("picture")) : wanted.get("upload");
  try {
    if (typeof key !== "number" && !uploads.has(key)) {
      current = null; // an upload does not outlive a reload
      document.title = "cbir";
      showView(false);
      return await showCollection(signal);
    }
    if (current?.key !== key) {
      showPending("Loading…");
      current = { key, ...(uploads.get(key) ?? (await indexedPicture(key, signal))) };
      document.title = `${current.name} · cbir`;
      showPicture(current);
      showSaliencyOf(current);
    }
    const box = wanted.get("box")?.split(",").map(Number);
    showBox(box);
    await showResults(current, box, top, signal);
  } catch (error) {
    if (signal.aborted) return;
    showNothing();
    if (!current && !byId("search").hidden) await goHome();
    showError(error, render);
  }
}

async function goHome() {
  history.replaceState(null, "", "#");
  await render();
}

async function upload(file) {
  if (!file) return;
  const signal = newRequest();
  showPending(file.name);
  try {
    const key = String(Date.now());
    uploads.set(key, await uploadedPicture(file, signal));
    location.hash = `upload=${key}`;
  } catch (error) {
    if (signal.aborted) return;
    await render();
    showError(error, () => upload(file));
  }
}

addEventListener("hashchange", () => {
  top = RESULTS_A_PAGE;
  render();
});

byId("stage").addEventListener("choose", ({ detail: box }) => {
  const wanted = address();
  if (box) wanted.set("box", box.join());
  else wanted.delete("box");
  showBox(box);
  location.hash = decodeURIComponent(wanted);
});

byId("more-results").addEventListener("click", async () => {
  const shown = top;
  top += RESULTS_A_PAGE;
  await render();
  byId("results").querySelectorAll("a")[shown]?.focus();
});
byId("verified-only").addEventListener("change", render);
byId("dismiss").addEventListener("click", clearError);

for (const button of document.querySelectorAll(".choose")) button.addEventListener("click", () => byId("file").click());
byId("file").addEventListener("change", ({ target }) => {
  upload(target.files[0]);
  target.value = ""; // so that the same file can be chosen again
});

addEventListener("paste", ({ clipboardData }) => {
  if (clipboardData.files.length) upload(clipboardData.files[0]);
  else showError(new Error("The clipboard holds no picture. Copy the picture itself, not its address."));
});

addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  byId("drop").hidden = false;
});
addEventListener("dragleave", ({ relatedTarget }) => {
  if (!relatedTarget) byId("drop").hidden = true;
});
addEventListener("drop", (event) => {
  event.preventDefault();
  byId("drop").hidden = true;
  upload(event.dataTransfer.files[0]);
});

history.scrollRestoration = "manual";
render();
