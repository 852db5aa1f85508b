"""A call of each transform and each function on trees, against JAX.

How the transforms compose is tested in `tests/frontend/transforms`.
"""

import dataclasses

import numpy as np

from tests.frontend.library.cases import grouped, normal, rows_of

top, tree, registry = rows_of(""), rows_of("tree."), rows_of("tree_util.")

X, Y, M = normal(3), normal(3, seed=1), normal(3, 3)


def smooth(x, y):
    return (x * y.sum()) ** 2 / (1 + y * y)


def loss(x, y):
    return smooth(x, y).sum(), x - y


def transformed(function):
    """The `call` that transforms `function`, and applies the result."""
    return lambda module, transform, *xs, **keywords: transform(function, **keywords)(*xs)


def with_own_tangent(module, custom_jvp, x, **keywords):
    scaled = custom_jvp(lambda n, x: n * x, **keywords)
    scaled.defjvp(lambda n, xs, ts: (n * xs[0], ts[0] * xs[0]))
    return scaled(2, x)


def with_own_cotangent(module, custom_vjp, x, **keywords):
    scaled = custom_vjp(lambda n, x: n * x, **keywords)
    scaled.defvjp(lambda n, x: (n * x, x), lambda n, x, ct: (ct * x,))
    return scaled(2, x)


def pulled_back(module, vjp, x, y, **keywords):
    value, pull, aux = vjp(loss, x, y, **keywords)
    return pull(value), aux


def on_the_host(module, callback, x):
    return callback(np.sort, module.ShapeDtypeStruct(x.shape, x.dtype), x)


def within(module, context, setting, x):
    with context(module.devices()[0] if setting == "first" else setting):
        return x @ x


def of_a_tree(*leading):
    """The `call` that puts its arrays in a tree, which follows the `leading` arguments."""
    return lambda module, f, x, y, **keywords: f(*leading, {"b": [x, (y,)], "a": y}, **keywords)


def is_list(x):
    return isinstance(x, list)


def rebuilt(module, structure):
    return module.tree.unflatten(structure, [X * n for n in range(structure.num_leaves)])


def registered(module, register, x, y):
    @dataclasses.dataclass
    class Pair:
        first: object
        second: object

    if "dataclass" in register.__name__:
        register(Pair, data_fields=["second", "first"], meta_fields=[])
    else:
        register(Pair, lambda p: ((p.second, p.first), None), lambda _, xs: Pair(*xs[::-1]))
    return module.tree.leaves(module.tree.map(abs, Pair(x, y)))


GROUPS = {
    "transforms": [
        *top("jit", X, Y, call=transformed(smooth), grad=(0, 1)),
        *top("jit", X, 2, static_argnums=1, call=transformed(lambda x, n: x[:n]), grad=0),
        *top("checkpoint remat", X, Y, call=transformed(smooth), grad=(0, 1)),
        *top("grad value_and_grad", X, Y, argnums=1, has_aux=True, call=transformed(loss), grad=0),
        *top("jacfwd jacrev jacobian hessian", X, Y, argnums=1, call=transformed(smooth), grad=0),
        *top("vmap", M, Y, in_axes=(1, None), out_axes=1, call=transformed(smooth), grad=(0, 1)),
        *top("jvp", X, Y, call=lambda m, jvp, x, y: jvp(smooth, (x, y), (y, x)), grad=(0, 1)),
        *top("vjp", X, Y, has_aux=True, call=pulled_back, grad=(0, 1)),
        *top("linearize", X, Y, call=lambda m, f, x, y: f(smooth, x, y)[1](y, x), grad=(0, 1)),
        *top("linear_transpose", M, X, call=lambda m, f, a, x: f(lambda v: a @ v, x)(x), grad=0),
        *top("custom_jvp", X, nondiff_argnums=(0,), call=with_own_tangent, grad=0),
        *top("custom_vjp", X, nondiff_argnums=(0,), call=with_own_cotangent, grad=0),
        *top("eval_shape", smooth, M, Y, then=lambda m, like: np.ones(like.shape, like.dtype)),
    ],
    "the host": [
        *top("pure_callback", X, call=on_the_host),
        *top("device_put device_get block_until_ready", X, eager=True),
        *top("default_device", "first", M, call=within, eager=True),
        *top("default_matmul_precision", "highest", M, call=within, eager=True),
        *top("devices", then=lambda m, found: np.array(len(found) > 0)),
        *top("ShapeDtypeStruct", (2, 3), "int8", then=lambda m, x: np.ones(x.shape, x.dtype)),
        *top("enable_x64", False, M, call=within, eager=True),
    ],
    "trees": [
        *tree("leaves", X, Y, is_leaf=is_list, call=of_a_tree()),
        *tree("flatten", X, Y, call=of_a_tree(), then=lambda m, r: (r[0], rebuilt(m, r[1]))),
        *tree("structure", X, Y, is_leaf=is_list, call=of_a_tree(), then=rebuilt),
        *tree("unflatten", X, Y, call=lambda m, f, *xs: f(m.tree.structure({1: 0, 0: 0}), xs)),
        *tree("map", X, Y, call=of_a_tree(abs), grad=(0, 1)),
        *tree("map_with_path", X, Y, call=of_a_tree(lambda path, x: len(path) * x)),
        *tree("flatten_with_path", X, Y, call=of_a_tree(),
              then=lambda m, r: [len(path) * x for path, x in r[0]]),
        *tree("reduce", X, Y, initializer=1.0, call=of_a_tree(lambda total, x: 2 * total - x)),
        *registry("register_dataclass register_pytree_node", X, Y, call=registered),
    ],
}  # fmt: skip

test_group = grouped(GROUPS)
