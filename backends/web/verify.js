// What `stepwell verify` runs in the page, beside the export's own files. It is not exported.

import { flatten, unflatten } from "./arrays.js";
import { openFile, readTensors } from "./files.js";
import { load } from "./index.js";

function fromHalf(bits) {
  const [exponent, fraction] = [(bits >> 10) & 31, (bits & 1023) / 1024];
  const size =
    exponent === 31
      ? fraction
        ? NaN
        : Infinity
      : (fraction + !!exponent) * 2 ** ((exponent || 1) - 15);
  return bits >> 15 ? -size : size;
}

const DECODE = {
  F16: (bits) => Float32Array.from(bits, fromHalf),
  BF16: (bits) => new Float32Array(Uint32Array.from(bits, (x) => x << 16).buffer),
};

// The worst element's error, as a share of the largest finite one. Integers must be equal.
function compare({ name, dtype }, actual, expected) {
  const decode = DECODE[dtype] ?? ((array) => array);
  [actual, expected] = [decode(actual), decode(expected)];
  const isFloat = /F|C/.test(dtype);
  const scale =
    isFloat && expected.reduce((most, x) => Math.max(most, isFinite(x) && Math.abs(x)), 0);
  let [error, index] = [0, 0];
  expected.forEach((x, i) => {
    if (actual[i] === x || Object.is(actual[i], x)) return;
    const distance = (isFloat && Math.abs(actual[i] - x) / scale) || Infinity;
    if (distance > error) [error, index] = [distance, i];
  });
  return { name, dtype, error, index, actual: `${actual[index]}`, expected: `${expected[index]}` };
}

function leavesOf(skeleton, nested) {
  const leaves = [];
  const complaint = flatten(skeleton, nested, leaves, "the result");
  if (complaint) throw new Error(complaint);
  return leaves;
}

export async function verify({ recorded: { state, cases }, arrays, device }) {
  const model = await load({ device });
  const leaves = cases.flatMap((c) => [...c.inputs, ...c.results, ...Object.values(c.state)]);
  const stored = new Map();
  const take = openFile({ url: new URL(arrays, import.meta.url) });
  await readTensors(take, leaves, (i, array) => stored.set(leaves[i].name, array));
  const find = (leaf) => stored.get(leaf.name);

  const initial = cases.some((c) => c.signature.updatesState) && (await model.getState());
  const calls = [];
  for (const { function: name, signature, inputs, results, state: changed } of cases) {
    const skeletons = signature.parameters.map((parameter) => parameter.skeleton);
    const answer = await model[name](...unflatten(skeletons, inputs.map(find)));
    const comparisons = leavesOf(signature.result, answer).map((array, i) =>
      compare(signature.results[i], array, find(results[i])),
    );
    if (signature.updatesState) {
      const before = leavesOf(state.skeleton, initial);
      leavesOf(state.skeleton, await model.getState()).forEach((array, i) => {
        const leaf = state.leaves[i];
        const expected = Object.hasOwn(changed, leaf.name) ? find(changed[leaf.name]) : before[i];
        comparisons.push(compare({ ...leaf, name: `state ${leaf.name}` }, array, expected));
      });
      await model.setState(initial);
    }
    calls.push(comparisons);
  }
  await model.dispose();
  return { features: model.features, calls };
}
