// programs.py again, in TF.js. Its fast product takes only plain matrices, so transposes are
// explicit, batches are also tried a matrix at a time, and the backward pass is written out.

import { leaves, mapTree } from "./protocol.js";

async function start(threads) {
  if (!globalThis.document) {
    await import("@tensorflow/tfjs-backend-wasm");
    return (await import("@tensorflow/tfjs-core")).default;
  }
  const root = new URL("./node_modules/@tensorflow/", import.meta.url).href;
  for (const path of ["tfjs-core/dist/tf-core", "tfjs-backend-wasm/dist/tf-backend-wasm"]) {
    await new Promise((onload, onerror) => {
      const attributes = { src: `${root}${path}.js`, onload, onerror };
      document.head.append(Object.assign(document.createElement("script"), attributes));
    });
  }
  const { tf } = globalThis;
  tf.wasm.setWasmPaths(`${root}tfjs-backend-wasm/dist/`);
  tf.wasm.setThreadsCount(threads);
  return tf;
}

function programs(tf, { transposed = "", axis = null, stride }, { RATE, NORM_EPSILON }, inputs) {
  const turned = (x, name) => (transposed.includes(name) ? tf.transpose(x) : x);
  const dense = (a, b, bias, activation = "relu") => tf.fused.matMul({ a, b, bias, activation });

  function eachMatrix(f, ...batches) {
    const lists = batches.map((x) => tf.unstack(x));
    return tf.stack(lists[0].map((_, i) => tf.tidy(() => f(...lists.map((list) => list[i])))));
  }

  // The tanh form, through the sigmoid, which is the vectorised one of the two.
  function gelu(x, a, b) {
    const y = tf.add(tf.mul(x, a), b);
    const slope = 2 * Math.sqrt(2 / Math.PI);
    return tf.mul(y, tf.sigmoid(tf.mul(y, tf.add(tf.mul(tf.square(y), 0.044715 * slope), slope))));
  }

  function layerNorm(x, scale, bias) {
    const centred = tf.sub(x, tf.mean(x, -1, true));
    const inverse = tf.rsqrt(tf.add(tf.mean(tf.square(centred), -1, true), NORM_EPSILON));
    return tf.add(tf.mul(tf.mul(centred, inverse), scale), bias);
  }

  const total = { sum: (x) => tf.sum(x, axis) };
  if (axis === 0) total.product = (x) => tf.matMul(tf.ones([1, x.shape[0]]), x);

  function conv(x, filters) {
    const pad = Array(2).fill(filters.shape[0] >> 1);
    return tf.conv2d(x, filters, stride, [[0, 0], pad, pad, [0, 0]]);
  }

  let mask;
  function attention(q, k, v) {
    const [batch, length, heads, depth] = q.shape;
    const hidden = (_, i) => (i % length > i / length ? -1e30 : 0);
    mask ??= tf.keep(tf.tensor(Float32Array.from({ length: length ** 2 }, hidden), [length, length]));
    const split = (x, order) => tf.reshape(tf.transpose(x, order), [-1, x.shape[order[2]], x.shape[order[3]]]);
    const y = eachMatrix(
      (q, k, v) => tf.matMul(tf.softmax(tf.add(tf.matMul(q, k), mask)), v),
      split(tf.mul(q, depth ** -0.5), [0, 2, 1, 3]),
      split(k, [0, 2, 3, 1]),
      split(v, [0, 2, 1, 3]),
    );
    return tf.transpose(tf.reshape(y, [batch, heads, length, depth]), [0, 2, 1, 3]);
  }

  function sgd(layers, x, labels) {
    const xs = [x];
    for (const layer of layers.slice(0, -1)) xs.push(dense(xs.at(-1), ...layer));
    const shares = tf.softmax(dense(xs.at(-1), ...layers.at(-1), "linear"));
    const chosen = tf.oneHot(labels, shares.shape[1]);
    const loss = tf.neg(tf.mean(tf.log(tf.sum(tf.mul(shares, chosen), -1))));
    let change = tf.mul(tf.sub(shares, chosen), RATE / x.shape[0]);
    const updated = [];
    for (let i = layers.length; i--; ) {
      const [weights, bias] = layers[i];
      const step = tf.matMul(tf.transpose(xs[i]), change);
      updated[i] = [tf.sub(weights, step), tf.sub(bias, tf.sum(change, 0))];
      if (i) change = tf.mul(tf.matMul(change, tf.transpose(weights)), tf.step(xs[i]));
    }
    return [updated, loss];
  }

  const matmul = (a, b) => tf.matMul(turned(a, "a"), turned(b, "b"));
  const isBatched = inputs[0].shape?.length === 3;
  return {
    matmul: { matmul, ...(isBatched && { eachMatrix: (a, b) => eachMatrix(matmul, a, b) }) },
    dense: { dense },
    gelu: { gelu },
    softmax: { softmax: (x) => tf.softmax(x) },
    layer_norm: { layerNorm },
    total,
    conv: { conv },
    attention: { attention },
    mlp_sgd: { sgd },
  };
}

export async function ways({ threads, program, options, constants, has_state }, inputs) {
  const tf = await start(threads);
  if (!(await tf.setBackend("wasm"))) throw new Error("TF.js cannot start its Wasm back end");
  // Convolutions have their channels last here. The conversions are not timed.
  const reorder = (x, order) => (program === "conv" ? tf.transpose(x, order) : x);

  function prepare(run) {
    const args = mapTree(({ data, shape, dtype }) => tf.tensor(data, shape, dtype), inputs);
    args.splice(0, 2, ...args.slice(0, 2).map((x, i) => reorder(x, i ? [2, 3, 1, 0] : [0, 2, 3, 1])));
    return {
      call() {
        const result = tf.tidy(() => run(...args));
        if (has_state) tf.dispose(args.splice(0, 1, result[0]));
        return result;
      },
      release: (result) => tf.dispose(has_state ? result[1] : result),
      read: (result) => leaves(result).map((x) => reorder(x, [0, 3, 1, 2]).dataSync()),
    };
  }
  const runs = Object.entries(programs(tf, options, constants, inputs)[program] ?? {});
  return Object.fromEntries(runs.map(([name, run]) => [name, () => prepare(run)]));
}
