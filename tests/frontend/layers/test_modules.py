"""Modules as pytrees, and the layers whose behaviour is more than a formula."""

import copy
import pickle

import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell import layers, nn, random
from tests.frontend.library.cases import normal

KEY = np.array([0, 1], np.uint32)
X = normal(2, 5, 8)


class Stack(layers.Module):
    def __init__(self, gain=2.0):
        self.blocks = [layers.Linear(8, 8, key=KEY), layers.Linear(8, 3, key=KEY, bias=False)]
        self.extra = {"shift": jnp.ones(3)}
        self.gain = gain

    def __call__(self, x):
        return self.gain * self.blocks[1](self.blocks[0](x)) + self.extra["shift"]


def test_parameters_are_named_by_their_paths(reference):
    names = ["blocks.0.bias", "blocks.0.weight", "blocks.1.weight", "extra.shift"]
    assert list(Stack().parameters()) == names


def test_a_gradient_is_a_module(reference):
    gradient = sw.grad(lambda model: model(X).sum())(Stack())
    assert (type(gradient), gradient.gain) == (Stack, 2.0)
    np.testing.assert_array_equal(gradient.extra["shift"], [10] * 3)


def test_jit_specialises_on_static_attributes_alone(compiled):
    call, model = sw.jit(lambda model: model(X)), Stack()
    shifted = model.replace(extra={"shift": jnp.zeros(3)})
    compiled.clear()
    plain, unshifted = np.asarray(call(model)), np.asarray(call(shifted))
    np.testing.assert_allclose(plain, unshifted + 1, atol=1e-6)
    assert len(compiled) == 1
    shifted.gain = 4.0
    np.testing.assert_array_equal(call(shifted), 2 * unshifted)


def test_an_attribute_may_change_its_kind_or_go(reference):
    layer = layers.Linear(8, 3, key=KEY, bias=False)
    assert list(layer.replace(bias=jnp.ones(3)).parameters()) == ["bias", "weight"]
    assert list(layer.replace(weight=None).parameters()) == []
    del layer.weight, layer.bias
    assert vars(sw.tree.map(abs, layer)) == {}


def test_vmap_makes_and_runs_an_ensemble(reference):
    keys = random.split(random.key(0), 3)
    ensemble = sw.vmap(lambda key: layers.Linear(8, 2, key=key))(keys)
    expected = [layers.Linear(8, 2, key=key)(X) for key in keys]
    np.testing.assert_allclose(sw.vmap(lambda layer: layer(X))(ensemble), expected, atol=1e-6)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_module_can_be_copied(reference, clone):
    model = layers.Sequential(layers.Linear(8, 3, key=KEY), nn.relu, layers.Dropout(0.5))
    assert sw.tree.structure(clone(model)) == sw.tree.structure(model)
    np.testing.assert_array_equal(clone(model)(X), model(X))


def test_dropout_acts_in_training_alone_and_anew_in_each_layer(reference):
    model, ones = layers.Sequential(layers.Dropout(0.5), layers.Dropout(0.5)), np.ones(4000, "f4")
    np.testing.assert_array_equal(model(ones), ones)
    dropped = np.asarray(model.train(ones, KEY)[0])
    assert set(dropped) == {0, 4}
    assert dropped.mean() == pytest.approx(1, abs=0.1)
    np.testing.assert_array_equal(layers.Dropout(1.0)(ones, KEY), 0)


def test_training_moves_the_running_statistics_of_a_copy(reference):
    model = layers.Sequential(layers.BatchNorm(5, momentum=0.25))
    y, trained = sw.jit(layers.Sequential.train)(model, X)
    np.testing.assert_allclose(np.std(np.asarray(y), (0, 2)), 1, atol=1e-4)
    np.testing.assert_allclose(trained[0].running_mean, X.mean((0, 2)) / 4, atol=1e-6)
    np.testing.assert_allclose(trained[0].running_var, 0.75 + X.var((0, 2), ddof=1) / 4, atol=1e-6)
    np.testing.assert_array_equal(model[0].running_mean, 0)
    np.testing.assert_array_equal(sw.grad(lambda m: m(X).sum())(trained)[0].running_mean, 0)


def test_rotary_scores_depend_on_distance_alone(reference):
    def scores(start):
        q, k = (layers.rotary(normal(6, 1, 8, seed=n), start + np.arange(6)) for n in (0, 1))
        return jnp.einsum("qhf,khf->qk", q, k)

    np.testing.assert_allclose(scores(17), scores(0), atol=1e-5)
    turned = layers.rotary(np.float32([[[1, 1, 0, 0]]]), np.array([2]), 100.0).ravel()
    np.testing.assert_allclose(turned, [*np.cos([2, 0.2]), *np.sin([2, 0.2])], rtol=1e-6)


def test_decoding_with_a_cache_is_the_same_as_all_at_once(device):
    with sw.default_device("reference"):
        block = layers.TransformerBlock(8, 4, key=KEY, kv_heads=2, causal=True, rotary_base=50.0)
        expected = block(X)
    step = sw.jit(lambda cache, x, at: block(x, cache=cache, position=at), donate_argnums=0)
    cache = block.attention.empty_cache(2, 7)
    for start in (0, 2):
        y, cache = step(cache, X[:, start : start + 2], start)
        np.testing.assert_allclose(y, np.asarray(expected)[:, start : start + 2], atol=1e-5)
    assert np.isnan(step(cache, X[:, :2], 6)[0]).all()


def test_int8_weights_are_within_half_a_step(device):
    with sw.default_device("reference"):
        weight = normal(8, 4) * np.float32([1, 1e-6, 1e6, 0])
        linear = layers.Linear(8, 4, key=KEY).replace(weight=weight, bias=normal(4))
    quantized = sw.jit(layers.quantize)({"head": linear})["head"]
    integers, scale = np.asarray(quantized.weight), np.asarray(quantized.scale)
    assert (integers.dtype, abs(integers).max(0).tolist()) == (np.int8, [127, 127, 127, 0])
    assert (abs(integers * scale - weight) <= scale / 2).all()
    y = sw.jit(lambda layer, x: layer(x))(quantized, X)
    np.testing.assert_allclose(y, X @ (integers * scale) + linear.bias, rtol=1e-4)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Stack(gain=[1]), TypeError, "Stack.gain .* must be hashable"),
        (lambda: Stack().replace(gian=1), AttributeError, "no attribute gian"),
        (lambda: layers.Dropout(0.1).train(X), ValueError, "needs a key"),
        (lambda: Stack(layers.Dropout(0.1)).train(X, KEY), NotImplementedError, "define `train`"),
        (lambda: Stack(Stack([layers.BatchNorm(5)])).train(X), NotImplementedError, "Stack holds"),
        (lambda: layers.Dropout(10), ValueError, "between 0 and 1"),
        (lambda: layers.LayerNorm(5)(X), ValueError, r"5 features along axis -1, .*\(2, 5, 8\)"),
        (lambda: layers.BatchNorm(5).train(X[:1, :, 0]), ValueError, "too few values"),
        (lambda: layers.GroupNorm(2, 5), ValueError, "2 equal groups"),
        (lambda: layers.Conv2d(5, 2, 3, key=KEY)(X), ValueError, "2 spatial axes"),
        (lambda: layers.MaxPool((2, 2))(X), ValueError, "one for each of 1 axes"),
        (lambda: layers.MultiHeadAttention(8, 3, key=KEY), ValueError, "must divide"),
        (lambda: layers.KVCache(X, X).write(X[:, :2], X[:, :2], 4), ValueError, "no room"),
        (lambda: layers.KVCache(X, X).write(X, X, np.int32(1)), ValueError, "no room"),
        (lambda: layers.KVCache(X, X).write(X[:1], X[:1], 0), ValueError, r"shape \(1, 5, 8\)"),
    ],
)
def test_mistakes_are_named(reference, call, error, message):
    with pytest.raises(error, match=message):
        call()
