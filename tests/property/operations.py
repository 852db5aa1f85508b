"""Drawing programs. Each rule adds one operation to a scope, with what that needs around it."""

import math

import stepwell as sw
from tests.property.attention import attention
from tests.property.programs import Program
from tests.property.scopes import Draft, Scope

SMOOTH = [
    *(f"jnp.{name}({{}})" for name in ["tanh", "sin", "cos", "tan", "exp", "expm1", "square"]),
    *(f"jnp.{name}(jnp.abs({{}}) + 0.25)" for name in ["log", "log1p", "sqrt", "reciprocal"]),
    *(f"nn.{name}({{}})" for name in ["relu", "sigmoid", "silu", "softplus"]),
    "nn.gelu({}, approximate=False)",  # JAX's approximate form cancels for negative arguments.
    *["lax.erf({})", "lax.erfc({})", "lax.rsqrt({0} * {0} + 1)", "{} * 0.5", "1 - {}", "{} / 3"],
]
ROUGH = [f"jnp.{name}({{}})" for name in ["floor", "ceil", "round", "trunc", "isnan", "isfinite"]]
ROUGH += ["jnp.log({})", "jnp.sqrt({})", "{} * 0.0", "{} + 0.0", "{0} - {0}", "1 / {}"]
NUMERIC = ["-{}", "jnp.abs({})", "jnp.sign({})", "{} ** 2", "jnp.clip({}, 1, 3)", "({} + 1) * 3"]
UNARY = {
    "f": SMOOTH * 2 + ROUGH + NUMERIC,
    "i": [*NUMERIC, "~{}", "lax.population_count({})", "lax.clz({})", "{} // 3", "{} % 4"],
    "b": ["~{}"],
}
ORDERED = ["jnp.maximum({}, {})", "jnp.minimum({}, {})", "{} < {}", "{} >= {}", "{} == {}"]
ARITHMETIC = ["{} + {}", "{} - {}", "{} * {}"]
BITWISE = ["{} & {}", "{} | {}", "{} ^ {}"]
BINARY = {
    "f": [
        *ORDERED,
        *ARITHMETIC * 4,
        *["{} / {}", "jnp.arctan2({}, {})", "(jnp.abs({}) + 0.5) ** {}", "jnp.fmod({}, {})"],
    ],
    "i": ORDERED + ARITHMETIC + BITWISE + ["{} << {}", "{} >> {}", "{} // {}", "{} % {}"],
    "b": ORDERED + BITWISE,
}
PRECISIONS = [None, None, "highest", "tensorfloat32", "tensorfloat32", "bfloat16"]


def _for_kind(table, x):
    return table[x.kind.replace("u", "i")]


def unary(s, r):
    x = s.pick()
    return s.let(r.choice(_for_kind(UNARY, x)).format(x))


def binary(s, r):
    x = s.pick()
    return s.let(r.choice(_for_kind(BINARY, x)).format(*r.sample([x, s.beside(x)], 2)))


def select(s, r):
    x = s.pick()
    mask = s.beside(x, "bool")
    if x.ndim and r.chance(0.4):
        mask = f"jnp.arange({x.shape[-1]}) {r.choice(['<', '>=', '% 3 =='])} {r.randint(0, 5)}"
    return s.let(f"jnp.where({mask}, {x}, {s.beside(x)})")


def convert(s, r):
    x = s.pick()
    twin = {"float32": "int32", "float16": "uint16", "int8": "uint8", "int64": "uint64"}
    if x.dtype in twin and r.chance(0.2):
        return s.let(f"lax.bitcast_convert_type({x}, {twin[x.dtype]!r})")
    return s.let(f"{x}.astype({r.dtype()!r})")


def complex_arithmetic(s, r):
    x = s.cast(s.pick("f"), "float32")
    z, w = (f"lax.complex({a}, {s.operand(x.shape, x.dtype)})" for a in (x, x))
    form = r.choice(["({} * {}).real", "jnp.abs({} - {}.conj())", "(jnp.exp({}) + {}).imag"])
    return s.let(form.format(z, w))


def reshape(s, r):
    x = s.pick()
    shape, rest = [], math.prod(x.shape)
    for _ in range(r.randint(0, 3)):
        shape.append(r.choice([n for n in range(1, 70) if rest % n == 0]))
        rest //= shape[-1]
    return s.let(f"{x}.reshape({r.sample([*shape, rest], len(shape) + 1)})")


def transpose(s, r):
    x = s.pick(ranks=range(2, 6))
    return s.let(f"{x}.transpose({r.sample(range(x.ndim), x.ndim)})")


def broadcast(s, r):
    x = s.pick(ranks=range(4))
    axis, count = r.randint(0, x.ndim), r.size(9)
    if axis < x.ndim and r.chance(0.4):
        return s.let(f"jnp.repeat({x}, {count}, {axis})")
    shape = (*x.shape[:axis], count, *x.shape[axis:])
    return s.let(f"jnp.broadcast_to(jnp.expand_dims({x}, {axis}), {shape})")


def _with_axis(s, r, kinds="fiub", **options):
    x = s.pick(kinds, range(1, 6), **options)
    return x, r.randrange(x.ndim)


def _resized(x, axis, size):
    return (*x.shape[:axis], size, *x.shape[axis + 1 :])


def slice_(s, r):
    x, axis = _with_axis(s, r)
    n = x.shape[axis]
    part = f"{r.randint(0, n // 2)}:{r.randint(n // 2, n)}:{r.choice([1, 1, 2, 3])}"
    part = r.choice([part, part, "::-1", "::-2", "1:", r.randrange(n) if n else ":"])
    return s.let(r.choice([f"{x}[{':, ' * axis}{part}]"] * 4 + [f"jnp.roll({x}, 3, {axis})"]))


def pad(s, r):
    x, _ = _with_axis(s, r)
    amounts = [
        (r.randint(-min(n // 2, 2), 3), r.randint(-min(n // 2, 2), 3), r.choice([0, 0, 0, 1, 2]))
        if r.chance(0.6)
        else (0, 0, 0)
        for n in x.shape
    ]
    fill = r.choice([f"jnp.zeros((), {x.dtype!r})", s.operand((), x.dtype)])
    return s.let(f"lax.pad({x}, {fill}, {amounts})")


def concatenate(s, r):
    x, axis = _with_axis(s, r)
    sizes = [r.choice([x.shape[axis], r.size(5)]) for _ in range(r.choice([1, 1, 2, 5]))]
    parts = [x.name, *(s.operand(_resized(x, axis, n), x.dtype).name for n in sizes)]
    return s.let(f"jnp.concatenate([{', '.join(r.sample(parts, len(parts)))}], {axis})")


def gather(s, r):
    x, axis = _with_axis(s, r, filled=True)
    places = range(-x.shape[axis] - 1, x.shape[axis] + 2)
    if r.chance(0.3):
        index = r.input(_resized(x, axis, r.size(9)), "int32", places)
        return s.let(f"jnp.take_along_axis({x}, {index}, {axis}, mode='clip')")
    index = r.input(r.shape(r.randint(0, 2 if x.ndim < 4 else 1), 17), "int32", places)
    mode = r.choice(["mode='clip'", "mode='fill', fill_value=1"])
    return s.let(f"{x}.at[{':, ' * axis}{index}].get({mode})")


def scatter(s, r):
    x, axis = _with_axis(s, r, "fiu", filled=True)
    kind, places = r.choice(["set", "add", "add", "max", "min"]), range(x.shape[axis] + 2)
    # Which of two updates to one place is set last is not specified.
    count = r.size(min(len(places), 33) if kind == "set" else 33)
    index, updates = r.input([count], "int32", places), s.operand(_resized(x, axis, count), x.dtype)
    return s.let(f"{x}.at[{':, ' * axis}{index}].{kind}({updates}, mode='drop')")


def dynamic_slice(s, r):
    x, _ = _with_axis(s, r)
    sizes = [r.choice([n, r.randint(min(n, 1), n)]) for n in x.shape]
    starts = ", ".join(r.input((), "int32", range(-1, n + 2)).name for n in x.shape)
    if r.chance(0.5):
        return s.let(f"lax.dynamic_slice({x}, [{starts}], {sizes})")
    return s.let(f"lax.dynamic_update_slice({x}, {s.operand(sizes, x.dtype)}, [{starts}])")


def reduce(s, r):
    x, _ = _with_axis(s, r)
    axes = r.subset(range(x.ndim), 1)
    names = ["sum", "sum", "sum", "prod", "any", "all"]
    if all(x.shape):
        names += ["max", "min", "argmax", "argmin"] + ["mean", "var", "max"] * (x.kind == "f")
    name = r.choice(names)
    axes = axes[0] if name.startswith("arg") else axes
    return s.let(f"jnp.{name}({x}, {axes}, keepdims={r.chance(0.5)})")


def normalise(s, r):
    x, axis = _with_axis(s, r, "f", filled=True)
    forms = ["nn.softmax({}, {})", "nn.log_softmax({}, {})", "nn.standardize({}, {})"]
    return s.let(r.choice([*forms, "{0} - {0}.mean({1}, keepdims=True)"]).format(x, axis))


def cumulative(s, r):
    x, axis = _with_axis(s, r, "fiu")
    name = r.choice(["cumsum", "cumsum", "cummax", "cummin", "cumprod"])
    return s.let(f"lax.{name}({x}, {axis}, reverse={r.chance(0.3)})")


def sort(s, r):
    x, axis = _with_axis(s, r, "fiu")
    if r.chance(0.25):
        return s.let(f"lax.top_k({x}, {min(x.shape[-1], r.size(5))})[0]")
    return s.let(f"jnp.{r.choice(['sort', 'argsort'])}({x}, {axis}, descending={r.chance(0.3)})")


def _product_options(r, x):
    wide = {"f": "float32", "i": "int32", "u": "uint32"}[x.kind]
    is_widened = x.dtype[-2:] not in ("32", "64") and r.chance(0.6)
    precision = r.choice(PRECISIONS) if x.dtype == "float32" else None
    return f"precision={precision!r}" + f", preferred_element_type={wide!r}" * is_widened


def dot(s, r):
    x = s.pick("fffiu", range(1, 5))
    axes = r.sample(range(x.ndim), x.ndim)
    contracted = axes[: r.choice([0, 1, 1, 1, 1, 1, 2])]
    batch = [axis for axis in axes[len(contracted) :] if r.chance(0.25)]
    most = min(2**21 // max(math.prod(x.shape), 1), 130 if contracted else 5)
    rest = r.shape(r.choice([0, 1, 1, 1, 2]) if x.ndim < 4 else 1, most)
    sizes = [*(x.shape[axis] for axis in contracted + batch), *rest]
    order = r.sample(range(len(sizes)), len(sizes))
    y = s.operand([sizes[i] for i in order], x.dtype)
    places = [order.index(i) for i in range(len(contracted + batch))]
    numbers = (contracted, places[: len(contracted)]), (batch, places[len(contracted) :])
    return s.let(f"lax.dot_general({x}, {y}, {numbers}, {_product_options(r, x)})")


def matmul(s, r):
    """Sides that are long enough for register tiles and tensor cores."""
    m, k, n = (r.choice([9, 16, 17, 24, 33, 40, 64, 67, 72, 128, 136]) for _ in range(3))
    batch, dtype = r.choice([(), (), (), (2,), (3,)]), r.dtype("f")
    k = r.choice([k, k, k, 3, 264, 1031])

    def product():
        a, b = s.operand((*batch, m, k), dtype), s.operand((*r.choice([batch, ()]), k, n), dtype)
        a = s.let(r.choice(SMOOTH).format(a)) if r.chance(0.2) else a
        return s.let(f"jnp.matmul({a}, {b}, {_product_options(r, a)})")

    y = product()
    return s.let(f"{y} {r.choice('+*')} {product()}") if r.chance(0.2) else y


def conv(s, r):
    rank, groups, dtype = r.choice([1, 2, 2]), r.choice([1, 1, 1, 2, 3]), r.dtype("f")
    inputs, outputs = (r.choice([1, 2, 3, 8, 16]) for _ in range(2))
    space, window = ([r.randint(1, n) for _ in range(rank)] for n in (12, 3))
    axes, is_last = "HW"[:rank], r.chance(0.5)
    batch, features = r.randint(1, 3), groups * inputs
    x = s.operand((batch, *space, features) if is_last else (batch, features, *space), dtype)
    filters = r.input((groups * outputs, inputs, *window), dtype, r.choice(["normal", "quarters"]))
    layout = f"N{axes}C" if is_last else f"NC{axes}"
    strides, spread, dilations = ([r.choice([1, 1, 1, 2]) for _ in axes] for _ in range(3))
    padding = [(r.randint(0, 2), r.randint(0, 2)) for _ in axes]
    return s.let(
        f"lax.conv_general_dilated({x}, {filters}, {strides}, {padding}, {spread}, {dilations}, "
        f"{(layout, 'OI' + axes, layout)}, {groups}, {_product_options(r, x)})"
    )


def window(s, r):
    x, _ = _with_axis(s, r, "f", filled=True)
    sizes, strides = ([r.choice([1, 1, 2, 3]) for _ in x.shape] for _ in range(2))
    kind = r.choice(["0.0, lax.add", "-jnp.inf, lax.max", "jnp.inf, lax.min"])
    return s.let(
        f"lax.reduce_window({x}, {kind}, {sizes}, {strides}, {r.choice(['SAME', 'VALID'])!r})"
    )


# Operations that take functions.


def _body(s, like=None):
    """Fills a nested scope. The result depends on its last parameter."""
    x = s.visible[-1]
    y = grow(s, s.draft.randint(1, 3))
    if like is None:
        return y
    y, x = s.fitted(y, like), s.fitted(x, like)
    return s.let(f"{y} ^ {x}" if like.kind == "b" else f"{y} + {x}")


def scan(s, r):
    state, length = s.pick(), r.size(7)
    item = r.choice([state, s.pick(ranks=range(3))])
    items = s.operand((length, *item.shape), item.dtype)
    inner, x, carry = s.inner(item, state)
    new = _body(inner, state)
    f, source = inner.define([carry, x], f"{new}, {inner.pick(ranks=range(4))}")
    call = f"lax.scan({f}, {state}, {items}, reverse={r.chance(0.3)})"
    return s.let(f"{call}[{r.randint(0, 1)}]", source)


def loop(s, r):
    state = s.pick()
    inner, step, carry = s.inner(((), "int64" if r.x64 else "int32"), state)
    f, source = inner.define([step, carry], _body(inner, state))
    # A count that is not known makes a `while`, which has no reverse mode.
    count = r.size(5) if s.depth or r.chance(0.4) else r.input((), step.dtype, range(5))
    return s.let(f"lax.fori_loop(0, {count}, {f}, {state})", source)


def switch(s, r):
    x, branches = s.pick(), {}
    for _ in range(r.randint(2, 3)):
        inner, y = s.inner(x)
        branches.update([inner.define([y], _body(inner, x) if r.chance(0.8) else y)])
    index = r.choice([r.input((), "int32", range(-1, 4)), f"({x} > 0).sum() % 3"])
    return s.let(f"lax.switch({index}, [{', '.join(branches)}], {x})", *branches.values())


def vmap(s, r):
    x, axis = _with_axis(s, r)
    if x.shape[axis] > 17:
        x = s.let(f"{x}[{':, ' * axis}:5]")
    inner, y = s.inner((x.shape[:axis] + x.shape[axis + 1 :], x.dtype))
    result = _body(inner)
    f, source = inner.define([y], result)
    return s.let(f"sw.vmap({f}, {axis}, {r.randint(0, result.ndim)})({x})", source)


def derivative(s, r):
    x = s.pick("f")
    inner, y = s.inner(x)
    result = _body(inner)
    if result.kind != "f":
        result = inner.let(f"{inner.fitted(result, y)} * {y}")
    f, source = inner.define([y], result)
    wrapped = r.choice([f, f, f, f"sw.checkpoint({f})", f"sw.jit({f})"])
    if r.chance(0.3):
        return s.let(f"sw.jvp({wrapped}, [{x}], [{s.operand(x.shape, x.dtype)}])[1]", source)
    cotangent = s.operand(result.shape, result.dtype)
    return s.let(f"sw.vjp({wrapped}, {x})[1]({cotangent})[0]", source)


FLAT = {
    **{unary: 8, binary: 10, select: 2, convert: 3, complex_arithmetic: 0.5},
    **{reshape: 3, transpose: 3, broadcast: 2, slice_: 3, pad: 2, concatenate: 2},
    **{gather: 2, scatter: 2, dynamic_slice: 2, reduce: 6, normalise: 2, cumulative: 1, sort: 0.7},
    **{dot: 3, matmul: 1, conv: 1, window: 1},
}
NESTING = {scan: 1.5, loop: 1, switch: 1, vmap: 2, derivative: 4}


def grow(s, count):
    rules = FLAT | NESTING if s.depth < 2 else FLAT
    for rule in s.draft.choices(list(rules), list(rules.values()), k=count):
        result = rule(s, s.draft)
    return result


def draw(seed):
    """Of every eight seeds, one starts from attention and one from a product of matrices."""
    r = Draft(seed)
    s = Scope(r)
    with sw.enable_x64(r.x64):
        if seed % 8 == 0:
            # A masked position may hide a value that is not finite, or may not.
            r.values = [kind for kind in r.values if kind != "special"]
            results = attention(s, r)
        else:
            results = [matmul(s, r)] if seed % 8 == 4 else []
        count = r.randint(0, 2) if results else r.randint(2, 8)
        results += [grow(s, count)] if count else []
    results += r.sample(s.visible, min(r.choice([0, 1, 2, 3]), len(s.visible)))
    donated = frozenset(r.subset(r.inputs) if r.chance(0.4) else ())
    return Program(r.inputs, tuple(s.statements), tuple(x.name for x in results), donated, r.x64)
