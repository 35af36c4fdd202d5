// Building elements. Text only ever becomes text nodes and attribute values, never markup.

export const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.filter(Boolean));
  return node;
}

export const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const fileName = (path) => path.split(path.startsWith("/") ? "/" : "\\").pop();

export const folderOf = (path) => path.slice(0, -fileName(path).length - 1);

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function formatSize(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(bytes * 1.0005 + 1) / 3));
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** The server's messages are written for a terminal. */
export const sentence = (message) => message.replaceAll("`", "").replace(/^[a-z]/, (first) => first.toUpperCase());

export function showError(error, retry) {
  if (error.name === "AbortError") return; // a newer request took its place
  const notice = byId("error");
  notice.hidden = false;
  notice.querySelector("p").textContent = sentence(error.message);
  byId("retry").hidden = !(retry && error.temporary);
  byId("retry").onclick = () => {
    clearError();
    retry();
  };
  notice.scrollIntoView({ block: "nearest" });
}

export function clearError() {
  byId("error").hidden = true;
}

const clock = (seconds) => new Date(1000 * seconds).toISOString().slice(seconds < 3600 ? 14 : 11, 19);

export const baseName = ({ path, key }) => (path === null ? key : fileName(path));

export const placeText = ({ page, time }) => (time !== null ? `at ${clock(time)}` : page !== null ? `page ${page}` : "");

export const pictureName = (picture) => [baseName(picture), placeText(picture)].filter(Boolean).join(", ");
