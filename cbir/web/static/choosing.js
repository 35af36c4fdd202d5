// The ways to hand the page a picture: choose it, take it with the camera, paste it, or drop it.

import { byId, showError } from "./dom.js";

export function onPictureChosen(take) {
  for (const button of document.querySelectorAll("[data-opens]")) {
    button.addEventListener("click", () => byId(button.dataset.opens).click());
  }
  for (const input of document.querySelectorAll("input[type=file]")) {
    input.addEventListener("change", () => {
      if (input.files.length) take(input.files[0]);
      input.value = ""; // so that the same file can be chosen again
    });
  }

  addEventListener("paste", ({ clipboardData, target }) => {
    if (clipboardData.files.length) take(clipboardData.files[0]);
    else if (!target.matches?.("input")) showError(new Error("The clipboard holds no picture. Copy the picture itself, not its address."));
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
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    byId("drop").hidden = true;
    take(event.dataTransfer.files[0]);
  });
}
