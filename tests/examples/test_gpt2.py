import functools

import numpy as np
import pytest
from tokenizers import Tokenizer

import stepwell as sw
from examples import gpt2

PUBLISHED = "distilbert/distilgpt2"
PROMPT, COUNT = "The tallest mountain in the world is", 12


@functools.cache
def small():
    with sw.default_device("reference"):
        like = sw.eval_shape(lambda: gpt2.GPT2(sw.random.key(0), 61, 12, 16, heads=2, depth=2))
    rng = np.random.default_rng(0)
    return sw.tree.map(lambda x: rng.standard_normal(x.shape, x.dtype), like)


def test_each_greedy_token_is_the_likeliest_after_those_before_it(device):
    tokens = list(gpt2.generate(small(), [7, 60, 0], 9))
    with sw.default_device("reference"):
        logits = np.asarray(small()(np.array([[7, 60, 0, *tokens]])))
    assert tokens == logits[0, 2:-1].argmax(-1).tolist()
    assert len(set(tokens)) > 2


def test_samples_follow_the_logits_at_their_temperature(reference):
    logits = np.tile(np.log([0.01, 0.09, 0.36]) / 4, (4000, 1))
    tokens = np.asarray(gpt2.sample(logits, sw.random.key(0), 0.5))
    np.testing.assert_allclose(np.bincount(tokens) / 4000, [0.1, 0.3, 0.6], atol=0.03)


@pytest.mark.parametrize("prompt", [[], [1] * 10])
def test_a_prompt_that_does_not_fit_is_refused(reference, prompt):
    with pytest.raises(ValueError, match="must fit in 12"):
        list(gpt2.generate(small(), prompt, 3))


@functools.cache
def in_torch():
    """The prompt's tokens with their greedy continuation, the logits of all, and the text."""
    import torch
    import transformers

    tokenizer = Tokenizer.from_file(str(gpt2.fetch(PUBLISHED, "tokenizer.json")))
    model = transformers.GPT2LMHeadModel.from_pretrained(PUBLISHED).eval()
    with torch.no_grad():
        prompt = torch.tensor([tokenizer.encode(PROMPT).ids])
        tokens = model.generate(prompt, max_new_tokens=COUNT, do_sample=False)
        return tokens.numpy(), model(tokens).logits.numpy(), tokenizer.decode(tokens[0].tolist())


@pytest.mark.slow
def test_the_published_model_agrees_with_torch(device):
    tokens, logits, _ = in_torch()
    model = gpt2.load(PUBLISHED)
    np.testing.assert_allclose(sw.jit(gpt2.GPT2.__call__)(model, tokens), logits, atol=1e-3)
    prompt, continuation = tokens[0, :-COUNT].tolist(), tokens[0, -COUNT:].tolist()
    assert list(gpt2.generate(model, prompt, COUNT)) == continuation


@pytest.mark.slow
def test_the_command_prints_the_text_that_torch_writes(command):
    folder = gpt2.fetch(PUBLISHED, "model.safetensors").parent
    *_, text = in_torch()
    assert command(gpt2, PROMPT, "--model", folder, "--tokens", COUNT).startswith(text + "\n")


@pytest.mark.slow
def test_int8_weights_barely_change_the_predictions(wasm):
    tokens, logits, _ = in_torch()
    quantized = sw.jit(gpt2.GPT2.__call__)(sw.layers.quantize(gpt2.load(PUBLISHED)), tokens)
    exact, ours = (np.asarray(sw.nn.log_softmax(x)) for x in (logits, quantized))
    divergence = (np.exp(exact) * (exact - ours)).sum(-1).mean()
    assert 0 < divergence < 0.002
