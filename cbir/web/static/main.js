// Which view is shown, by the address: #picture=7&box=…, #upload=…, #text=…, or else the collection.

import { address, amend, change, go, linkTo, notePlace, noteScrolling, place } from "./address.js";
import { indexedPicture } from "./api.js";
import { onPictureChosen } from "./choosing.js";
import { showCollection } from "./collection.js";
import { byId, clearError, showError } from "./dom.js";
import { showFilters } from "./filters.js";
import { RESULTS_A_PAGE, showNothing, showResults, showResultsForWords, showWaiting } from "./results.js";
import { showSaliencyOf } from "./saliency.js";
import { showBox, showLoading, showPicture } from "./stage.js";
import { readStatus, status } from "./status.js";
import { keepUpload, uploadedPicture } from "./uploads.js";

let request = new AbortController();
let isLoading = false;
let current = null; // the query picture

async function render() {
  request.abort();
  const { signal } = (request = new AbortController());
  const { picture, upload, text, box } = address();
  const view = picture || upload ? "picture" : text ? "words" : "home";
  isLoading = true;
  showView(view, text);
  try {
    if (!status) await readStatus(signal);
    showFilters();
    if (view === "picture") await searchByPicture(picture, upload, box, signal);
    else if (view === "words") await searchByWords(text, signal);
    else await showCollection();
    if (!signal.aborted) scrollTo(0, place().scroll ?? 0);
  } catch (error) {
    if (signal.aborted) return;
    showNothing();
    if (view === "picture" && !current && !error.temporary) {
      history.replaceState(null, "", linkTo({})); // that picture is gone for good
      await render();
    }
    showError(error, render);
  } finally {
    if (!signal.aborted) isLoading = false;
  }
}

function showView(view, text) {
  clearError();
  byId("why").close();
  if (view !== "picture") current = null;
  if (view !== document.body.dataset.view && view === "words") showWaiting();
  document.body.dataset.view = view;
  document.title = view === "home" ? "cbir" : `${current?.name ?? text ?? "Search"} · cbir`;
  byId("home").hidden = view !== "home";
  byId("search").hidden = view === "home";
  byId("text").value = text ?? "";
}

async function searchByPicture(id, upload, boxText, signal) {
  const identity = `${id} ${upload}`;
  if (current?.identity !== identity) {
    current = null;
    showLoading();
    showSaliencyOf(null);
    showWaiting();
    scrollTo(0, 0);
    byId("query-name").focus({ preventScroll: true });
    const picture = await (id ? indexedPicture(Number(id), signal) : uploadedPicture(Number(upload), signal));
    signal.throwIfAborted();
    current = { ...picture, identity };
    document.title = `${current.name} · cbir`;
    showPicture(current);
    showSaliencyOf(current);
  }
  const box = showBox(boxText?.split(",").map(Number));
  await showResults(current, box, signal);
}

async function searchByWords(text, signal) {
  byId("words-title").textContent = `Pictures like “${text}”`;
  await showResultsForWords(text, signal);
}

onPictureChosen((file) => keepUpload(file).then((upload) => go(linkTo({ upload })), showError));

byId("stage").addEventListener("choose", ({ detail: box }) => {
  showBox(box);
  change({ box: box?.join() });
});

byId("words").addEventListener("submit", (event) => {
  event.preventDefault();
  if (byId("text").value.trim()) go(linkTo({ text: byId("text").value.trim() }));
});

byId("more-results").addEventListener("click", async () => {
  const shown = byId("results").children.length;
  notePlace({ count: shown + RESULTS_A_PAGE, scroll: scrollY });
  await render();
  byId("results").querySelectorAll("a")[shown]?.focus({ preventScroll: true });
});
byId("verified-only").addEventListener("change", ({ target }) => amend({ verified: target.checked && 1 }));
byId("dismiss").addEventListener("click", clearError);

addEventListener("status", () => (byId("words").hidden = !status.takes_words));
addEventListener("hashchange", render);
addEventListener("amend", render);
noteScrolling(() => isLoading);
render();
