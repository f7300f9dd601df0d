"""The peer: DOOBNet and its train step as one would write them in PyTorch.

Tests hold it equal to ours on shared weights. Modules carry the names of our variables.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from doob_jax.models.doobnet import HEAD_WIDTHS, LOW_LEVEL_WIDTHS, TASKS
from doob_jax.models.layers import IMAGENET_MEAN, IMAGENET_STD
from doob_jax.models.resnet import BLOCKS


class ConvNorm(nn.Module):
    def __init__(
        self, inputs: int, features: int, kernel: int = 3, stride: int = 1, dilation: int = 1
    ) -> None:
        super().__init__()
        padding = dilation * (kernel // 2)
        self.conv = nn.Conv2d(inputs, features, kernel, stride, padding, dilation, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(features)

    def forward(self, x: Tensor, relu: bool = True) -> Tensor:
        x = self.norm(self.conv(x))
        return x.relu_() if relu else x


class Bottleneck(nn.Module):
    def __init__(
        self, inputs: int, inner: int, features: int, stride: int = 1, dilation: int = 1
    ) -> None:
        super().__init__()
        self.conv1 = ConvNorm(inputs, inner, 1)
        self.conv2 = ConvNorm(inner, inner, 3, stride, dilation)
        self.conv3 = ConvNorm(inner, features, 1)
        self.shortcut = ConvNorm(inputs, features, 1, stride) if inputs != features else None

    def forward(self, x: Tensor) -> Tensor:
        y = self.conv3(self.conv2(self.conv1(x)), relu=False)
        y += x if self.shortcut is None else self.shortcut(x, relu=False)
        return y.relu_()


class ResNet50(nn.ModuleDict):
    def __init__(self) -> None:
        super().__init__({"stem": ConvNorm(3, 64, 7, 2)})
        inputs = 64
        for stage, blocks in enumerate(BLOCKS[50], 1):
            width = 32 << stage
            for index in range(blocks):
                stride = 2 if index == 0 and stage in (2, 3) else 1
                block = Bottleneck(inputs, width, 4 * width, stride, 2 if stage == 4 else 1)
                self[f"layer{stage}_{index}"] = block
                inputs = 4 * width

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        for name, layer in self.items():
            x = layer(x)
            if name == "stem":
                x = F.max_pool2d(x, 3, 2, 1)
            elif name == "layer1_2":
                middle = x
        return middle, x


class Subnet(nn.Module):
    """One task's low-level branch and head."""

    def __init__(self) -> None:
        super().__init__()
        self.low = nn.Sequential(*map(ConvNorm, (3, *LOW_LEVEL_WIDTHS), LOW_LEVEL_WIDTHS))
        self.head = nn.Sequential(*map(ConvNorm, (32, *HEAD_WIDTHS), HEAD_WIDTHS))
        self.output = nn.Conv2d(HEAD_WIDTHS[-1], 1, 1)

    def forward(self, decoded: Tensor, images: Tensor) -> Tensor:
        return self.output(self.head(torch.cat([decoded, self.low(images)], 1)))[:, 0].float()


class DOOBNet(nn.Module):
    """Maps RGB images [B, H, W, 3] in 0..255 to logits and angles, each [B, H, W]."""

    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN), persistent=False)
        self.register_buffer("std", torch.tensor(IMAGENET_STD), persistent=False)
        self.encoder = ResNet50()
        self.neck1, self.neck2 = ConvNorm(2048, 256), ConvNorm(256, 256)
        self.up1, self.up2 = nn.BatchNorm2d(256), nn.BatchNorm2d(16)
        self.refine1, self.refine2 = Bottleneck(512, 128, 512), Bottleneck(512, 8, 16)
        self.subnets = nn.ModuleList(Subnet() for _ in range(TASKS))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> list[Tensor]:
        images = ((images - self.mean) / self.std).to(self.neck1.conv.weight.dtype)
        images = images.permute(0, 3, 1, 2)
        middle, x = self.encoder(images)
        x = self.up1(_upsample(self.neck2(self.neck1(x)), middle)).relu_()
        x = self.refine2(self.refine1(torch.cat([x, middle], 1)))
        x = self.up2(_upsample(x, images)).relu_()
        return [subnet(x, images) for subnet in self.subnets]

    def fold(self) -> "DOOBNet":
        """Switches to inference, and folds each batch norm into its convolution."""
        for layer in list(self.eval().modules()):
            if isinstance(layer, ConvNorm) and isinstance(layer.norm, nn.BatchNorm2d):
                layer.conv = nn.utils.fuse_conv_bn_eval(layer.conv, layer.norm)
                layer.norm = nn.Identity()
        return self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def _upsample(x: Tensor, like: Tensor) -> Tensor:
    """Enlarges ×4 with input pixel i on output pixel 4i, as `scaling.upsample` does."""
    size = (4 * x.shape[2] + 1, 4 * x.shape[3] + 1)
    with torch.autocast(x.device.type, enabled=False):  # autocast would widen it to float32
        x = F.interpolate(F.pad(x, (0, 1, 0, 1), "replicate"), size, None, "bilinear", True)
    return x[..., : like.shape[2], : like.shape[3]].contiguous(memory_format=torch.channels_last)


def loss(logits: Tensor, angles: Tensor, boundary: Tensor, theta: Tensor) -> Tensor:
    """The paper's attention loss plus half its orientation loss, summed over pixels."""
    alpha = 1 - boundary.float().mean()
    signed = torch.where(boundary, logits, -logits)
    attention = 4 ** torch.exp(0.5 * F.logsigmoid(-signed)) * -F.logsigmoid(signed)
    total = (torch.where(boundary, alpha, 1 - alpha) * attention).sum()
    wraps = ((angles > torch.pi) & (theta > 0)) | ((angles < -torch.pi) & (theta < 0))
    error = torch.where(wraps, angles + theta, angles - theta)
    smooth = F.smooth_l1_loss(error, torch.zeros_like(error), reduction="none", beta=1 / 9)
    return (total + 0.5 * (smooth * boundary).sum()) / len(logits)


def state_dict(variables: Mapping[str, Any]) -> dict[str, Tensor]:
    """Converts our DOOBNet's variables, or gradients laid out as they are, for the peer."""
    state = {}
    names = {"scale": "weight", "kernel": "weight", "mean": "running_mean", "var": "running_var"}

    def add(tree: Mapping[str, Any], path: str) -> None:
        for key, value in tree.items():
            if isinstance(value, Mapping):
                add(value, f"{path}{key}.")
                continue
            tensor = torch.tensor(np.asarray(value))
            tensor = tensor.permute(3, 2, 0, 1) if key == "kernel" else tensor
            child = "conv." if key == "kernel" else "norm."
            name = ("" if path.startswith(("up", "output")) else child) + names.get(key, key)
            if not path.startswith(("low", "head", "output")):
                state[path + name] = tensor
                continue
            layer = path if path == "output." else f"{path[:-2]}.{int(path[-2]) - 1}."
            for task, share in enumerate(tensor.chunk(TASKS)):
                state[f"subnets.{task}.{layer}{name}"] = share

    for tree in variables.values():
        add(tree, "")
    return state
