// What both back ends share: pooled memory, the order of calls, and following a plan's memories.
//
// A back end has `create(bytes)`, `write(memory, array, dtype)`, `read(memories, leaves)`,
// `flush()`, `check()`, `synchronize()` and `dispose()`; `width(dtype)`, the bytes in which it stores
// an element; and `programs`: for each exported variant a plan with its `constants` and
// `run(memories)`. It may have `arrange(array, number)`, which lays out an array that functions
// close over as its kernels read it.

import { fromBase64 } from "./files.js";

const ignore = () => {};

export class Session {
  #idle = new Map();
  #last = Promise.resolve();
  #disposed = false;
  reservedBytes = 0;
  // The memory of each of the state's leaves, and of each array that a function closed over.
  state = [];
  captures = [];

  constructor(backend) {
    this.backend = backend;
    this.programs = backend.programs.map((plan) => ({
      ...plan,
      constants: plan.constants.map((text) => {
        const bytes = fromBase64(text);
        const memory = this.take(bytes.length);
        backend.write(memory, bytes);
        return memory;
      }),
    }));
  }

  // Calls ask for the same sizes over and over, so freed memory waits in a list for its own size.
  take(bytes) {
    this.#requireOpen();
    const size = Math.ceil(bytes / 256) * 256 || 256;
    let home = this.#idle.get(size);
    if (!home) this.#idle.set(size, (home = []));
    if (home.length) return home.pop();
    const memory = this.backend.create(size);
    this.reservedBytes += size;
    memory.home = home;
    return memory;
  }

  // Last first, so that the next call is handed the same memories, and finds its bind groups.
  release(memories) {
    for (let i = memories.length; i--;) memories[i]?.home.push(memories[i]);
  }

  upload(array, dtype) {
    this.#requireOpen();
    const memory = this.take(array.length * this.backend.width(dtype));
    this.backend.write(memory, array, dtype);
    return memory;
  }

  // Runs `job` after the jobs before it, whether or not they succeed.
  enqueue(job) {
    const done = this.#last.then(() => (this.#requireOpen(), job()));
    this.#last = done.then(ignore, ignore);
    return done;
  }

  // The next job need not wait for the elements to arrive, so they are passed on inside a list.
  async read(memories, leaves) {
    return (await this.enqueue(() => [this.backend.read(memories(), leaves)]))[0];
  }

  // Runs a variant on `inputs`, of which `owned` are released. Resolves to a list of one: with
  // `keep`, the results' memories; without, their elements or a promise of them.
  async call(variant, inputs, owned, keep) {
    const { backend, state } = this;
    const { allocations, constants, results, run } = this.programs[variant.program];
    const fresh = [];
    try {
      for (const bytes of allocations) fresh.push(this.take(bytes));
      const pending = backend.check();
      if (pending) await pending;
      const { captures } = variant;
      const memories = [];
      for (const number of captures) memories.push(this.captures[number]);
      for (const part of [state, inputs, fresh, constants]) for (const x of part) memories.push(x);
      const running = run(memories);
      if (running) await running;

      const outputs = results.map((position) => memories[position]);
      const updated = variant.updatesState ? state.length : 0;
      if (updated) this.state = outputs.splice(0, updated);
      const answer = keep ? (backend.flush(), outputs) : backend.read(outputs, variant.results);
      // A result may lie in the memory of the old state, and the new state in a fresh one.
      const firstFresh = captures.length + state.length + inputs.length;
      for (let i = 0; i < updated; i++) fresh.push(state[i]);
      for (let i = 0; i < (keep ? results.length : updated); i++) {
        const position = results[i];
        const isFresh = position >= firstFresh;
        fresh[isFresh ? position - firstFresh : allocations.length + position - captures.length] =
          null;
      }
      return [answer];
    } finally {
      this.release(fresh);
      this.release(owned);
    }
  }

  // Calls that were made earlier finish first.
  dispose() {
    return (this.disposal ??= this.enqueue(async () => {
      this.#disposed = true;
      await this.backend.dispose();
      this.#idle.clear();
      this.backend = this.programs = null;
      this.reservedBytes = 0;
    }));
  }

  #requireOpen() {
    if (this.#disposed) throw new Error("the model has been disposed");
  }
}
