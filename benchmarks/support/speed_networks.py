"""The networks that encoding is timed against. Weights are random: they do not change the time."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers import Dinov2Config, Dinov2Model, ResNetConfig, ResNetModel

from benchmarks.support.common import median_seconds

RESNET18 = "ResNet-18"
_PATCH_PX = 14


def _resnet18() -> nn.Module:
    sizes = [64, 128, 256, 512]
    config = ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=sizes)
    network: nn.Module = ResNetModel(config)
    return network


def _dinov2_small() -> nn.Module:
    config = Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=11 * _PATCH_PX)
    # 150 pixels are padded to a whole number of patches.
    return nn.Sequential(nn.ZeroPad2d(2), Dinov2Model(config))


def _unit(inputs: int, outputs: int, size: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
    return nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU(inplace=True), convolution)


class _Dense(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([features, self.layers(features)], dim=1)


def _densenet161() -> nn.Module:
    """Huang et al. 2017: a growth rate of 48, and blocks of 6, 12, 36 and 24 layers."""
    width, growth = 96, 48
    stem = [nn.Conv2d(3, width, 7, 2, 3, bias=False), nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
    network = nn.Sequential(*stem, nn.MaxPool2d(3, 2, 1))
    for block, layers in enumerate((6, 12, 36, 24)):
        if block:
            network.extend([_unit(width, width // 2, 1), nn.AvgPool2d(2)])
            width //= 2
        for _ in range(layers):
            network.append(_Dense(_unit(width, 4 * growth, 1), _unit(4 * growth, growth, 3)))
            width += growth
    return network.extend([nn.BatchNorm2d(width), nn.ReLU(), nn.AdaptiveAvgPool2d(1)])


NETWORKS: dict[str, Callable[[], nn.Module]] = {
    RESNET18: _resnet18,
    "DINOv2-small": _dinov2_small,
    "DenseNet-161": _densenet161,
}


def forward_seconds(name: str, cutouts: NDArray[np.float32]) -> float:
    """Return one core's time for a cutout, at the batch size and layout that suit it best."""
    torch.set_num_threads(1)
    network, times = NETWORKS[name]().eval(), []
    pictures = torch.from_numpy(cutouts)[:, None].repeat(1, 3, 1, 1)
    with torch.inference_mode():
        for layout in (torch.contiguous_format, torch.channels_last):
            network.to(memory_format=layout)  # type: ignore[call-overload]
            for size in (1, 16):
                work = partial(network, pictures[:size].contiguous(memory_format=layout))
                times.append(median_seconds(work, repeats=5 if name == RESNET18 else 2) / size)
    return min(times)
