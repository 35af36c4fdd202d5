// The last few uploads, kept in this browser so that a search outlives a reload, and the file's renaming.

const MOST = 20;
const DAY_MS = 86_400_000;

const inMemory = new Map(); // a private window may refuse to store anything

const outcome = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

/** Opening it forgets those that are older than a day. */
async function shelf() {
  const opening = indexedDB.open("cbir");
  opening.onupgradeneeded = () => opening.result.createObjectStore("uploads");
  const store = (await outcome(opening)).transaction("uploads", "readwrite").objectStore("uploads");
  store.delete(IDBKeyRange.upperBound(Date.now() - DAY_MS));
  return store;
}

/** Returns its key. The bytes are copied, as a File only points at the disk. */
export async function keep(file) {
  const [key, upload] = [Date.now(), { name: file.name, bytes: await file.arrayBuffer() }];
  try {
    const store = await shelf();
    for (const old of (await outcome(store.getAllKeys())).slice(0, 1 - MOST)) store.delete(old);
    store.put(upload, key);
    await new Promise((oncomplete, onabort) => Object.assign(store.transaction, { oncomplete, onabort }));
  } catch {
    inMemory.set(key, upload);
  }
  return key;
}

export async function kept(key) {
  const upload = inMemory.get(key) ?? (await shelf().then((store) => outcome(store.get(key))).catch(() => null));
  return upload && new File([upload.bytes], upload.name);
}

shelf().catch(() => {});
