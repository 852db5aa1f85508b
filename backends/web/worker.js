// A thread of the Wasm pool. It stays inside the module until the model is disposed.

const parent = globalThis.process?.getBuiltinModule?.("worker_threads").parentPort ?? self;

parent.onmessage = ({ data: [module, memory, program, scratch] }) => {
  const { exports } = new WebAssembly.Instance(module, { env: { memory } });
  parent.postMessage("started");
  exports.worker(program, scratch);
};
