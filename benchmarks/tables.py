"""Each target's rows: those that the compiler is tuned on, and a second set that it never is."""

from __future__ import annotations

from benchmarks import workloads as w
from benchmarks.workloads import Row

_MLP = (128, 784, 512, 512, 10)
_GPT = (6, 6, 64, 65, 16, 256)
_GPT2 = (12, 12, 64, 50257, 1, 1024)
_OTHER_MLP = (200, 300, 1000, 250, 37)
_OTHER_GPT = (4, 8, 40, 1001, 12, 200)
_OTHER_DECODER = (8, 16, 64, 32003, 3, 700)

TUNED = {
    "wasm": [
        Row("matmul", "kernels", w.matmul, 1024, 1024, 1024),
        Row("matvec", "kernels", w.matvec, 4096, 4096),
        Row("gelu", "kernels", w.gelu_flat, 1 << 22),
        Row("softmax", "kernels", w.softmax, 4096, 1024),
        Row("layer-norm", "kernels", w.layer_norm, 4096, 768),
        Row("sum", "kernels", w.total, 1 << 24),
        Row("conv", "kernels", w.conv, 8, 64, 56, 64, 3, 1),
        Row("attention", "kernels", w.attention, 1, 12, 512, 64),
        Row("mlp-sgd", "steps", w.mlp_sgd, *_MLP),
        Row("dense", "extra", w.dense, 1024, 1024, 1024),
        Row("minilm", "extra", w.minilm, 1, 128, file="model"),
        Row("minilm-int8", "extra", w.minilm, 1, 128, file="model_quantized", precision="int8"),
    ],
    "cuda": [
        Row("matmul", "products", w.matmul, 4096, 4096, 4096),
        Row("matmul-tf32", "products", w.matmul, 4096, 4096, 4096, precision="tf32"),
        Row("matmul-bf16", "products", w.matmul, 4096, 4096, 4096, precision="bf16"),
        Row("attention-bf16", "products", w.attention, 8, 12, 1024, 64, precision="bf16"),
        Row("dense", "extra", w.dense, 4096, 4096, 4096),
        Row("gelu", "memory", w.gelu, 16384, 4096),
        Row("softmax", "memory", w.softmax, 16384, 4096),
        Row("layer-norm-vjp", "memory", w.layer_norm_vjp, 16384, 1024),
        Row("sum", "memory", w.total, 1 << 28),
        Row("mlp-adam", "steps", w.mlp_adam, *_MLP),
        Row("gpt-adam-tf32", "steps", w.gpt_adam, *_GPT, precision="tf32"),
        Row("decode", "steps", w.gpt_decode, *_GPT2),
        Row("decode-bf16", "steps", w.gpt_decode, *_GPT2, precision="bf16"),
        Row("lstm", "steps", w.lstm, 256, 32, 256),
    ],
    "webgpu": [
        Row("matmul", "kernels", w.matmul, 4096, 4096, 4096),
        Row("gelu", "kernels", w.gelu, 16384, 4096),
        Row("softmax", "kernels", w.softmax, 16384, 4096),
        Row("layer-norm", "kernels", w.layer_norm, 16384, 1024),
        Row("layer-norm-vjp", "steps", w.layer_norm_vjp, 16384, 1024),
        Row("mlp-adam", "steps", w.mlp_adam, *_MLP),
        Row("dense", "extra", w.dense, 4096, 4096, 4096),
        Row("conv", "extra", w.conv, 32, 64, 56, 64, 3, 1),
        Row("attention", "extra", w.attention, 8, 12, 1024, 64),
        Row("gpt-adam", "extra", w.gpt_adam, *_GPT),
        Row("decode", "extra", w.gpt_decode, *_GPT2),
        Row("matmul-f16", "extra", w.matmul, 4096, 4096, 4096, precision="f16"),
        Row("gelu-f16", "extra", w.gelu, 16384, 4096, precision="f16"),
        Row("decode-f16", "extra", w.gpt_decode, *_GPT2, precision="f16"),
    ],
}

MEMORY = [
    Row("gpt-adam", "steps", w.gpt_adam, *_GPT),
    Row("mlp-adam", "steps", w.mlp_adam, *_MLP),
    Row("decode", "steps", w.gpt_decode, *_GPT2),
    *(Row(f"attention-{n}", "kernels", w.attention, 1, 12, n, 64) for n in (512, 2048, 8192)),
]

UNTUNED = {
    "wasm": [
        Row("matmul-odd", "kernels", w.matmul, 517, 1001, 771),
        Row("matmul-skinny", "kernels", w.matmul, 7, 2000, 3000),
        Row("matmul-tiny", "kernels", w.matmul, 33, 47, 29),
        Row("matmul-batched", "kernels", w.matmul, 100, 72, 90, 48),
        Row("matmul-transposed", "kernels", w.matmul, 600, 900, 500, transposed="b"),
        Row("matvec", "kernels", w.matvec, 3001, 1777),
        Row("gelu", "kernels", w.gelu, 1237, 1531),
        Row("softmax", "kernels", w.softmax, 30011, 77),
        Row("layer-norm", "kernels", w.layer_norm, 1001, 1283),
        Row("column-sums", "kernels", w.column_sums, 5003, 1201),
        Row("conv", "kernels", w.conv, 3, 24, 61, 40, 5, 2),
        Row("attention", "kernels", w.attention, 3, 5, 203, 40),
        Row("mlp-sgd", "steps", w.mlp_sgd, *_OTHER_MLP),
    ],
    "cuda": [
        Row("matmul-odd", "products", w.matmul, 3001, 2777, 3333),
        Row("matmul-skinny", "products", w.matmul, 24, 5000, 7000),
        Row("matmul-tiny", "products", w.matmul, 33, 47, 29),
        Row("matmul-batched-tf32", "products", w.matmul, 500, 200, 600, 48, precision="tf32"),
        Row(
            "matmul-transposed-bf16",
            "products",
            w.matmul,
            *(3000, 5000, 2200),
            precision="bf16",
            transposed="b",
        ),
        Row("attention-bf16", "products", w.attention, 5, 10, 1400, 128, precision="bf16"),
        Row("gelu", "memory", w.gelu, 10007, 3001),
        Row("softmax", "memory", w.softmax, 100003, 333),
        Row("layer-norm-vjp", "memory", w.layer_norm_vjp, 9001, 1600),
        Row("column-sums", "memory", w.column_sums, 50021, 2001),
        Row("mlp-adam", "steps", w.mlp_adam, *_OTHER_MLP),
        Row("gpt-adam-tf32", "steps", w.gpt_adam, *_OTHER_GPT, precision="tf32"),
        Row("decode", "steps", w.gpt_decode, *_OTHER_DECODER),
        Row("decode-bf16", "steps", w.gpt_decode, *_OTHER_DECODER, precision="bf16"),
        Row("lstm", "steps", w.lstm, 150, 20, 320),
    ],
    "webgpu": [
        Row("matmul-odd", "kernels", w.matmul, 3001, 2777, 3333),
        Row("matmul-skinny", "kernels", w.matmul, 24, 5000, 6000),
        Row("matmul-tiny", "kernels", w.matmul, 33, 47, 29),
        Row("matmul-batched", "kernels", w.matmul, 500, 200, 600, 48),
        Row("matmul-transposed", "kernels", w.matmul, 3000, 5000, 2200, transposed="b"),
        Row("gelu", "kernels", w.gelu, 10007, 3001),
        Row("softmax", "kernels", w.softmax, 100003, 333),
        Row("layer-norm", "kernels", w.layer_norm, 9001, 1600),
        Row("layer-norm-vjp", "steps", w.layer_norm_vjp, 9001, 1600),
        Row("mlp-adam", "steps", w.mlp_adam, *_OTHER_MLP),
        Row("conv", "extra", w.conv, 20, 24, 121, 40, 5, 2),
        Row("attention", "extra", w.attention, 5, 10, 700, 40),
        Row("gpt-adam", "extra", w.gpt_adam, *_OTHER_GPT),
        Row("decode", "extra", w.gpt_decode, *_OTHER_DECODER),
    ],
}
