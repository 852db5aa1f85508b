// The WebGPU back end. It follows the plans of backends/plan.py.
// A memory is a list of pages, each one GPUBuffer that fits one binding.

import { TYPES } from "./arrays.js";
import { readJson, readText } from "./files.js";

const SLOT_WORDS = 64; // The room for one launch's scalars: the alignment of a dynamic offset.
const BATCH = 1024; // The most launches in one submission.
const LEAD = 32; // Calls run at most twice as many submissions, or uploaded MiB, ahead of the GPU.
const GROUPS_KEPT = 16;
const PIECE = 16 << 20; // Uploads go in pieces, so that they need little memory beside their own.

const { COPY_DST, COPY_SRC, MAP_READ, STORAGE, UNIFORM } = GPUBufferUsage;

async function createPipeline(gpu, shader, code) {
  const buffers = shader.bindings.map((b) => ({
    type: b.writable ? "storage" : "read-only-storage",
  }));
  if (shader.scalars) buffers.push({ type: "uniform", hasDynamicOffset: true });
  shader.layout = gpu.createBindGroupLayout({
    entries: buffers.map((buffer, binding) => ({
      binding,
      buffer,
      visibility: GPUShaderStage.COMPUTE,
    })),
  });
  shader.pipeline = await gpu.createComputePipelineAsync({
    label: shader.name,
    layout: gpu.createPipelineLayout({ bindGroupLayouts: [shader.layout] }),
    compute: { module: gpu.createShaderModule({ code }) },
  });
}

// The kernels that some steps may launch.
const kernelsOf = (steps = []) =>
  steps.flatMap((s) => s.kernel ?? [s.test, s.body, s.then, s.otherwise].flatMap(kernelsOf));

export async function start({ variants }, files, { adapter }) {
  // A shuffle that stays within the smallest subgroup is right for any that the driver picks.
  const smallest = (adapter.features.has("subgroups") && adapter.info.subgroupMinSize) || 1;
  const variant = variants.find(
    ({ software, subgroup, f16, limits }) =>
      software <= !!adapter.info.isFallbackAdapter &&
      subgroup <= smallest &&
      f16 <= adapter.features.has("shader-f16") &&
      Object.entries(limits).every(([name, needed]) => needed <= adapter.limits[name]),
  );
  const { software, f16, limits: requiredLimits } = variant;
  const subgroups = variant.subgroup > 1;
  const requiredFeatures = [subgroups && "subgroups", f16 && "shader-f16"].filter(Boolean);
  const [{ pageBytes, separator, shaders, functions }, source, gpu] = await Promise.all([
    readJson(files[variant.plans]),
    readText(files[variant.source]),
    adapter.requestDevice({ requiredFeatures, requiredLimits }),
  ]);
  const { queue } = gpu;

  // After any of these the state cannot be trusted, so every later call fails too.
  let failure;
  const fail = (message) => (failure ??= new Error(message));
  const lost = gpu.lost.then((info) => fail(`the GPU device was lost: ${info.message}`));
  gpu.onuncapturederror = ({ error }) => fail(`WebGPU failed: ${error.message}`);
  let allocating;

  function createBuffer(size, usage) {
    gpu.pushErrorScope("out-of-memory");
    const buffer = gpu.createBuffer({ size, usage });
    const verdict = gpu.popErrorScope().then((error) => {
      if (error) fail(`out of memory: the GPU cannot give ${size} more bytes`);
    });
    allocating = Promise.allSettled([allocating, verdict]).then(() => {});
    return buffer;
  }

  function check() {
    if (failure) throw failure;
    const awaited = allocating;
    return awaited?.then(() => {
      if (allocating === awaited) allocating = null;
      if (failure) throw failure;
    });
  }

  const slots = new Int32Array(shaders.some((shader) => shader.scalars) ? BATCH * SLOT_WORDS : 4);
  const uniform = createBuffer(slots.byteLength, UNIFORM | COPY_DST);
  let encoder, pass, latest;
  let backlog = 0;
  let launches = 0;
  let slotsUsed = 0;

  function outsidePass() {
    pass = pass?.end();
    return (encoder ??= gpu.createCommandEncoder());
  }

  function flush() {
    if (!encoder) return;
    if (slotsUsed) queue.writeBuffer(uniform, 0, slots, 0, slotsUsed * SLOT_WORDS);
    queue.submit([outsidePass().finish()]);
    encoder = null;
    launches = slotsUsed = 0;
    backlog++;
  }

  // What is queued holds memory until it has run, so a call may have to wait for earlier ones.
  function keepPace() {
    if (backlog < LEAD) return;
    const earlier = latest;
    [latest, backlog] = [queue.onSubmittedWorkDone().catch(() => {}), 0];
    return earlier;
  }

  // A launch keeps the bind groups that it has used, each beside the memories that it names.
  function bindGroup(step, shader, memories) {
    const { buffers } = step;
    const groups = (step.groups ??= []);
    search: for (const { named, group } of groups) {
      for (let i = 0; i < buffers.length; i++) {
        if (named[i] !== memories[buffers[i].memory]) continue search;
      }
      return group;
    }
    const named = buffers.map((view) => memories[view.memory]);
    const resources = shader.bindings.map((b) => ({
      buffer: named[b.buffer].pages[b.page],
      size: b.bytes,
    }));
    if (shader.scalars) resources.push({ buffer: uniform, size: 4 * SLOT_WORDS });
    const entries = resources.map((resource, binding) => ({ binding, resource }));
    const group = gpu.createBindGroup({ layout: shader.layout, entries });
    if (groups.unshift({ named, group }) > GROUPS_KEPT) groups.pop();
    return group;
  }

  function launch(step, memories, scalars) {
    const shader = shaders[step.kernel];
    const group = bindGroup(step, shader, memories);
    pass ??= outsidePass().beginComputePass();
    pass.setPipeline(shader.pipeline);
    if (shader.scalars) {
      const first = slotsUsed++ * SLOT_WORDS;
      step.scalars.forEach((number, i) => (slots[first + i] = scalars[number]));
      pass.setBindGroup(0, group, [4 * first]);
    } else pass.setBindGroup(0, group);
    pass.dispatchWorkgroups(shader.workgroups[0], shader.workgroups[1]);
    if (++launches === BATCH) flush();
  }

  // Calls `visit(page, start, size, number)` for each page in the first `bytes` of a memory.
  // WebGPU copies only whole words, and all memory has room for that.
  function eachPage({ pages }, bytes, visit) {
    bytes = Math.ceil(bytes / 4) * 4;
    for (let n = 0; n * pageBytes < bytes; n++) {
      visit(pages[n], n * pageBytes, Math.min(pageBytes, bytes - n * pageBytes), n);
    }
  }

  const idleStaging = new Map();
  const reading = new Set();

  // An element that is narrower than a word is stored in one, unless the shaders have f16.
  const storedAs = (dtype) =>
    TYPES[dtype].BYTES_PER_ELEMENT >= 4 || (f16 && dtype === "F16") ? TYPES[dtype] : Int32Array;
  const width = (dtype) => storedAs(dtype).BYTES_PER_ELEMENT;

  // Submits what is recorded, together with copies into staging buffers that are kept for reuse.
  function read(memories, leaves) {
    const copies = [];
    const arrays = leaves.map(({ dtype, length }, i) => {
      const array = new TYPES[dtype](length);
      eachPage(memories[i], length * width(dtype), (page, start, size) => {
        if (!idleStaging.has(size)) idleStaging.set(size, []);
        const staging = idleStaging.get(size).pop() ?? createBuffer(size, MAP_READ | COPY_DST);
        outsidePass().copyBufferToBuffer(page, 0, staging, 0, size);
        copies.push(async () => {
          await staging.mapAsync(GPUMapMode.READ);
          const first = start / width(dtype);
          const stored = new (storedAs(dtype))(staging.getMappedRange());
          array.set(stored.subarray(0, length - first), first);
          staging.unmap();
          idleStaging.get(size).push(staging);
        });
      });
      return array;
    });
    flush();
    const done = settle(Promise.all(copies.map((copy) => copy()))).then(() => arrays);
    const forget = () => reading.delete(done);
    reading.add(done);
    done.then(forget, forget);
    return done;
  }

  // A wait that fails does not say why. The reason follows shortly, if the device was lost.
  async function settle(wait) {
    try {
      await wait;
    } catch (error) {
      let timer;
      await Promise.race([lost, new Promise((resolve) => (timer = setTimeout(resolve, 5000)))]);
      clearTimeout(timer);
      fail(`WebGPU failed: ${error.message}`);
    }
    await check();
  }

  async function follow(steps, memories, scalars) {
    for (const step of steps) {
      const { op, scalar } = step;
      if (op === "launch") launch(step, memories, scalars);
      else if (op === "copy") {
        const { pages } = memories[step.target.memory];
        eachPage(memories[step.source.memory], step.source.bytes, (page, _, size, n) =>
          outsidePass().copyBufferToBuffer(page, 0, pages[n], 0, size),
        );
      } else if (op === "read") {
        const leaf = { dtype: step.signed ? "I32" : "U32", length: 1 };
        const [[number]] = await read([memories[step.buffer.memory]], [leaf]);
        scalars[scalar] = +(number >= step.threshold);
      } else if (op === "for") {
        for (scalars[scalar] = step.start; scalars[scalar] < step.stop; scalars[scalar]++) {
          await follow(step.body, memories, scalars);
        }
      } else if (op === "while") {
        while ((await follow(step.test, memories, scalars), scalars[scalar])) {
          await follow(step.body, memories, scalars);
        }
      } else await follow(scalars[scalar] ? step.then : step.otherwise, memories, scalars);
    }
  }

  // A function waits for its own kernels alone. The first's are compiled while the weights arrive.
  const sources = source.split(separator);
  const compile = (n) => (shaders[n].compiled ??= createPipeline(gpu, shaders[n], sources[n]));
  const prepare = (plan) => (plan.prepared ??= Promise.all(kernelsOf(plan.steps).map(compile)));
  prepare(functions[0]).catch(() => {}); // It is reported by a call.

  return {
    gpu,
    features: { relaxedSimd: false, vnni: false, threads: 1, subgroups, f16, software },
    programs: functions.map((plan) => ({
      ...plan,
      run: (memories) =>
        prepare(plan)
          .then(keepPace)
          .then(() => follow(plan.steps, memories, [...plan.scalars])),
    })),
    create(bytes) {
      const pages = [];
      for (let start = 0; start < bytes; start += pageBytes) {
        pages.push(createBuffer(Math.min(pageBytes, bytes - start), STORAGE | COPY_SRC | COPY_DST));
      }
      return { pages };
    },
    width,
    // Without a `dtype`, the array has the bytes as they are stored.
    write(memory, array, dtype) {
      if (dtype && width(dtype) > array.BYTES_PER_ELEMENT) array = new Int32Array(array);
      if (array.byteLength % 4) {
        const padded = new array.constructor(Math.ceil(array.length / 4) * 4);
        padded.set(array);
        array = padded;
      }
      const { buffer, byteOffset, byteLength } = array;
      backlog += byteLength >>> 20;
      eachPage(memory, byteLength, (page, start, size) => {
        for (let at = 0; at < size; at += PIECE) {
          queue.writeBuffer(page, at, buffer, byteOffset + start + at, Math.min(PIECE, size - at));
          if (size > PIECE) queue.submit([]);
        }
      });
    },
    read,
    flush,
    check,
    synchronize: () => settle(queue.onSubmittedWorkDone()),
    async dispose() {
      await Promise.allSettled(reading);
      gpu.destroy();
    },
  };
}
