"""Lowers a pretrained network from timm to blocks, and starts a network from its weights."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from importlib.util import find_spec
from typing import Any

import torch
from torch import nn

from hwnas.architecture import Architecture, Block, Shape, TaskShape
from hwnas.architecture.graph import lower
from hwnas.networks.network import Convolution, Network
from hwnas.support.errors import HwnasError, missing_extra, require

_ACTIVATIONS = {"ReLU": "relu", "ReLU6": "relu6", "Identity": None}
_FAMILIES = ("EfficientNet", "MobileNetV3")  # timm's classes; MobileNetV2 is an EfficientNet
_LOWERED = {
    *_ACTIVATIONS, "Conv2d", "Conv2dSame", "BatchNormAct2d", "DropPath", "Sequential", "ConvBnAct",
    "DepthwiseSeparableConv", "InvertedResidual",
}  # fmt: skip


class Pretrained:
    """A MobileNet or an EfficientNet-Lite of timm. Its first block is the stem.

    Args:
        name: timm's name for it, such as `mobilenetv2_100.ra_in1k` or `local-dir:FOLDER`. A
            training loads the weights by this name, since it may run in another process.
        model: The module, if it is already loaded.
    """

    def __init__(self, name: str, model: Any = None) -> None:
        self.name = name
        self._model: Any = _downloaded(name) if model is None else model
        own, family = self._model, type(self._model).__name__
        require(
            family in _FAMILIES,
            f"{name} is a {family}, and only timm's {' and '.join(_FAMILIES)} classes can be used.",
        )
        units = [nn.Sequential(own.conv_stem, own.bn1), *(b for stage in own.blocks for b in stage)]
        if family == "EfficientNet":  # MobileNetV3's last convolution follows its pooling
            units.append(nn.Sequential(own.conv_head, own.bn2))
        if foreign := {type(part).__name__ for unit in units for part in unit.modules()} - _LOWERED:
            raise HwnasError(
                f"{name} uses {', '.join(sorted(foreign))}, which hwnas cannot run on a device. "
                "Choose a network of convolutions with ReLU or ReLU6, such as mobilenetv2_100."
            )
        self.blocks = tuple(map(_block, units))
        self._layers = [layer for unit in units for layer in _layers(unit)]
        self._require_same_layers()

    def architecture(self, task: TaskShape, blocks: int | None = None) -> Architecture:
        """The first `blocks`, or all, under the task's head. It names the weights by content."""
        count, channels = len(self.blocks), self._model.conv_stem.in_channels
        require(blocks is None or 1 <= blocks <= count, f"{self.name} has 1 to {count} blocks.")
        require(
            task.input_shape.channels == channels,
            f"{self.name} reads {channels} channels, and the data is {task.input_shape}.",
        )
        return Architecture(self.blocks[:blocks], task, normalizes=True, pretrained=self._identity)

    @cached_property
    def _identity(self) -> str:
        contents = hashlib.sha256()
        for tensor in self._model.state_dict().values():
            contents.update(tensor.numpy().tobytes())
        return f"{self.name}#{contents.hexdigest()[:12]}"

    @torch.no_grad()
    def network(self, architecture: Architecture, offset: float, scale: float) -> Network:
        """A network with the pretrained weights, which reads `(pixel - offset) / scale`. Its head
        is new, unless it has the shape of timm's classifier and follows the same blocks."""
        require(
            architecture.pretrained == self._identity,
            f"An architecture starts from {architecture.pretrained}, but timm gives the weights "
            f"{self._identity}. Make it again with Pretrained(name).architecture(task).",
        )
        own = self.architecture(architecture.task, len(architecture.blocks))
        require(
            own.topology == architecture.topology,
            f"The weights of {self.name} fit its own first blocks, and not {architecture}.",
        )
        network, settings = Network(architecture), self._model.pretrained_cfg
        weighted = [layer for _, layer in network.weighted_layers()]
        normalization, head = weighted[0], weighted[-1]
        mean, deviation = (255 * torch.tensor(settings[key]) for key in ("mean", "std"))
        weight, bias = (scale / deviation).view(-1, 1, 1, 1), (offset - mean) / deviation
        normalization.load_state_dict({"weight": weight, "bias": bias})
        body = (one for one in network.layers if isinstance(one, Convolution) and one.norm)
        for ours, (conv, norm) in zip(body, self._layers, strict=False):
            assert ours.norm is not None and ours.norm.running_var is not None
            ours.conv.load_state_dict(conv.state_dict())
            ours.norm.load_state_dict(norm.state_dict())
            ours.norm.running_var += norm.eps - ours.norm.eps  # a stored network has the default
        classifier = self._model.classifier.state_dict()
        is_whole = len(architecture.blocks) == len(self.blocks) and hasattr(self._model, "bn2")
        if is_whole and classifier and classifier["weight"].shape == head.weight.shape:
            head.load_state_dict(classifier)
        return network

    def _require_same_layers(self) -> None:
        """Refuses a block with options that its class does not show, such as dilation."""
        task = TaskShape(Shape(224, 224, self._model.conv_stem.in_channels), 2)
        ops = (op for op in lower(Architecture(self.blocks, task)) if op.weights)
        for op, (conv, norm) in zip(ops, self._layers, strict=False):
            ours = op.weights, op.kernel, op.stride, (1, 1), op.activation
            theirs = conv.weight.numel(), conv.kernel_size, conv.stride, conv.dilation
            require(
                ours == (*theirs, _activation(norm)) and conv.bias is None,
                f"Block {op.block} of {self.name} has {conv}, which hwnas cannot lower there.",
            )


@lru_cache(maxsize=4)
def pretrained_named(identity: str) -> Pretrained:
    """The source of the weights that an architecture's `pretrained` names."""
    with torch.random.fork_rng(devices=[]):  # a training draws the same, cached or not
        return Pretrained(identity.rsplit("#", 1)[0])


def _downloaded(name: str) -> Any:
    if find_spec("timm") is None:
        raise missing_extra("A pretrained network", "teacher")
    import timm

    try:
        return timm.create_model(name, pretrained=True)
    except (RuntimeError, OSError, ValueError) as error:
        raise HwnasError(f"timm could not load {name}: {error}") from error


def _layers(unit: nn.Module) -> Iterator[tuple[Any, Any]]:
    """Each convolution with the batch norm that follows it."""
    convolutions = (part for part in unit.modules() if isinstance(part, nn.Conv2d))
    norms = (part for part in unit.modules() if isinstance(part, nn.BatchNorm2d))
    return zip(convolutions, norms, strict=True)


def _activation(norm: Any) -> Any:
    return _ACTIVATIONS[type(norm.act).__name__]


def _block(unit: nn.Module) -> Block:
    convolutions, norms = zip(*_layers(unit), strict=True)
    spatial = convolutions[len(convolutions) == 3]
    block = Block(
        "plain",
        convolutions[-1].out_channels,
        spatial.kernel_size[0],
        spatial.stride[0],
        skip=bool(getattr(unit, "has_skip", False)),
        activation=_activation(norms[0]),
        # At a stride of 1 the two are the same. TensorFlow's ports pad outside the convolution.
        padding="symmetric" if spatial.stride[0] > 1 and any(spatial.padding) else "same",
    )
    if len(convolutions) == 1:
        return block
    return replace(block, kind="inverted", inner=spatial.in_channels * (len(convolutions) == 3))
