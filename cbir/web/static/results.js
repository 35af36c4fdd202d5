// One search, by picture or by words, and its grid of results.

import { address, place } from "./address.js";
import { call } from "./api.js";
import { card, skeletons } from "./cards.js";
import { byId, html, sentence } from "./dom.js";
import { filters } from "./filters.js";
import { status } from "./status.js";
import { showWhy } from "./why.js";

export const RESULTS_A_PAGE = 24;

const LOOK_ALIKE = "Nothing was verified to show this. These pictures only look alike.";

const grid = byId("results");

const wanted = () => ({ top: place().count ?? RESULTS_A_PAGE, ...filters() });

function setState(text, busy) {
  byId("status").textContent = text;
  grid.ariaBusy = String(busy);
  byId("no-results").hidden = true;
}

function show(cards, remark = "") {
  grid.replaceChildren(...cards);
  byId("remark").textContent = remark;
  byId("remark").hidden = !remark;
  byId("more-results").hidden = cards.length < wanted().top;
}

export function showWaiting() {
  setState("Searching…", true);
  show(skeletons(8));
}

export function showNothing() {
  setState("", false);
  show([]);
}

export async function showResults(picture, box, signal) {
  const verifiedOnly = (byId("verified-only").checked = Boolean(address().verified));
  setState("Searching…", true);
  const { results, ms, hint } = await picture.search(box, { ...wanted(), verified_only: verifiedOnly, matches: true }, signal);
  const verified = results.filter((result) => result.verified).length;
  setState(`${verified || "None"} verified · ${Math.round(ms)} ms`, false);
  const remarks = [hint && sentence(hint), results.length && !verified && LOOK_ALIKE];
  show(results.map((result) => resultCard(picture, box, result)), remarks.filter(Boolean).join(" "));
  if (!results.length) showNoMatch(verifiedOnly);
}

export async function showResultsForWords(text, signal) {
  setState("Searching…", true);
  const { results, ms } = await call("query", { parameters: { text, ...wanted() }, signal });
  setState(`Best fit first · ${Math.round(ms)} ms`, false);
  show(results.map((result) => card(result)));
  if (!results.length) showNoMatch(false);
}

function showNoMatch(verifiedOnly) {
  const advice = [
    verifiedOnly && "No indexed picture was verified to show this. Try a larger part, or turn off “Verified only”.",
    Object.values(filters()).some(Boolean) && "The filters leave pictures out: try clearing them.",
  ];
  byId("no-results").querySelector("p").textContent = advice.filter(Boolean).join(" ");
  byId("no-results").hidden = false;
}

function resultCard(picture, box, result) {
  const [, words] = status.confidence_words.find(([least]) => result.confidence >= least);
  const percent = `${Math.floor(100 * result.confidence)}%`;
  const title = `A ${percent} chance that it shows the same object or place`;
  const verdict = result.verified
    ? html("button", { class: "badge", type: "button", onclick: () => showWhy(picture, box, result) }, "Verified. Why?")
    : html("span", { class: "unverified" }, "Not verified");
  return card(result, html("span", { class: "confidence", title }, html("b", {}, words), percent), verdict);
}
