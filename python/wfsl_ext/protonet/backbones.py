"""The paper's two embedding networks, and the one that is usual in later work."""

import itertools

import torch
from torch import Tensor, nn

from wfsl_ext.errors import InputError

SMALLEST_SIZE = 16  # Each halves the picture four times.


def _convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
    # Batch norm would subtract a bias again.
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return [layer, nn.BatchNorm2d(outputs)]


def _pooled_block(inputs: int, outputs: int) -> nn.Sequential:
    # Pooling commutes with the ReLU, which then has a quarter of the work.
    return nn.Sequential(*_convolution(inputs, outputs), nn.MaxPool2d(2), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *_convolution(inputs, outputs, stride=2),
            nn.ReLU(inplace=True),
            *_convolution(outputs, outputs),
        )
        self.shortcut = nn.Sequential(*_convolution(inputs, outputs, kernel=1, stride=2))

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu_(self.body(features) + self.shortcut(features))


class _PooledResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.activation = nn.LeakyReLU(0.1, inplace=True)
        self.body = nn.Sequential(
            *_convolution(inputs, outputs),
            self.activation,
            *_convolution(outputs, outputs),
            self.activation,
            *_convolution(outputs, outputs),
        )
        self.shortcut = nn.Sequential(*_convolution(inputs, outputs, kernel=1))
        self.pool = nn.MaxPool2d(2)

    def forward(self, features: Tensor) -> Tensor:
        return self.activation(self.pool(self.body(features) + self.shortcut(features)))


class _ChannelsLast(nn.Module):
    """Keeps weights and activations in the order that convolutions are fastest in."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers, nn.Flatten())
        self.layers.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images.to(memory_format=torch.channels_last))


class Conv4(_ChannelsLast):
    """The backbone of Snell et al.: four blocks of convolution with 64 filters.

    Each block is a 3 x 3 convolution, batch norm, 2 x 2 max-pooling and a ReLU. It maps
    `[B, channels, size, size]` pictures to `[B, D]` embeddings. D is 64 at 28 pixels, and 1,600
    at 84.

    Example:
        >>> import torch
        >>> from wfsl_ext import protonet
        >>> protonet.Conv4(channels=1)(torch.rand(2, 1, 28, 28)).shape
        torch.Size([2, 64])
    """

    __module__ = "wfsl_ext.protonet"

    def __init__(self, channels: int = 3) -> None:
        super().__init__(*(_pooled_block(inputs, 64) for inputs in (channels, 64, 64, 64)))


class ResNet7(_ChannelsLast):
    """A small residual backbone, from `[B, channels, size, size]` pictures to `[B, 128]`.

    It has a block of 64 filters, three residual blocks of 64, 96 and 128, and average pooling. The
    paper does not give the widths. These cost about as much as `Conv4`.

    Example:
        >>> import torch
        >>> from wfsl_ext import protonet
        >>> protonet.ResNet7(channels=3)(torch.rand(2, 3, 32, 32)).shape
        torch.Size([2, 128])
    """

    __module__ = "wfsl_ext.protonet"

    def __init__(self, channels: int = 3) -> None:
        blocks = _Residual(64, 64), _Residual(64, 96), _Residual(96, 128)
        super().__init__(_pooled_block(channels, 64), *blocks, nn.AdaptiveAvgPool2d(1))


class ResNet12(_ChannelsLast):
    """The usual backbone of later few-shot work, from `[B, channels, size, size]` to `[B, 640]`.

    It has four residual blocks of three 3 x 3 convolutions, each followed by 2 x 2 max-pooling, and
    then average pooling. The widths are those of Lee et al. (2019): 64, 160, 320 and 640. It has
    no DropBlock. It takes 36 times the arithmetic of `Conv4`, so train it on a GPU.

    Example:
        >>> import torch
        >>> from wfsl_ext import protonet
        >>> protonet.ResNet12(channels=3)(torch.rand(2, 3, 16, 16)).shape
        torch.Size([2, 640])
    """

    __module__ = "wfsl_ext.protonet"

    def __init__(self, channels: int = 3) -> None:
        widths = itertools.pairwise((channels, 64, 160, 320, 640))
        super().__init__(*itertools.starmap(_PooledResidual, widths), nn.AdaptiveAvgPool2d(1))


BACKBONES: dict[str, type[Conv4 | ResNet7 | ResNet12]] = {
    "conv4": Conv4,
    "resnet7": ResNet7,
    "resnet12": ResNet12,
}


def build_backbone(name: str, channels: int, size: int, seed: int = 0) -> nn.Module:
    if name not in BACKBONES:
        raise InputError(f"there is no backbone {name!r}; choose from {', '.join(BACKBONES)}")
    if size < SMALLEST_SIZE:
        raise InputError(f"{name} needs pictures of {SMALLEST_SIZE} pixels or more, got {size}")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return BACKBONES[name](channels)
