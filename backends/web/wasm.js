// The WebAssembly back end. The module runs a whole call, loops and thread pool included, given a
// frame of addresses. backends/wasm/printer.py and pool.py define the protocol.

import { TYPES } from "./arrays.js";
import { fromBase64, node, readFile, readJson } from "./files.js";

const PAGE = 65536;
const PROGRAM = 1;

// A module with one function, which uses f32x4.relaxed_madd.
const RELAXED_PROBE = Uint8Array.of(
  ...[0, 97, 115, 109, 1, 0, 0, 0, 1, 6, 1, 96, 1, 123, 1, 123, 3, 2, 1, 0],
  ...[10, 13, 1, 11, 0, 32, 0, 32, 0, 32, 0, 253, 133, 2, 11],
);

// A module that rests on one meaning of a relaxed instruction comes with a tiny one that tests it.
function passes(probe) {
  return new WebAssembly.Instance(new WebAssembly.Module(fromBase64(probe))).exports.test();
}

// A copy of an array in the layout that dialects/kernel/arrangement.py describes.
function arranged(array, [panels, depth, width], [across, down, along]) {
  const copy = new array.constructor(panels * depth * width);
  for (let at = 0, i = 0; i < panels; i++) {
    for (let j = 0; j < depth; j++) {
      for (let k = 0; k < width; k++) copy[at++] = array[i * across + j * down + k * along];
    }
  }
  return copy;
}

function startWorker(message) {
  const threads = !globalThis.Worker && node("worker_threads");
  // Bundlers look for exactly the second form. Node's flags, such as --eval, are not passed on.
  const worker = threads
    ? new threads.Worker(new URL("./worker.js", import.meta.url), { execArgv: [] })
    : new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  worker.started = new Promise((resolve, reject) => {
    const fail = (event) =>
      reject(new Error(`cannot start worker.js: ${event.message ?? "it did not load"}`));
    if (threads) worker.on("error", fail).once("message", () => resolve(worker.unref()));
    else Object.assign(worker, { onerror: fail, onmessage: resolve });
  });
  worker.postMessage(message);
  return worker;
}

function countThreads(wanted) {
  const canShare = globalThis.crossOriginIsolated ?? !!node("worker_threads");
  if (!canShare) return 1;
  return wanted ?? node("os")?.availableParallelism() ?? navigator.hardwareConcurrency;
}

export async function start({ modules }, files, options) {
  const allowed = {
    relaxed: WebAssembly.validate(RELAXED_PROBE),
    shared: countThreads(options.threads) > 1,
  };
  const { file, plans, relaxed, shared, probe } = modules.find(
    (m) =>
      m.relaxed <= allowed.relaxed && m.shared <= allowed.shared && (!m.probe || passes(m.probe)),
  );
  const threads = shared ? countThreads(options.threads) : 1;
  const [module, { reservedBytes, scratchBytes, functions, arrangements }] = await Promise.all([
    readFile(files[file]).then((bytes) => WebAssembly.compile(bytes)),
    readJson(files[plans]),
  ]);
  let memory = new WebAssembly.Memory({ initial: 1, maximum: 65536, shared });
  let { exports } = await WebAssembly.instantiate(module, { env: { memory } });
  let { buffer } = memory;
  let words = new Uint32Array(buffer);
  let top = reservedBytes;

  function create(bytes) {
    // A spare page follows, since a vector may be loaded from the last element on.
    const missing = Math.ceil((top + bytes - buffer.byteLength) / PAGE) + 1;
    if (missing > 0) {
      try {
        memory.grow(missing);
      } catch (cause) {
        const sizes = `${bytes} more bytes, with ${top} in use`;
        throw new RangeError(`out of memory: Wasm cannot have ${sizes}`, { cause });
      }
      ({ buffer } = memory);
      words = new Uint32Array(buffer);
    }
    const address = top;
    top += Math.ceil(bytes / 256) * 256;
    return { address };
  }

  const frame = create(4 * Math.max(...functions.map((plan) => plan.frameWords))).address;
  const scratch = Array.from({ length: threads }, () => create(scratchBytes).address);
  words.set([PROGRAM, scratch[0]], frame / 4);
  const workers = scratch.slice(1).map((at) => startWorker([module, memory, PROGRAM, at]));

  return {
    features: {
      relaxedSimd: relaxed,
      vnni: !!probe,
      threads,
      subgroups: false,
      f16: false,
      software: false,
    },
    ready: Promise.all(workers.map((worker) => worker.started)),
    programs: functions.map((plan) => ({
      ...plan,
      run(memories) {
        const first = frame / 4 + 2;
        for (let i = 0; i < memories.length; i++) words[first + i] = memories[i].address;
        exports[plan.name](frame);
      },
    })),
    create,
    arrange: (array, i) => (arrangements[i] ? arranged(array, ...arrangements[i]) : array),
    width: (dtype) => TYPES[dtype].BYTES_PER_ELEMENT,
    write({ address }, array) {
      const bytes = new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
      new Uint8Array(buffer, address, bytes.length).set(bytes);
    },
    read: (memories, leaves) =>
      leaves.map(({ dtype, length }, i) =>
        new TYPES[dtype](buffer, memories[i].address, length).slice(),
      ),
    flush() {},
    check() {},
    synchronize() {},
    async dispose() {
      if (shared) {
        // A ticket of another program makes the workers leave the module.
        Atomics.store(new BigInt64Array(buffer), 0, 1n);
        Atomics.notify(new Int32Array(buffer), 0);
      }
      await Promise.all(workers.splice(0).map((worker) => worker.terminate()));
      memory = exports = buffer = words = null;
    },
  };
}
