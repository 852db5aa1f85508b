// programs.py again, in jax-js. An operation consumes its operands, and `.ref` lends one.

import * as jax from "./node_modules/@jax-js/jax/dist/index.js";
import { leaves, mapTree } from "./protocol.js";

const { lax, nn, numpy: np, tree } = jax;

function programs({ transposed = "", axis = null, stride, heads }, constants) {
  const { RATE, BETA1, BETA2, EPSILON, NORM_EPSILON } = constants;
  const mean = (x) => x.mean(-1, { keepdims: true });
  const turned = (x, name) => (transposed.includes(name) ? np.matrixTranspose(x) : x);
  const linear = (x, [weights, bias]) => np.matmul(x, weights).add(bias);
  const dense = (x, ...layer) => nn.relu(linear(x, layer));
  const attention = (q, k, v) => nn.dotProductAttention(q, k, v, { isCausal: true });

  function layerNorm(x, scale, bias) {
    const centred = x.ref.sub(mean(x));
    const inverse = np.reciprocal(np.sqrt(mean(np.square(centred.ref)).add(NORM_EPSILON)));
    return centred.mul(inverse).mul(scale).add(bias);
  }

  function layerNormVjp(x, scale, bias, cotangent) {
    const [y, pullBack] = jax.vjp(layerNorm, [x, scale, bias]);
    return [y, pullBack(cotangent)];
  }

  function conv(x, filters) {
    const pad = filters.shape[3] >> 1;
    return lax.convGeneralDilated(x, filters, [stride, stride], Array(2).fill([pad, pad]));
  }

  // The patches are made by a jit of their own, or else they would be fused into the product.
  function im2col() {
    const patches = jax.jit(
      (x, window) => {
        const [batch, channels, side] = x.shape;
        const [pad, out] = [window >> 1, Math.ceil(side / stride)];
        const margins = Array(2).fill([pad, pad + stride]);
        const padded = np.pad(x, [[0, 0], [0, 0], ...margins]);
        const span = (start) => [start, start + out * stride];
        const shifts = Array.from({ length: window ** 2 }, (_, i) =>
          padded.ref
            .slice([], [], span(Math.floor(i / window)), span(i % window))
            .reshape([batch, channels, out, stride, out, stride])
            .slice([], [], [], 0, [], 0),
        );
        return np.stack(shifts, 2).transpose([1, 2, 0, 3, 4]).reshape([-1, batch * out * out]);
      },
      { staticArgnums: [1] },
    );
    const product = jax.jit((filters, x) => np.matmul(filters.reshape([filters.shape[0], -1]), x));
    const batchFirst = jax.jit((y, batch) => y.reshape([y.shape[0], batch, -1]).transpose([1, 0, 2]), {
      staticArgnums: [1],
    });
    return (x, filters) => batchFirst(product(filters, patches(x, filters.shape[3])), x.shape[0]);
  }

  function headsFirst() {
    const move = jax.jit((x, order) => x.transpose(order), { staticArgnums: [1] });
    const attend = jax.jit((q, k, v) => {
      const [length, depth] = q.shape.slice(2);
      const seen = np.tri(length, length, 0, { dtype: np.bool });
      return np.matmul(nn.softmax(np.where(seen, np.matmul(q, k).mul(depth ** -0.5), -Infinity)), v);
    });
    const swap = (x) => move(x, [0, 2, 1, 3]);
    return (q, k, v) => swap(attend(swap(q), move(k, [0, 2, 3, 1]), swap(v)));
  }

  function crossEntropy(logits, labels) {
    const chosen = nn.oneHot(labels, logits.shape.at(-1));
    return nn.logSoftmax(logits).mul(chosen).sum(-1).mean().neg();
  }

  function mlpLoss(layers, x, labels) {
    for (const layer of layers.slice(0, -1)) x = dense(x, ...layer);
    return crossEntropy(linear(x, layers.at(-1)), labels);
  }

  function sgd(layers, ...batch) {
    const [loss, gradients] = jax.valueAndGrad(mlpLoss)(tree.ref(layers), ...batch);
    return [tree.map((p, g) => p.sub(g.mul(RATE)), layers, gradients), loss];
  }

  function adam(lossOf, [parameters, means, squares, count], ...batch) {
    const [loss, gradients] = jax.valueAndGrad(lossOf)(tree.ref(parameters), ...batch);
    const blend = (beta, x, y) => x.mul(beta).add(y.mul(1 - beta));
    count = count.add(1);
    means = tree.map((x, g) => blend(BETA1, x, g.ref), means, gradients);
    squares = tree.map((x, g) => blend(BETA2, x, np.square(g)), squares, gradients);
    const unbiased = (x, beta) => x.ref.div(np.subtract(1, np.exp(count.ref.mul(Math.log(beta)))));
    const update = (p, mean, square) =>
      p.sub(unbiased(mean, BETA1).mul(RATE).div(np.sqrt(unbiased(square, BETA2)).add(EPSILON)));
    return [[tree.map(update, parameters, means, squares), means, squares, count], loss];
  }

  function block([norm, qkv, out, secondNorm, up, down], x, heads, attend) {
    const parts = np.split(linear(layerNorm(x.ref, ...norm), qkv), 3, -1);
    const attended = attend(...parts.map((y) => y.reshape([...x.shape.slice(0, 2), heads, -1])));
    x = x.add(linear(attended.reshape(x.shape), out));
    return x.ref.add(linear(nn.gelu(linear(layerNorm(x, ...secondNorm), up)), down));
  }

  const logits = (x, norm, embedding) => np.matmul(layerNorm(x, ...norm), embedding.transpose());

  function gptLoss([embedding, positions, blocks, norm], tokens, labels) {
    let x = np.matmul(nn.oneHot(tokens, embedding.shape[0]), embedding.ref).add(positions);
    for (const weights of blocks) x = block(weights, x, heads, attention);
    return crossEntropy(logits(x, norm, embedding), labels);
  }

  // There is no update of a slice, so the new row is selected into each cache.
  function decode(caches, [embedding, positions, blocks, norm], tokens, position) {
    const places = np.arange(positions.shape[0]);
    const [isNew, mask] = [places.ref.equal(position.ref), places.lessEqual(position.ref)];
    const insert = (row, cache) => np.where(isNew.ref.reshape([-1, 1, 1]), row, cache);
    let x = embedding.ref.slice(tokens).add(positions.slice(position.reshape([1])));
    const updated = [];
    caches.forEach(([keys, values], i) => {
      x = block(blocks[i], x, keys.shape[2], (q, k, v) => {
        updated.push([insert(k, keys), insert(v, values)]);
        return nn.dotProductAttention(q, ...tree.ref(updated[i]), { mask: mask.ref });
      });
    });
    return [updated, logits(x, norm, embedding)];
  }

  const whole = (f) => ({ jit: jax.jit(f) });
  return {
    matmul: whole((a, b) => np.matmul(turned(a, "a"), turned(b, "b"))),
    dense: whole(dense),
    gelu: whole((x, a, b) => nn.gelu(x.mul(a).add(b))),
    softmax: whole((x) => nn.softmax(x)),
    layer_norm: whole(layerNorm),
    layer_norm_vjp: whole(layerNormVjp),
    total: whole((x) => x.sum(axis)),
    conv: { ...whole(conv), im2col: im2col() },
    attention: { ...whole(attention), "heads first": headsFirst() },
    mlp_sgd: whole(sgd),
    mlp_adam: whole((...args) => adam(mlpLoss, ...args)),
    gpt_adam: whole((...args) => adam(gptLoss, ...args)),
    gpt_decode: whole(decode),
  };
}

export async function ways({ device, threads, program, options, constants, has_state }, inputs) {
  // jax-js starts a worker for each core that this names. In Node it has none.
  Object.defineProperty(navigator, "hardwareConcurrency", { value: threads });
  await jax.init(device);
  jax.defaultDevice(device);

  function prepare(run) {
    const args = mapTree(({ data, shape, dtype }) => np.array(data, { shape, dtype }), inputs);
    return {
      // Arrays are lazy: work that nobody waits for is never submitted.
      async call() {
        const result = await jax.blockUntilReady(run(...tree.ref(args)));
        if (has_state) {
          tree.dispose(args[0]);
          args[0] = tree.ref(result[0]);
        }
        return result;
      },
      release: tree.dispose,
      wait: () => device === "webgpu" && jax.getWebGPUDevice().queue.onSubmittedWorkDone(),
      read: (result) => Promise.all(leaves(result).map((x) => x.ref.data())),
    };
  }
  const runs = Object.entries(programs(options, constants)[program] ?? {});
  return Object.fromEntries(runs.map(([name, run]) => [name, () => prepare(run)]));
}
