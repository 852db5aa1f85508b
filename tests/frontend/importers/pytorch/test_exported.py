"""`from_torch`."""

import numpy as np
import pytest

import stepwell as sw
from stepwell import web
from stepwell.frontend.importers.errors import UnsupportedOpsError

pytestmark = pytest.mark.slow

TOKENS = np.array([[1, 6, 2, 2], [0, 3, 5, 4]], np.int32)


@pytest.fixture
def model(torch):
    nn = torch.nn
    encoder = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    layers = nn.Sequential(nn.Embedding(7, 8), encoder, nn.Linear(8, 7, bias=False))
    layers[2].weight = layers[0].weight
    return layers.eval()


def test_outputs_and_gradients_are_the_model_s(torch, model, device):
    tokens = torch.tensor(TOKENS).long()
    function, expected = sw.from_torch(model, (tokens,)), model(tokens)
    np.testing.assert_allclose(function(tokens), expected.detach(), atol=1e-5)
    gradients = sw.jit(sw.grad(lambda state: function.apply(state, TOKENS).mean()))(function.state)
    expected.mean().backward()
    assert gradients.keys() == dict(model.named_parameters()).keys()
    for name, parameter in model.named_parameters():
        np.testing.assert_allclose(gradients[name], parameter.grad, atol=1e-5)


def test_it_is_exported_for_the_web_with_its_weights(torch, model, tmp_path):
    from safetensors.numpy import load_file

    function = sw.from_torch(model, (torch.tensor(TOKENS).long(),))
    functions = {"logits": web.Function(function.apply, TOKENS)}
    web.export(tmp_path / "out", functions=functions, state=function.state)
    weights = load_file(tmp_path / "out" / "weights.safetensors")
    np.testing.assert_array_equal(weights["0.weight"], model[0].weight.detach())


def test_keywords_constants_and_structures(torch, reference):
    class Scale(torch.nn.Module):
        def forward(self, pair, *, times, shift):
            return {"y": pair[0] * times + shift, "z": [pair[1].sum()]}

    x = torch.ones(2)
    function = sw.from_torch(Scale(), ((x, x),), {"times": 3, "shift": x})
    result = function((x, np.array([1.0, 4.0])), shift=x, times=3)
    assert sw.tree.map(lambda y: y.tolist(), result) == {"y": [4, 4], "z": [5]}
    with pytest.raises(TypeError, match="times was exported as the constant 3, but is 4"):
        function((x, x), times=4, shift=x)
    with pytest.raises(TypeError, match=r"shift must be float32\[2\], got float32\[1\]"):
        function((x, x), times=3, shift=x[:1])
    with pytest.raises(TypeError, match="Scale was exported for the arguments"):
        function(x)


@pytest.mark.parametrize("layer", ["Dropout", "BatchNorm1d"])
def test_a_model_in_training_mode_is_refused(layer, torch, reference):
    model, x = getattr(torch.nn, layer)(0.5 if layer == "Dropout" else 3), torch.ones(2, 3)
    with pytest.raises(UnsupportedOpsError, match=r"call `model.eval\(\)` first"):
        sw.from_torch(model, (x,))(x)
