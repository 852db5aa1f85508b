"""Names what is in a picture with ResNet-18, from its published weights.

python examples/resnet18.py picture.jpg [--model timm/resnet18.a1_in1k]
"""

import argparse
import json
from pathlib import Path

import numpy as np

import stepwell as sw
from stepwell import checkpoints, layers, nn, random

SIDE, CROP = 224, 0.95
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
CLASS_NAMES = "microsoft/resnet-50"  # The configuration of this model lists ImageNet's classes.


def convolution(key, inputs, outputs, size, stride=1):
    return layers.Conv2d(inputs, outputs, size, stride, size // 2, key=key, bias=False)


# Attributes have the names of the published arrays, so those load as they are.
class Block(layers.Module):
    def __init__(self, key, inputs, outputs):
        keys, stride = random.split(key, 3), outputs // inputs
        self.conv1 = convolution(keys[0], inputs, outputs, 3, stride)
        self.conv2 = convolution(keys[1], outputs, outputs, 3)
        self.bn1, self.bn2 = layers.BatchNorm(outputs), layers.BatchNorm(outputs)
        self.downsample = ()
        if stride > 1:
            projection = convolution(keys[2], inputs, outputs, 1, stride)
            self.downsample = projection, layers.BatchNorm(outputs)

    def __call__(self, x):
        y = self.bn2(self.conv2(nn.relu(self.bn1(self.conv1(x)))))
        return nn.relu(y + layers.Sequential(*self.downsample)(x))


class ResNet18(layers.Module):
    def __init__(self, key, width=64, classes=1000):
        def stage(key, inputs, outputs):
            first, second = random.split(key)
            return Block(first, inputs, outputs), Block(second, outputs, outputs)

        keys = random.split(key, 6)
        self.conv1, self.bn1 = convolution(keys[0], 3, width, 7, 2), layers.BatchNorm(width)
        self.layer1 = stage(keys[1], width, width)
        self.layer2 = stage(keys[2], width, 2 * width)
        self.layer3 = stage(keys[3], 2 * width, 4 * width)
        self.layer4 = stage(keys[4], 4 * width, 8 * width)
        self.fc = layers.Linear(8 * width, classes, key=keys[5])

    def __call__(self, images):
        """The logits of `images[batch, 3, height, width]`."""
        x = layers.MaxPool(3, 2, 1)(nn.relu(self.bn1(self.conv1(images))))
        x = layers.Sequential(*self.layer1, *self.layer2, *self.layer3, *self.layer4)(x)
        return self.fc(x.mean((2, 3)))


def prepare(pixels):
    """`pixels[height, width, 3]` from 0 to 255, as a batch of one image like those of training."""
    height, width, _ = pixels.shape
    side = round(CROP * min(height, width))
    top, left = (height - side) // 2, (width - side) // 2
    middle = pixels[top : top + side, left : left + side] / 255
    image = sw.image.resize(middle, (SIDE, SIDE, 3), "cubic").clip(0, 1)
    return ((image - MEAN) / DEVIATION).transpose(2, 0, 1)[None]


@sw.jit
def classify(model, pixels):
    """The five greatest probabilities, and their classes."""
    return sw.lax.top_k(nn.softmax(model(prepare(pixels))[0]), 5)


def load(name):
    """A published model, given a name on the Hugging Face hub or a safetensors file."""
    from huggingface_hub import hf_hub_download

    path = name if Path(name).is_file() else hf_hub_download(name, "model.safetensors")
    arrays = checkpoints.read(path)
    arrays["fc.weight"] = arrays["fc.weight"].T
    like = sw.eval_shape(ResNet18, random.key(0))
    return checkpoints.restore(like, arrays, strict=False)  # The file also counts batches.


def main():
    from huggingface_hub import hf_hub_download
    from PIL import Image, ImageOps

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("picture", type=Path)
    parser.add_argument("--model", default="timm/resnet18.a1_in1k", help="a hub name or a file")
    options = parser.parse_args()

    pixels = np.asarray(ImageOps.exif_transpose(Image.open(options.picture)).convert("RGB"))
    names = json.loads(Path(hf_hub_download(CLASS_NAMES, "config.json")).read_text())["id2label"]
    probabilities, classes = sw.device_get(classify(load(options.model), pixels))
    for probability, number in zip(probabilities, classes, strict=True):
        print(f"{probability:6.1%}  {names[str(number)]}")


if __name__ == "__main__":
    main()
