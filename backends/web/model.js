// The object that `load` resolves to. index.d.ts describes it.

import { TYPES, conform, describe, flatten, kindOf, mismatch, unflatten } from "./arrays.js";
import { node, openFile, readTensors, writeTensors } from "./files.js";
import { Session } from "./session.js";

// Calls that are still waiting may use the memory, so it is released after them.
const free = ({ session, memory }) =>
  void session.enqueue(() => session.release([memory])).catch(() => {});
const forgotten = new FinalizationRegistry(free);

class DeviceArray {
  constructor(session, memory, { dtype, shape, length }) {
    this.type = TYPES[dtype];
    this.dtype = dtype;
    this.shape = [...shape];
    this.length = length;
    this.place = { session, memory };
    forgotten.register(this, this.place, this);
  }

  get [Symbol.toStringTag]() {
    return "DeviceArray";
  }

  get gpuBuffers() {
    return this.place?.memory.pages;
  }

  async read() {
    if (!this.place) throw new Error("the device array has been disposed");
    const { session, memory } = this.place;
    return (await session.read(() => [memory], [this]))[0];
  }

  dispose() {
    if (forgotten.unregister(this)) free(this.place);
    this.place = null;
  }
}

// The arrays of a call to `variant`, or a complaint.
function match(session, variant, args) {
  const { parameters, leaves } = variant;
  if (args.length !== parameters.length) {
    return `expected ${parameters.length} arguments, but got ${args.length}`;
  }
  const arrays = [];
  for (let i = 0; i < args.length; i++) {
    const complaint = flatten(parameters[i].skeleton, args[i], arrays, parameters[i].name);
    if (complaint) return complaint;
  }
  for (let i = 0; i < leaves.length; i++) {
    const [leaf, x] = [leaves[i], arrays[i]];
    if (kindOf(x) !== "DeviceArray") arrays[i] = conform(leaf, x);
    else if (x.place?.session !== session) return `${leaf.name} is disposed, or of another model`;
    else if (x.type !== TYPES[leaf.dtype] || x.length !== leaf.length) arrays[i] = undefined;
    else if (leaf.dtype === "BOOL" && x.dtype !== "BOOL") return `${leaf.name} must hold booleans`;
    else if ((leaf.dtype === "F16") !== (x.dtype === "F16")) {
      // A device may store float16 in another way than the other types of a Uint16Array.
      const hint = 'upload(bits, "float16") makes such an array';
      return `${leaf.name} must ${x.dtype === "F16" ? "not hold float16" : `hold float16: ${hint}`}`;
    }
    if (!arrays[i]) return mismatch(leaf, x);
  }
  return arrays;
}

async function call(session, { name, variants }, args, keep) {
  let variant, arrays;
  for (variant of variants) {
    if (typeof (arrays = match(session, variant, args)) !== "string") break;
  }
  if (typeof arrays === "string") {
    const complaints = new Set(variants.map((other) => match(session, other, args)));
    throw new TypeError(`${name}: ${[...complaints].join("; or ")}`);
  }
  // Inputs are copied at once, so the caller may refill them without waiting.
  const owned = [];
  const inputs = [];
  try {
    arrays.forEach((x, i) => {
      if (!x.place) owned.push(session.upload(x, variant.leaves[i].dtype));
      inputs.push(x.place?.memory ?? owned.at(-1));
    });
  } catch (error) {
    session.release(owned);
    throw error;
  }
  const [answer] = await session.enqueue(() => session.call(variant, inputs, owned, keep));
  const results = keep
    ? answer.map((memory, i) => new DeviceArray(session, memory, variant.results[i]))
    : await answer;
  return unflatten(variant.result, results);
}

// Uploads a safetensors file. If it fails, nothing is kept.
async function uploadTensors(session, take, leaves, arrange = (x) => x) {
  const memories = [];
  try {
    await readTensors(take, leaves, (i, x) => {
      memories[i] = session.upload(arrange(x, i), leaves[i].dtype);
    });
    return memories;
  } catch (error) {
    session.release(memories);
    take.cancel();
    throw error;
  }
}

function toFile(source) {
  if (typeof source === "string" || source instanceof URL) {
    return { url: new URL(source, globalThis.location?.href ?? node("url").pathToFileURL("./")) };
  }
  return source instanceof Blob ? source : new Blob([source]);
}

function assemble(manifest, session, device) {
  const { skeleton, leaves } = manifest.state;
  const { features, gpu } = session.backend;

  function replaceState(memories) {
    session.release(session.state.filter((_, i) => memories[i]));
    session.state = session.state.map((old, i) => memories[i] ?? old);
    return session.backend.check();
  }

  const model = {
    device,
    features,
    gpu,
    get reservedBytes() {
      return session.reservedBytes;
    },
    async upload(array, type) {
      const kind = kindOf(array)?.replace("Clamped", "");
      let dtype = Object.keys(TYPES).find((key) => key !== "BOOL" && TYPES[key].name === kind);
      if (!dtype) throw new TypeError(`upload: expected a typed array, but got ${describe(array)}`);
      if (type === "float16" && dtype === "U16") dtype = "F16";
      else if (type !== undefined) {
        throw new TypeError('upload: the only type to name is "float16", for a Uint16Array');
      }
      const leaf = { dtype, shape: [array.length], length: array.length };
      const uploaded = new DeviceArray(session, session.upload(array, dtype), leaf);
      await session.backend.check();
      return uploaded;
    },
    getState: async () => unflatten(skeleton, await session.read(() => session.state, leaves)),
    async setState(state) {
      const given = [];
      const complaint = flatten(skeleton, state, given, "the state");
      if (complaint) throw new TypeError(`setState: ${complaint}`);
      const arrays = given.map((x, i) => {
        const array = conform(leaves[i], x);
        if (array || x === undefined) return array;
        throw new TypeError(`setState: ${mismatch(leaves[i], x)}`);
      });
      const memories = arrays.map((x, i) => x && session.upload(x, leaves[i].dtype));
      await session.enqueue(() => replaceState(memories));
    },
    saveState: async () => writeTensors(leaves, await session.read(() => session.state, leaves)),
    loadState: async (source) =>
      session.enqueue(async () =>
        replaceState(await uploadTensors(session, openFile(toFile(source)), leaves)),
      ),
    synchronize: async () => (await session.enqueue(() => [session.backend.synchronize()]))[0],
    dispose: () => session.dispose(),
  };
  for (const exported of manifest.functions) {
    const value = (...args) => call(session, exported, args, false);
    value.onDevice = (...args) => call(session, exported, args, true);
    Object.defineProperty(model, exported.name, { value, enumerable: true });
  }
  return model;
}

async function chooseDevice(backends, wanted) {
  if (wanted !== undefined && !Object.hasOwn(backends, wanted)) {
    throw new TypeError(`device must be ${Object.keys(backends).join(" or ")}, but is ${wanted}`);
  }
  if (wanted === "wasm" || !backends.webgpu) return ["wasm"];
  const adapter = await globalThis.navigator?.gpu?.requestAdapter({
    powerPreference: "high-performance",
  });
  if (adapter) return ["webgpu", adapter];
  if (wanted || !backends.wasm) {
    throw new Error("there is no WebGPU adapter: it needs a GPU, and a page on HTTPS or localhost");
  }
  return ["wasm"];
}

export async function open(manifest, files, backends, options = {}) {
  const { device: wanted, threads, onProgress, ...unknown } = options;
  for (const key in unknown) throw new TypeError(`load has no option ${key}`);
  if (threads !== undefined && !(Number.isInteger(threads) && threads > 0)) {
    throw new TypeError(`threads must be a positive integer, but is ${describe(threads)}`);
  }

  // The weights are asked for first, and arrive while the kernels are compiled.
  const parts = [
    [files["weights.safetensors"], manifest.state.leaves],
    [files["constants.safetensors"], manifest.captures],
  ];
  const total = parts.reduce((sum, [file]) => sum + (file?.bytes ?? 0), 0);
  let loaded = 0;
  const report = (bytes) => onProgress?.({ loaded: (loaded += bytes), total });
  const readers = parts.map(([file]) => file && openFile(file, report));

  let backend;
  try {
    const [device, adapter] = await chooseDevice(backends, wanted);
    const { start } = await backends[device]();
    backend = await start(manifest[device], files, { adapter, threads });
    const session = new Session(backend);
    const upload = (i, arrange) =>
      readers[i] ? uploadTensors(session, readers[i], parts[i][1], arrange) : [];
    const uploads = [upload(0), upload(1, backend.arrange)];
    [session.state, session.captures] = await Promise.all([...uploads, backend.ready]);
    await backend.check();
    return assemble(manifest, session, device);
  } catch (error) {
    readers.forEach((take) => take?.cancel());
    await backend?.dispose();
    throw error;
  }
}
