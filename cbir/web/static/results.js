// One search, and its grid of results.

import { card, skeletons } from "./cards.js";
import { byId, html } from "./dom.js";
import { showWhy } from "./why.js";

export const RESULTS_A_PAGE = 24;

const grid = byId("results");

function setState(status, busy) {
  byId("status").textContent = status;
  grid.ariaBusy = String(busy);
  byId("no-results").hidden = true;
}

export function showWaiting() {
  setState("Searching…", true);
  grid.replaceChildren(...skeletons(8));
  byId("more-results").hidden = true;
}

export function showNothing() {
  setState("", false);
  grid.replaceChildren();
  byId("more-results").hidden = true;
}

export async function showResults(picture, box, top, signal) {
  setState("Searching…", true);
  const parameters = { top, box: box?.join(), verified_only: byId("verified-only").checked, matches: true };
  const { results, ms } = await picture.ask("query", { parameters, signal });
  const verified = results.filter((result) => result.verified).length;
  setState(`${verified || "None"} verified · ${Math.round(ms)} ms`, false);

  const remark = html("p", { class: "remark" }, "Nothing was verified to show this. These pictures only look alike.");
  grid.replaceChildren(...results.map((result) => resultCard(picture, box, result)));
  if (results.length && !verified) grid.prepend(remark);
  byId("no-results").hidden = results.length > 0;
  byId("more-results").hidden = results.length < top;
}

function resultCard(picture, box, result) {
  const verdict = result.verified
    ? html("button", { class: "badge", type: "button", onclick: () => showWhy(picture, box, result) }, "Verified. Why?")
    : html("span", { class: "muted" }, "Not verified");
  return card(result, html("span", { class: "score", title: "Score" }, result.score.toFixed(3)), verdict);
}
