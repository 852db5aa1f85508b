// The JavaScript side of workers/protocol.py, with the same clock.
//
// Each framework's script exports `ways(task, inputs)`: by name, functions that prepare a way of
// running the workload. A way has `call()`, `release(result)`, `wait()` for the calls so far, and
// `read(result)`, which gives a list of typed arrays.

export const mapTree = (f, tree) => (Array.isArray(tree) ? tree.map((x) => mapTree(f, x)) : f(tree));
export const leaves = (tree) => [tree].flat(Infinity);

const now = () => performance.now() / 1000;

async function medianOf(count, measure) {
  const values = [];
  while (values.length < count) values.push(await measure());
  return values.sort((a, b) => a - b)[count >> 1];
}

function sample(arrays, { count, stride }) {
  const most = Math.floor(count / arrays.length);
  return arrays.map((x) =>
    Array.from({ length: Math.min(most, x.length) }, (_, i) => x.at(-1 - ((i * stride) % x.length))),
  );
}

async function burst(way, calls) {
  const start = now();
  for (let i = 0; i < calls; i++) {
    const result = await way.call();
    way.release?.(result);
  }
  await way.wait?.();
  return (now() - start) / calls;
}

async function warmCalls(way, task) {
  let calls = 1;
  for (const warm = now() + task.warm_seconds; now() < warm; ) {
    // A browser's clock is coarse, and may not move at all during one short call.
    calls = Math.ceil(task.burst_seconds / Math.max(await burst(way, calls), 1e-5 / calls));
  }
  const seconds = await medianOf(task.bursts, () => burst(way, calls));
  if (!task.timeKernels) return { seconds };
  const once = () => task.timeKernels(() => burst(way, 1));
  return { seconds, kernel_seconds: await medianOf(task.bursts, once) };
}

// Resolves to the function that measures, and gives JSON.
export async function prepare(task) {
  for (const leaf of leaves(task.inputs)) {
    leaf.data = new (leaf.dtype === "int32" ? Int32Array : Float32Array)(await task.read(leaf.file));
  }
  const { ways } = await import(`./${task.script}.js`);
  const prepared = [];
  const failures = [];
  for (const [name, make] of Object.entries(await ways(task, task.inputs))) {
    try {
      const start = now();
      const way = await make();
      const result = await way.call();
      await way.wait?.();
      const first_seconds = now() - start;
      const samples = sample(await way.read(result), task.sampling);
      way.release?.(result);
      prepared.push([way, { way: name, device: task.engine, first_seconds, samples }]);
    } catch (error) {
      failures.push({ way: name, failure: `${error}` });
    }
  }
  return async () => {
    const timed = [];
    for (const [way, first] of prepared) timed.push({ ...first, ...(await warmCalls(way, task)) });
    return JSON.stringify([...timed, ...failures]);
  };
}
