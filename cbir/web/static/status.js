// What the server says of its index. It is asked every few seconds, so the page notices additions and drives.

import { call } from "./api.js";

const POLL_MS = 3000;

export let status = null;

export async function readStatus(signal) {
  const before = status;
  status = await call("status", { signal });
  const hasChanged = before !== null && before.version !== status.version;
  dispatchEvent(new CustomEvent("status", { detail: { hasChanged } }));
}

async function poll() {
  if (!document.hidden) await readStatus().catch(() => {}); // whatever the user does next reports a failure
  setTimeout(poll, POLL_MS);
}

setTimeout(poll, POLL_MS);
