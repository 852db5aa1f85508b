// Gives Node a `navigator.gpu`, on which the compute passes of any library can be timed.

import { create, globals } from "webgpu";

const QUERIES = 4096;

Object.assign(globalThis, globals);
navigator.gpu = create(["disable-dawn-features=timestamp_quantization"]);

const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
if (!adapter) throw new Error("Dawn finds no adapter");
export const adapterName = adapter.info.device;

let device, querySet, used;

const { requestDevice } = GPUAdapter.prototype;
GPUAdapter.prototype.requestDevice = async function (options = {}) {
  const requiredFeatures = [...new Set(options.requiredFeatures).add("timestamp-query")];
  return (device = await requestDevice.call(this, { ...options, requiredFeatures }));
};

const { beginComputePass } = GPUCommandEncoder.prototype;
GPUCommandEncoder.prototype.beginComputePass = function (options = {}) {
  if (!querySet) return beginComputePass.call(this, options);
  const timestampWrites = { querySet, beginningOfPassWriteIndex: used++, endOfPassWriteIndex: used++ };
  return beginComputePass.call(this, { ...options, timestampWrites });
};

// The seconds spent inside the passes that `work` submits, without the gaps between them.
export async function timeKernels(work) {
  const queries = device.createQuerySet({ type: "timestamp", count: QUERIES });
  [querySet, used] = [queries, 0];
  await work();
  querySet = null;
  if (!used || used > QUERIES) throw new RangeError(`cannot time ${used / 2} passes`);

  const { QUERY_RESOLVE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  const size = 8 * used;
  const resolved = device.createBuffer({ size, usage: QUERY_RESOLVE | COPY_SRC });
  const staging = device.createBuffer({ size, usage: COPY_DST | MAP_READ });
  const encoder = device.createCommandEncoder();
  encoder.resolveQuerySet(queries, 0, used, resolved, 0);
  encoder.copyBufferToBuffer(resolved, 0, staging, 0, size);
  device.queue.submit([encoder.finish()]);
  await staging.mapAsync(GPUMapMode.READ);
  const stamps = new BigInt64Array(staging.getMappedRange());
  const nanoseconds = stamps.reduce((sum, stamp, i) => (i % 2 ? sum + stamp : sum - stamp), 0n);
  for (const resource of [queries, resolved, staging]) resource.destroy();
  return Number(nanoseconds) / 1e9;
}
