"""The JavaScript interface of an export, on each host."""

import json
import shutil
from collections import namedtuple

import numpy as np
import pytest
from safetensors.numpy import load as load_safetensors

import stepwell as sw
import stepwell.numpy as jnp
from stepwell import web

Pair = namedtuple("Pair", ["low", "high"])
TABLE = np.arange(300, dtype="f4")
STATE = {"total": np.zeros(4, "f4"), "extra": [np.int32(0), None, np.array([True, False, True])]}
X = np.ones(4, "f4")


def add(state, x):
    """Also returns the old total, which may be left in the memory that the state had."""
    count, _, flags = state["extra"]
    return {"total": state["total"] + x, "extra": [count + 1, None, ~flags]}, state["total"]


def nested(state, batch, scale):
    x = batch["x"] * scale + jnp.asarray(TABLE)[batch["at"][0]]
    return {"range": Pair(x.min(), x.max()), "rest": (x + jnp.array([1.0, 2, 3, 4]), None, [])}


def collatz(state, n):
    def step(carry):
        n, count = carry
        return sw.lax.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), count + 1

    return sw.lax.while_loop(lambda carry: carry[0] > 1, step, (n, 0))[1]


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    def scale(state, x):
        return x * 2 + state["total"][0]

    functions = {
        "add": web.Function(add, X, updates_state=True),
        "scale": [web.Function(scale, np.ones(n, "f4")) for n in (4, 0, 2**19)],
        "nested": web.Function(nested, {"x": X, "at": [np.int32(0)]}, 1.0),
        "collatz": web.Function(collatz, 6),
    }
    return web.export(tmp_path_factory.mktemp("site"), state=STATE, functions=functions)


def test_the_model_says_what_it_got(host, site):
    body = "const { device, features } = await load(); return [device, features.threads];"
    assert host(site, body) == [host.device, 2 if host.has_threads else 1]


def test_results_are_nested_as_in_python(host, site):
    body = "return (await load()).nested({ x: Float32Array.of(1, 2, 3, 4), at: [290] }, 2);"
    expected = {"range": {"low": [292], "high": [298]}, "rest": [[293, 296, 299, 302], None, []]}
    assert host(site, body) == expected


def test_a_variant_is_chosen_by_length_and_shares_the_state(host, site):
    body = """
      const model = await load();
      await model.add(Float32Array.of(5, 0, 0, 0));
      const large = await model.scale(Float32Array.from({ length: 2 ** 19 }, (_, i) => i));
      const small = await model.scale(Float32Array.of(9, 1, 2, 3, 4).subarray(1));
      return [small, await model.scale(new Float32Array()), large.every((y, i) => y === 2 * i + 5)];
    """
    assert host(site, body) == [[7, 9, 11, 13], [], True]


def test_overlapping_calls_run_in_order_on_the_inputs_they_were_given(host, site):
    body = """
      const model = await load(), x = new Float32Array(4), calls = [];
      for (let i = 1; i <= 5; i++) {
        calls.push(model.add(x.fill(i)), model.collatz(26 + i), failure(model.add()));
      }
      calls.push(model.getState(), model.dispose());
      return Promise.all(calls);
    """
    *answers, state, _ = host(site, body)
    assert answers[0::3] == [[total] * 4 for total in (0, 1, 3, 6, 10)]
    assert answers[1::3] == [[111], [18], [18], [18], [106]]
    assert state == {"total": [15] * 4, "extra": [[5], None, [0, 1, 0]]}


def test_arrays_stay_on_the_device(host, site):
    body = """
      const model = await load(), x = await model.upload(Float32Array.of(1, 2, 3, 4));
      const olds = [];
      for (let i = 0; i < 3; i++) olds.push(await model.add.onDevice(x));
      const y = await model.scale.onDevice(olds[2]), z = model.scale(y);
      y.dispose();
      await model.upload(new Float32Array(4));
      await model.synchronize();
      return [await Promise.all([x, ...olds].map((a) => a.read())), await z, y.shape,
        await failure(y.read()), await failure(model.scale(y)),
        await failure((await load()).add(x))];
    """
    arrays, z, shape, *errors = host(site, body)
    assert arrays == [[1, 2, 3, 4], [0, 0, 0, 0], [1, 2, 3, 4], [2, 4, 6, 8]]
    assert (z, shape) == ([17, 25, 33, 41], [4])
    assert all("disposed" in message for message in errors)


def test_the_state_is_replaced_saved_and_restored(host, site):
    body = """
      const model = await load();
      await model.setState({ total: Float32Array.of(1, 2, 3, 4) });
      const saved = await model.saveState();
      await model.add(new Float32Array(4).fill(1));
      const error = await failure(model.loadState(saved.slice(0, saved.size - 1)));
      const states = [await model.getState()];
      for (const source of [saved, "weights.safetensors"]) {
        await model.loadState(source);
        states.push(await model.getState());
      }
      return [new Uint8Array(await saved.arrayBuffer()), error, states];
    """
    saved, error, states = host(site, body)
    tensors = {name: x.tolist() for name, x in load_safetensors(bytes(saved)).items()}
    assert tensors == {"total": [1, 2, 3, 4], "extra.0": 0, "extra.2": [True, False, True]}
    assert "truncated" in error
    assert [state["total"] for state in states] == [[2, 3, 4, 5], [1, 2, 3, 4], [0, 0, 0, 0]]
    assert [state["extra"][0] for state in states] == [[1], [0], [0]]


@pytest.fixture(scope="session")
def halves(tmp_path_factory):
    """Only `double` has a shader with f16."""
    x = np.arange(5, dtype="f2")
    functions = {
        "swap": web.Function(lambda state, x: (x, state), x, updates_state=True),
        "double": web.Function(lambda state, x: x + x, x),
        "count": web.Function(lambda state, x: x + 1, x.view("u2")),
    }
    return web.export(tmp_path_factory.mktemp("halves"), state=x, functions=functions)


def bits(*numbers):
    return np.array(numbers, "f2").view("u2").tolist()


def test_a_device_array_of_float16_is_told_from_other_bits(host, halves):
    body = f"""
      const model = await load(), x = Uint16Array.from({bits(1, -0.0, 3, 40000, 6e-8)});
      const y = await model.double.onDevice(await model.upload(x, "float16"));
      return [await y.read(), await failure(model.double(await model.upload(x))),
        await failure(model.count(y))];
    """
    doubled, unnamed, misused = host(halves, body)
    assert doubled == bits(2, -0.0, 6, np.inf, 12e-8)
    assert 'x must hold float16: upload(bits, "float16")' in unnamed
    assert "x must not hold float16" in misused


@pytest.mark.slow
@pytest.mark.parametrize("is_offered", [True, False])
def test_float16_takes_two_bytes_where_f16_is_offered(gpu_page, halves, is_offered):
    """SwiftShader lacks the feature, so the page is told otherwise, and only moves such arrays."""
    body = f"""
      const {{ requestDevice }} = GPUAdapter.prototype;
      let required;
      GPUSupportedFeatures.prototype.has = (name) => name === "shader-f16" && {int(is_offered)};
      GPUAdapter.prototype.requestDevice = function (options) {{
        return (required = options.requiredFeatures), requestDevice.call(this);
      }};
      const model = await load(), large = await model.upload(new Uint16Array(1024), "float16");
      const old = await model.swap(Uint16Array.of(9, 8, 7, 6, 5, 4).subarray(1));
      return [model.features.f16, required, large.gpuBuffers[0].size, old, await model.getState()];
    """
    got = [True, ["shader-f16"], 2048] if is_offered else [False, [], 4096]
    assert gpu_page(halves, body) == [*got, bits(0, 1, 2, 3, 4), [8, 7, 6, 5, 4]]


@pytest.mark.slow
@pytest.mark.parametrize("is_offered", [True, False])
def test_higher_limits_are_asked_for_only_where_they_are_offered(gpu_page, tmp_path, is_offered):
    def run(x, *weights):
        return sum(weights, x)

    site = web.export(tmp_path, functions={"run": web.Function(run, *[X] * 9)}, devices=["webgpu"])
    body = f"""
      Object.defineProperty(GPUAdapter.prototype, "limits", {{
        value: {{ maxStorageBuffersPerShaderStage: {10 if is_offered else 8} }},
      }});
      const model = await load();
      const arrays = Array.from("123456789", (n) => new Float32Array(4).fill(n));
      return [model.gpu.limits.maxStorageBuffersPerShaderStage, await model.run(...arrays)];
    """
    assert gpu_page(site, body) == [10 if is_offered else 8, [45] * 4]


@pytest.mark.slow
def test_calls_do_not_run_far_ahead_of_the_gpu(gpu_page, site):
    body = """
      const model = await load(), x = await model.upload(new Float32Array(4).fill(1));
      let calls = 0, resume;
      const stalled = new Promise((resolve) => (resume = resolve));
      model.gpu.queue.onSubmittedWorkDone = () => stalled;
      const all = (async () => {
        for (; calls < 200; calls++) await model.add.onDevice(x);
      })();
      await new Promise((resolve) => setTimeout(resolve, 1000));
      const ahead = calls;
      await (resume(), all);
      return [ahead, (await model.getState()).total];
    """
    ahead, total = gpu_page(site, body)
    assert ahead <= 64 and total == [200] * 4


def test_loading_reports_progress(host, site):
    body = "const seen = []; await load({ onProgress: (p) => seen.push(p) }); return seen.at(-1);"
    total = sum((site / f"{name}.safetensors").stat().st_size for name in ("weights", "constants"))
    assert host(site, body) == {"loaded": total, "total": total}


def test_mistakes_reject_with_their_cause(host, site):
    mistakes = {
        "model.add(new Float32Array(5))": "add: x must be Float32Array(4), for shape [4], "
        "but is Float32Array(5)",
        "model.add(new Float64Array(4))": "but is Float64Array(4)",
        "model.add([1, 2, 3, 4])": "but is a plain array of 4",
        "model.add(x, x)": "expected 1 arguments, but got 2",
        "model.scale(new Float32Array(1))": "; or x must be Float32Array(524288)",
        "model.collatz(1.5)": "n must be Int32Array(1), for shape [], but is 1.5",
        "model.collatz(2 ** 31)": "but is 2147483648",
        "model.nested({ x }, 1)": "batch.at.0 must be Int32Array(1), for shape [], but is undef",
        "model.nested({ x, at: [1, 2] }, 1)": "expected a list of 1 in batch",
        "model.setState({ totl: x })": "but found an object with keys [totl]",
        "model.setState({ total: 1 })": "setState: total must be Float32Array(4)",
        "model.loadState(new Uint8Array(99).fill(65))": "not in the safetensors format",
        "model.loadState('constants.safetensors')": "but is missing",
        "model.upload([1])": "expected a typed array",
        "model.upload(x, 'float16')": 'the only type to name is "float16", for a Uint16Array',
        "load({ device: 'cuda' })": "device must be webgpu or wasm, but is cuda",
        "load({ threads: 0 })": "threads must be a positive integer, but is 0",
        "load({ thread: 2 })": "no option thread",
        "model.dispose().then(() => model.add(x))": "the model has been disposed",
        "model.getState()": "the model has been disposed",
    }
    if host.device == "wasm":
        mistakes["load({ device: 'webgpu' })"] = "there is no WebGPU adapter"
    calls = ", ".join(f"await failure({call})" for call in mistakes)
    body = f"const model = await load(), x = new Float32Array(4); return [{calls}];"
    for expected, message in zip(mistakes.values(), host(site, body), strict=True):
        assert expected in message


@pytest.mark.parametrize("pattern", ["weights.safetensors", "kernels*", "w*.json"])
def test_a_damaged_file_is_named(host, site, tmp_path, pattern):
    damaged = list(shutil.copytree(site, tmp_path / "copy").glob(pattern))
    for path in damaged:
        path.write_bytes(path.read_bytes()[:-3])
    truncated = host(tmp_path / "copy", "return failure(load());")
    for path in damaged:
        path.unlink()
    missing = host(tmp_path / "copy", "return failure(load());")
    assert "truncated" in truncated
    assert "404" in missing or "no such file" in missing
    assert all(any(path.name in message for path in damaged) for message in (truncated, missing))


def test_a_failed_load_ends_its_downloads(host, site):
    body = """
      let cancel;
      const cancelled = new Promise((resolve) => (cancel = () => resolve("cancelled")));
      globalThis.fetch = async () => new Response(new ReadableStream({ cancel }));
      globalThis.process && (process.getBuiltinModule = null);
      await failure(load({ device: "absent" }));
      return Promise.race([cancelled, new Promise((resolve) => setTimeout(resolve, 1000))]);
    """
    assert host(site, body) == "cancelled"


def test_memory_is_flat_over_many_calls(host, site):
    body = """
      const model = await load(), x = new Float32Array(4).fill(1), counts = [];
      let made = 0;
      for (const name of model.gpu ? ["createBuffer", "createBindGroup"] : []) {
        const create = model.gpu[name].bind(model.gpu);
        model.gpu[name] = (descriptor) => (made++, create(descriptor));
      }
      for (const calls of [100, 10000]) {
        for (let i = 0; i < calls; i++) {
          if (i % 20) (await model.add.onDevice(x)).dispose();
          else await model.add(x);
        }
        globalThis.gc?.();
        counts.push([model.reservedBytes, made, globalThis.process?.memoryUsage().heapUsed ?? 0]);
      }
      return [counts, (await model.getState()).total[0]];
    """
    (early, late), total = host(site, body)
    assert total == 10100
    assert late[:2] == early[:2]
    assert late[2] - early[2] < 10000 * 64


def test_forgotten_device_arrays_are_reused(node, site):
    body = """
      const model = await load(), x = new Float32Array(2 ** 19);
      for (let i = 0; i < 20; i++) {
        await model.scale.onDevice(x);
        gc();
        await new Promise((resolve) => setTimeout(resolve));
      }
      return model.reservedBytes / x.byteLength;
    """
    assert node(site, body) < 6


def test_wasm_runs_out_of_memory_and_goes_on(node, site):
    body = """
      const model = await load();
      const error = await failure(model.upload(new Uint8Array(2 ** 32 - 1)));
      return [error, await model.collatz(6)];
    """
    error, result = node(site, body)
    assert "out of memory: Wasm cannot have 4294967296 more bytes" in error
    assert result == [8]


def test_dispose_ends_the_threads(node, site):
    body = """
      let running = 0;
      process.on("worker", (worker) => (running++, worker.on("exit", () => running--)));
      const model = await load({ threads: 3 }), before = running;
      await model.dispose();
      return [before, running, model.reservedBytes];
    """
    assert node(site, body) == [2, 0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("host_name", ["webgpu", "software", "isolated", "plain"], indirect=True)
def test_a_page_fetches_one_back_end(host, site):
    body = """
      await load();
      // A file's entry may come a little after its last byte.
      const urls = () => performance.getEntriesByType("resource").map((entry) => entry.name);
      while (!urls().some((url) => url.includes("/kernels"))) {
        await new Promise((resolve) => setTimeout(resolve));
      }
      return urls();
    """
    names = [url.rpartition("/")[2] for url in host(site, body)]
    other = ("wasm", "worker") if host.device == "webgpu" else ("webgpu", "wgsl")
    assert sum(name.startswith("kernels") for name in names) == 1
    assert not [name for name in names if any(word in name for word in (*other, "recorded"))]


@pytest.mark.slow
def test_it_runs_in_a_worker(host, site, tmp_path):
    copy = shutil.copytree(site, tmp_path / "copy")
    (copy / "job.js").write_text("""
      import { load } from "./index.js";
      const model = await load({ threads: 2 });
      const y = await model.scale(new Float32Array(2 ** 19).fill(3));
      const parent = globalThis.process?.getBuiltinModule("worker_threads").parentPort ?? self;
      parent.postMessage([model.device, model.features.threads, y.every((x) => x === 6)]);
    """)
    body = """
      const threads = globalThis.process?.getBuiltinModule("worker_threads");
      return new Promise((resolve, reject) => threads
        ? new threads.Worker("./job.js", { execArgv: [] }).on("message", resolve)
        : Object.assign(new Worker("job.js", { type: "module" }),
            { onmessage: (event) => resolve(event.data), onerror: reject }));
    """
    assert host(copy, body) == [host.device, 2 if host.has_threads else 1, True]


@pytest.mark.slow
def test_a_kernel_is_compiled_once_and_only_for_its_own_function(gpu_page, site):
    body = """
      const { createComputePipelineAsync: create } = GPUDevice.prototype, counts = [];
      let count = 0;
      GPUDevice.prototype.createComputePipelineAsync = function (descriptor) {
        return count++, create.call(this, descriptor);
      };
      const model = await load(), x = new Float32Array(4);
      for (const call of [() => 0, () => model.add(x), ...Array(2).fill(() => model.collatz(6))]) {
        await call();
        counts.push(count);
      }
      return counts;
    """
    loaded, first, second, again = gpu_page(site, body)
    assert 0 < loaded == first < second == again


@pytest.mark.slow
def test_a_lost_gpu_rejects_calls(gpu_page, site):
    body = """
      const model = await load(), x = new Float32Array(4);
      const before = await model.collatz(6), during = failure(model.collatz(27));
      model.gpu.destroy();
      return [before, await during, await failure(model.add(x)), await failure(model.getState())];
    """
    before, *errors = gpu_page(site, body)
    assert before == [8]
    assert all("the GPU device was lost" in message for message in errors)


@pytest.mark.slow
def test_a_full_gpu_rejects_loading(gpu_page, site):
    body = """
      GPUDevice.prototype.popErrorScope = async () => new GPUOutOfMemoryError("full");
      return failure(load());
    """
    assert "out of memory: the GPU cannot give" in gpu_page(site, body)


@pytest.mark.slow
def test_names_stay_text(host, tmp_path):
    names = [
        "__proto__",
        "a b",
        '"; throw 1; //',
        "</script>",
        "*/ `${0}` \\",
        "é\n\u2028",
        "toString",
    ]
    state = {name: np.float32(n) for n, name in enumerate(names)}

    def double(state, class_):
        return {name: state[name] + class_[name] for name in names}

    web.export(tmp_path, state=state, functions=dict.fromkeys(names, web.Function(double, state)))
    body = f"""
      const model = await load();
      await model.loadState(await model.saveState());
      const state = await model.getState();
      return Promise.all({json.dumps(names)}.map((name) => model[name](state)));
    """
    assert host(tmp_path, body) == [{name: [2 * n] for n, name in enumerate(names)}] * len(names)
    assert "</script>" not in (tmp_path / "index.js").read_text()
