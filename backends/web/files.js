// Reading files, in a browser or in Node, and the safetensors format.
// A *file* is { url, bytes }, where `bytes` is the size that it was written with, if known.

import { TYPES } from "./arrays.js";

// Asking for Node's modules this way hides them from bundlers.
export const node = (name) => globalThis.process?.getBuiltinModule?.(name);

export const fromBase64 = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt());

async function openStream(url) {
  if (url.protocol === "file:" && node("fs")) return (await node("fs").openAsBlob(url)).stream();
  // New weights have the name and the size of the old, so a cached copy is always revalidated.
  const response = await fetch(url, { cache: "no-cache" });
  if (!response.ok) throw new Error(`HTTP status ${response.status}`);
  if (response.headers.get("content-type")?.startsWith("text/html")) {
    throw new Error("the server sent a page of HTML, as some do for a missing file");
  }
  return response.body;
}

// Starts to read a file or a Blob. Returns `take(count)`, which resolves to its next bytes.
export function openFile(file, onBytes) {
  const name = file.url?.href.slice(0, 300) ?? "the saved state";
  const fail = (cause) => {
    throw new Error(`cannot read ${name}: ${cause.message}`, { cause });
  };
  const reader = (async () =>
    (file.url ? await openStream(file.url) : file.stream()).getReader())();
  reader.catch(() => {}); // It is reported by `take`.
  let chunk = new Uint8Array();
  let seen = 0;

  async function next() {
    const { value } = await reader.then((opened) => opened.read()).catch(fail);
    seen += value?.length ?? 0;
    if (value) onBytes?.(value.length);
    return value;
  }

  async function take(count) {
    const bytes = new Uint8Array(count);
    for (let filled = 0; filled < count;) {
      if (!chunk.length) chunk = await next();
      if (!chunk) take.reject(`it is truncated after ${seen} bytes`);
      const part = chunk.subarray(0, count - filled);
      bytes.set(part, filled);
      filled += part.length;
      chunk = chunk.subarray(part.length);
    }
    return bytes;
  }

  take.reject = (message) => fail(new Error(message));
  take.cancel = () => reader.then((opened) => opened.cancel()).catch(() => {});
  take.end = async () => {
    if (chunk.length || (await next())) take.reject("it is longer than it should be");
  };
  return take;
}

export async function readFile(file) {
  const take = openFile(file);
  const bytes = await take(file.bytes);
  await take.end();
  return bytes;
}

const decode = (bytes) => new TextDecoder().decode(bytes);
export const readText = async (file) => decode(await readFile(file));
export const readJson = async (file) => JSON.parse(await readText(file));

// Calls `receive(position, array)` for each of `leaves` as it arrives, so that only one is held.
export async function readTensors(take, leaves, receive) {
  const size = Number(new DataView((await take(8)).buffer).getBigUint64(0, true));
  const text = size < 1e8 ? decode(await take(size)) : "";
  let header;
  try {
    header = new Map(Object.entries(JSON.parse(text)));
  } catch {
    take.reject("it is not in the safetensors format");
  }
  const entries = leaves.map(({ name, dtype, shape, length }, position) => {
    const entry = header.get(name);
    const [wanted, found] = [`${dtype}[${shape}]`, entry && `${entry.dtype}[${entry.shape}]`];
    if (found !== wanted) take.reject(`${name} must be ${wanted}, but is ${found ?? "missing"}`);
    const [start, end] = entry.data_offsets;
    const Type = TYPES[dtype];
    if (end - start !== length * Type.BYTES_PER_ELEMENT) take.reject(`${name} has the wrong size`);
    return { position, start, end, Type };
  });
  let offset = 0;
  entries.sort((a, b) => a.start - b.start || a.end - b.end);
  for (const { position, start, end, Type } of entries) {
    if (start < offset) take.reject("its tensors overlap");
    await take(start - offset);
    receive(position, new Type((await take(end - start)).buffer));
    offset = end;
  }
}

export function writeTensors(leaves, arrays) {
  let offset = 0;
  const entries = leaves.map(({ name, dtype, shape }, i) => [
    name,
    { dtype, shape, data_offsets: [offset, (offset += arrays[i].byteLength)] },
  ]);
  const header = new TextEncoder().encode(JSON.stringify(Object.fromEntries(entries)));
  const padding = " ".repeat(-header.length & 7);
  const size = BigUint64Array.of(BigInt(header.length + padding.length));
  return new Blob([size, header, padding, ...arrays]);
}
