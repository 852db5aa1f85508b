"""Optimizers, schedules and losses, against optax."""

import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell import layers, optim, random
from tests.frontend.library.cases import Case, grouped, lookup, normal

W, B, GRADIENTS = normal(2, 3), normal(3), normal(4, 2, 3)
COUNTS, RATE = np.array([0, 1, 2, 3, 5, 9, 10, 40], np.int32), np.array(0.1, np.float32)
LOGITS, KEPT = normal(3, 5) * 30, np.arange(15).reshape(3, 5) % 4 != 3
SHARES = np.random.default_rng(0).dirichlet(np.ones(5), 3).astype(np.float32)
LABELS = np.array([4, 0, 2], np.int32)


def run(module, make, w, b, gradients, *args, **keywords):
    """The parameters after some steps, and the state. Arguments that are tuples name calls."""

    def built(x):
        return lookup(module, f"optim.{x[0]}")(*x[1:]) if isinstance(x, tuple) else x

    def step(carry, g):
        params, state = carry
        updates, state = optimizer.update({"w": g, "b": g[0] * params["b"]}, state, params)
        return (lookup(module, "optim.apply_updates")(params, updates), state), None

    optimizer, params = make(*map(built, args), **keywords), {"w": w, "b": b}
    return module.lax.scan(step, (params, optimizer.init(params)), gradients)[0]


def steps(name, *args, grad=(), **keywords):
    return Case(f"optim.{name}", W, B, GRADIENTS, *args, call=run, grad=grad, **keywords)


def schedule(name, *args, **keywords):
    def call(module, make, counts, *args, **keywords):
        return module.vmap(make(*args, **keywords))(counts)

    return Case(f"optim.{name}", COUNTS, *args, call=call, atol=1e-7, **keywords)


def on_trees(name, *args, trees=1, **keywords):
    def call(module, function, w, b, *args, **keywords):
        inputs = [{"w": w * n, "b": [b + n, None]} for n in range(1, trees + 1)]
        return function(*inputs, *args, **keywords)

    return Case(f"optim.{name}", W, B, *args, call=call, **keywords)


def injected(module, inject, *args):
    adamw = inject(lookup(module, "optim.adamw"))
    params, state = run(module, adamw, *args, ("linear_schedule", 0.1, 0.0, 5), weight_decay=0.5)
    return params, state.inner_state, state.hyperparams


DECAY = ("linear_schedule", 0.5, 0.1, 3)

GROUPS = {
    "optimizers": [
        steps("sgd", RATE, grad=(1, 2, 3)),
        steps("sgd", DECAY, momentum=0.9, nesterov=True),
        steps("adam", 0.1),
        steps("adamw", DECAY, weight_decay=0.3, mask={"w": True, "b": False}),
        steps("chain", ("clip_by_global_norm", 1.0), ("adam", 0.1, 0.8)),
    ],
    "options": [
        steps("sgd", 0.1, momentum=0.5, accumulator_dtype=np.float16, tol=2e-3),
        steps("adam", RATE, 0.8, 0.9, 1e-3, 1e-2, nesterov=True, grad=(1, 2, 3), tol=1e-4),
        steps("adam", 0.1, mu_dtype=np.float16, tol=2e-3),
        steps("adamw", 0.1, nesterov=True, mask=lambda p: {k: x.ndim > 1 for k, x in p.items()}),
        steps("adamw", 0.1, b1=0.5, b2=0.8, eps=0.1, eps_root=0.2, mu_dtype=np.float16, tol=2e-3),
        steps("scale_by_adam", b2=0.8, eps=0.1, mu_dtype=np.float16, nesterov=True, tol=2e-3),
        steps("trace", 0.5, accumulator_dtype=np.float16, tol=2e-3),
        steps("add_decayed_weights", 0.1, mask={"w": False, "b": True}),
        Case("optim.inject_hyperparams", W, B, GRADIENTS, call=injected),
    ],
    "transformations": [
        steps("identity"),
        steps("set_to_zero"),
        steps("scale", RATE, grad=3),
        steps("scale_by_schedule", DECAY),
        steps("scale_by_learning_rate", 0.1, flip_sign=False),
        steps("scale_by_learning_rate"),
        steps("scale_by_adam", b1=0.5, eps_root=0.1),
        steps("trace", 0.5, nesterov=True),
        steps("clip", 0.5, grad=2),
        steps("clip_by_global_norm", 2.5, grad=2),
        steps("add_decayed_weights", 0.1),
        steps("add_decayed_weights", DECAY),
    ],
    "schedules": [
        schedule("linear_schedule", 1.0, 0.1, 6, transition_begin=2),
        schedule("exponential_decay", 1.0, 3, 0.5),
        schedule("exponential_decay", 1.0, 3, 0.5, 2, staircase=True, end_value=0.2),
        schedule("exponential_decay", 1.0, 3, 2.0, end_value=5.0),
        schedule("cosine_decay_schedule", 2.0, 10, alpha=0.1, exponent=2.0),
        schedule("piecewise_constant_schedule", 1.0, {9: 0.5, 2: 0.1}),
        schedule("warmup_cosine_decay_schedule", 0.1, 1.0, 3, 10, end_value=0.2, exponent=1.5),
        schedule("join_schedules", [lambda n: n * 2.0, lambda n: n * -1.0], [3]),
    ],
    "losses": [
        Case("optim.squared_error", W, W[::-1], grad=(0, 1)),
        Case("optim.squared_error", W, grad=0),
        Case("optim.l2_loss", W, W[::-1], grad=(0, 1)),
        Case("optim.sigmoid_binary_cross_entropy", LOGITS * 5, SHARES, grad=(0, 1)),
        Case("optim.softmax_cross_entropy", LOGITS, SHARES, grad=(0, 1)),
        Case("optim.softmax_cross_entropy", LOGITS, SHARES, axis=0, where=KEPT, grad=0),
        Case("optim.softmax_cross_entropy_with_integer_labels", LOGITS, LABELS, grad=0),
        Case("optim.softmax_cross_entropy_with_integer_labels", LOGITS, LABELS, where=KEPT, grad=0),
        Case("optim.softmax_cross_entropy_with_integer_labels", normal(2, 3, 4), LABELS, (0, 2)),
    ],
    "trees": [
        on_trees("apply_updates", trees=2, grad=(0, 1)),
        on_trees("tree_utils.tree_zeros_like", np.int32),
        on_trees("tree_utils.tree_ones_like"),
        on_trees("tree_utils.tree_sum", grad=(0, 1)),
        on_trees("tree_utils.tree_max", grad=(0, 1)),
        on_trees("tree_utils.tree_norm", grad=(0, 1)),
        on_trees("tree_utils.tree_norm", ord=1, squared=True),
        on_trees("tree_utils.tree_norm", ord="inf"),
        on_trees("tree_utils.tree_update_moment", RATE, 2, trees=2, grad=(0, 1, 2)),
        on_trees("tree_utils.tree_bias_correction", 0.9, np.array(3), grad=0),
    ],
}

test_groups = grouped(GROUPS, slow=["options", "transformations"])


def test_a_whole_step_is_one_program_whatever_the_learning_rate(compiled):
    optimizer = optim.chain(optim.clip(10.0), optim.inject_hyperparams(optim.sgd)(0.5))

    @sw.jit(donate_argnums=(0, 1))
    def step(model, state):
        gradient = sw.grad(lambda model: model(jnp.ones(2)).sum())(model)
        updates, state = optimizer.update(gradient, state, model)
        return optim.apply_updates(model, updates), state

    model = layers.Linear(2, 3, key=random.key(0))
    state = optimizer.init(model)
    compiled.clear()
    for rate in (0.5, 0.25, 2.0):
        state[1].hyperparams["learning_rate"] = np.float32(rate)
        model, state = step(model, state)
    assert len(compiled) == 1
    np.testing.assert_array_equal(model.bias, [-2.75] * 3)


def test_a_schedule_compiles_once(compiled):
    optimizer = optim.sgd(optim.piecewise_constant_schedule(1.0, {1: 0.5, 2: 0.5}))
    update, state, rates = sw.jit(optimizer.update), optimizer.init(1.0), []
    compiled.clear()
    for _ in range(3):
        rate, state = update(-1.0, state)
        rates.append(float(rate))
    assert (rates, len(compiled)) == ([1, 0.5, 0.25], 1)


def test_a_label_out_of_range_gives_nan(reference):
    losses = optim.softmax_cross_entropy_with_integer_labels(LOGITS, np.array([5, -6, 1]))
    assert np.isnan(losses).tolist() == [True, True, False]


def test_clipping_survives_a_norm_whose_square_overflows_f16(reference):
    clipped, _ = optim.clip_by_global_norm(5.0).update(jnp.asarray([300, 400], np.float16), ())
    assert (clipped.dtype, clipped.tolist()) == (np.float16, [3, 4])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: optim.squared_error(W, B), r"shapes \(2, 3\) and \(3,\) differ"),
        (lambda: optim.softmax_cross_entropy_with_integer_labels(LOGITS.T, LABELS), "need labels"),
        (lambda: optim.add_decayed_weights(0.1).update(W, ()), "needs the parameters"),
        (lambda: optim.adam(0.1).update(W, ()), "chain of 2 transformations got 0 states"),
        (lambda: optim.cosine_decay_schedule(1.0, 0), "positive number of steps"),
    ],
)
def test_mistakes_are_named(reference, call, message):
    with pytest.raises(ValueError, match=message):
        call()
