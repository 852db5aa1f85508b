import functools

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

import stepwell as sw
from examples import resnet18

PUBLISHED = "timm/resnet18.a1_in1k"


def test_a_small_network_agrees_with_the_reference(wasm):
    images = np.random.default_rng(0).normal(size=(2, 3, 40, 33)).astype(np.float32)
    with sw.default_device("reference"):
        model = sw.device_get(resnet18.ResNet18(sw.random.key(0), width=4, classes=7))
        expected = np.asarray(model(images))
    logits = sw.jit(resnet18.ResNet18.__call__)(model, images)
    np.testing.assert_allclose(logits, expected, rtol=1e-4, atol=1e-7, strict=True)


def test_a_picture_is_prepared_as_pillow_would(reference):
    pixels = load_sample_image("flower.jpg")
    middle = Image.fromarray(pixels).crop((117, 10, 523, 416)).resize((224, 224), Image.BICUBIC)
    prepared = np.asarray(resnet18.prepare(pixels))[0].transpose(1, 2, 0)
    errors = abs(255 * (prepared * resnet18.DEVIATION + resnet18.MEAN) - np.asarray(middle))
    assert errors.mean() < 0.5  # Pillow rounds to bytes after each axis.


@functools.cache
def in_torch():
    """Two photographs, and their logits by the network of He et al. (2015), written in PyTorch."""
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from torch import nn

    class Residual(nn.Module):
        def __init__(self, inputs, outputs, stride):
            super().__init__()
            self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
            self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
            self.bn1, self.bn2 = nn.BatchNorm2d(outputs), nn.BatchNorm2d(outputs)
            projection = nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
            self.downsample = nn.Sequential(*projection) if stride == 2 else nn.Identity()

        def forward(self, x):
            return (
                self.downsample(x) + self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
            ).relu()

    stages = [(64, 64, 1), (64, 128, 2), (128, 256, 2), (256, 512, 2)]
    parts = {
        "conv1": nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False),
        "bn1": nn.BatchNorm2d(64),
        "stem": nn.Sequential(nn.ReLU(), nn.MaxPool2d(3, stride=2, padding=1)),
        **{
            f"layer{n}": nn.Sequential(Residual(inputs, width, stride), Residual(width, width, 1))
            for n, (inputs, width, stride) in enumerate(stages, 1)
        },
        "pool": nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        "fc": nn.Linear(512, 1000),
    }
    nn.ModuleDict(parts).load_state_dict(load_file(hf_hub_download(PUBLISHED, "model.safetensors")))
    with sw.default_device("reference"):
        photographs = map(load_sample_image, ("china.jpg", "flower.jpg"))
        images = np.concatenate([resnet18.prepare(pixels) for pixels in photographs])
    return images, nn.Sequential(*parts.values()).eval()(torch.tensor(images)).detach().numpy()


@pytest.mark.slow
def test_the_published_model_agrees_with_torch(device):
    images, expected = in_torch()
    logits = sw.jit(resnet18.ResNet18.__call__)(resnet18.load(PUBLISHED), images)
    np.testing.assert_allclose(logits, expected, atol=1e-4, strict=True)


@pytest.mark.slow
def test_the_command_prints_the_probabilities_that_torch_finds(command, tmp_path):
    Image.fromarray(load_sample_image("flower.jpg")).convert("RGBA").save(tmp_path / "flower.png")
    lines = command(resnet18, tmp_path / "flower.png").splitlines()
    odds = np.sort(np.exp(in_torch()[1][1]))[::-1]
    printed = [float(line.split("%")[0]) for line in lines]
    np.testing.assert_allclose(printed, 100 * odds[:5] / odds.sum(), atol=0.06)
    assert "sea anemone" in lines[0]  # ImageNet has no class for a dahlia.
