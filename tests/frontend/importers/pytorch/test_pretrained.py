"""Hugging Face's models through `torch.compile`, in their outputs and every gradient."""

import pytest

import stepwell as sw

pytestmark = pytest.mark.slow


def compare(torch, model, **inputs):
    """Each tensor is within a thousandth of its own norm."""

    def results(call):
        output = call(**inputs)
        return output.logits, output.loss, *torch.autograd.grad(output.loss, model.parameters())

    with sw.default_device("wasm"):
        ours = results(torch.compile(model, backend="stepwell", fullgraph=True))
    names = ["logits", "loss", *dict(model.named_parameters())]
    pairs = zip(names, ours, results(model), strict=True)
    errors = {name: ((x - y).norm() / y.norm()).item() for name, x, y in pairs}
    print("largest relative error:", max(errors.values()))
    assert {name: error for name, error in errors.items() if not error < 1e-3} == {}


def test_distilgpt2(torch):
    from transformers import AutoModelForCausalLM

    model, tokens = (
        AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2"),
        torch.randint(50257, (2, 9)),
    )
    model.loss_type = "ForCausalLM"  # Or it logs a warning, which breaks the graph.
    mask = (torch.arange(9) < torch.tensor([[9], [6]])).long()
    compare(torch, model, input_ids=tokens, attention_mask=mask, labels=tokens, use_cache=False)


def test_resnet_50(torch):
    from transformers import ResNetForImageClassification

    model = ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    compare(torch, model, pixel_values=torch.randn(2, 3, 64, 64), labels=torch.tensor([1, 282]))
