"""Drawing attention, in the many ways that it is written, and its derivatives."""

LENGTHS = (1, 3, 8, 9, 16, 17, 24, 31, 33, 40, 64, 67, 70, 130)
FEATURES = (8, 8, 9, 12, 16, 16) * 4 + (20, 20, 32, 33, 64)


def attention(s, r):
    """Its result, a tangent, or some of its gradients."""
    batch, shared, heads = r.choice([1, 1, 2]), r.choice([1, 1, 2]), r.choice([1, 1, 2, 3])
    keys = r.choice([*LENGTHS[3:], 300])
    queries = keys if r.chance(0.4) and keys < 300 else r.choice(LENGTHS)
    dtype, features = r.dtype("f"), r.choice(FEATURES)
    if r.chance(0.35):
        form = _library
        shapes = [(batch, queries, heads * shared, features), *[(batch, keys, heads, features)] * 2]
    else:
        form, outer = _written_out, r.choice([(), (heads,), (batch, heads)])
        sides = (queries, features), (keys, features), (keys, r.choice([features, *FEATURES]))
        shapes = [outer + side for side in sides]
    xs = [s.operand(shape, dtype) for shape in shapes]
    inner, *parameters = s.inner(*xs)
    y = form(inner, r, *parameters)
    f, source = inner.define(parameters, y)
    if dtype == "float32" and r.chance(0.5):
        source = (
            f"@sw.default_matmul_precision({r.choice(['tensorfloat32', 'bfloat16'])!r})\n{source}"
        )
    arguments = ", ".join(map(str, xs))
    if r.chance(0.55):
        return [s.let(f"{f}({arguments})", source)]
    if r.chance(0.15):
        tangents = ", ".join(r.input(x.shape, dtype).name for x in xs)
        return [s.let(f"sw.jvp({f}, [{arguments}], [{tangents}])[1]", source)]
    gradients = f"sw.vjp({f}, {arguments})[1]({r.input(y.shape, y.dtype)})"
    return [s.let(f"{gradients}[{i}]", source) for i in r.subset(range(3), 1)]


def _library(s, r, q, k, v):
    (batch, queries, heads, _), keys = q.shape, k.shape[1]
    scores = (r.choice([1, batch]), r.choice([1, heads]), r.choice([1, queries]), keys)
    options = {
        "is_causal": True,
        "scale": 0.25,
        "bias": r.input(scores, q.dtype),
        "mask": r.input(scores, "bool"),
        "local_window_size": (r.randint(0, 20), r.randint(0, 20)),
        "query_seq_lengths": r.input([batch], "int32", range(queries + 1)),
        "key_value_seq_lengths": r.input([batch], "int32", range(keys + 1)),
    }
    chosen = "".join(
        f", {name}={options[name]}" for name in r.sample(list(options), r.randint(0, 3))
    )
    return s.let(f"nn.dot_product_attention({q}, {k}, {v}{chosen})")


def _mask(r, queries, keys):
    row, column = f"jnp.arange({queries})[:, None]", f"jnp.arange({keys})"
    shift, place = r.randint(-20, 20), r.input((), "int32", range(-1, keys + 1))
    return r.choice(
        [
            f"jnp.tri({queries}, {keys}, dtype=bool)",
            f"jnp.tri({queries}, {keys}, {keys - queries}, dtype=bool)",
            f"({column} {r.choice(['<', '<=', '>', '>=', '!='])} {row} + {shift})",
            f"({column} {r.choice(['<', '>='])} {place})",
            f"({column} <= {row} + {place})",
            f"({row} < {place})",
            f"(jnp.abs({column} - {row}) < {abs(shift)})",
            f"({column} // 8 <= {row} // 8)",
            f"(2 * {column} <= 3 * {row} + {shift})",
            r.input((r.choice([1, queries]), keys), "bool"),
        ]
    )


def _written_out(s, r, q, k, v):
    queries, keys = q.shape[-2], k.shape[-2]
    products = [f"{q} @ {k}.mT / 4", f"({q} * 0.25) @ {k}.mT", f"({k} @ {q}.mT).mT * 0.3"]
    x = s.let(r.choice([*products, f"jnp.einsum('...qd,...kd->...qk', {q}, {k}) / 5.6"]))
    x = s.cast(x, "float32") if r.chance(0.3) else x
    if r.chance(0.25):
        x = s.let(r.choice([f"{x} + {s.beside(x)}", f"3 * jnp.tanh({x} / 3)", f"-{x}"]))
    for _ in range(r.choice([0, 1, 1, 1, 2])):
        mask = _mask(r, queries, keys)
        mask = f"{mask} {r.choice('&&|')} {_mask(r, queries, keys)}" if r.chance(0.3) else mask
        low = r.choice(["-jnp.inf", f"jnp.finfo({x.dtype!r}).min", "-1e4", "-jnp.inf"])
        low = "-1e9" if x.dtype != "float16" and r.chance(0.2) else low
        forms = [f"jnp.where({mask}, {x}, {low})"] * 3 + [f"jnp.where(~({mask}), {low}, {x})"]
        x = s.let(r.choice([*forms, f"{x} + jnp.where({mask}, 0, {low}).astype({x.dtype!r})"]))
    weights = f"jnp.exp({x} - lax.stop_gradient({x}.max(-1, keepdims=True)))"
    if r.chance(0.15):
        e = s.cast(s.let(weights), v.dtype)
        return s.let(f"{e} @ {v} / {e}.sum(-1, keepdims=True)")
    forms = [f"nn.softmax({x})"] * 6 + [
        f"nn.softmax({x}, -2)",
        f"nn.softmax({x}, where={_mask(r, queries, keys)})",
        f"jnp.exp(nn.log_softmax({x}))",
        f"jnp.exp({x} - nn.logsumexp({x}, -1, keepdims=True))",
        f"jnp.exp({x})",
        weights,
    ]
    p = s.let(r.choice(forms))
    if r.chance(0.2):
        p = s.let(f"jnp.where({_mask(r, queries, keys)}, {p} * 1.25, 0)")
    p = s.cast(p, v.dtype)
    return s.let(r.choice([f"{p} @ {v}"] * 4 + [f"({v}.mT @ {p}.mT).mT"]))
