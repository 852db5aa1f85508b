// onnxruntime-web on the models of workers/onnx_programs.py. It copies inputs in and results out.

const ort = await import(
  globalThis.document ? "./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs" : "onnxruntime-web"
);

export function ways({ models, read, threads }, inputs) {
  ort.env.wasm.numThreads = threads;

  async function prepare(model) {
    const session = await ort.InferenceSession.create(new Uint8Array(await read(`${model}.onnx`)));
    const tensor = ({ data, shape, dtype }) =>
      new ort.Tensor(dtype === "int32" ? BigInt64Array.from(data, BigInt) : data, shape);
    const feeds = Object.fromEntries(session.inputNames.map((name, i) => [name, tensor(inputs[i])]));
    return {
      call: () => session.run(feeds),
      read: (result) => Object.values(result).map(({ data }) => data),
    };
  }
  return Object.fromEntries(models.map((model) => [model, () => prepare(model)]));
}
