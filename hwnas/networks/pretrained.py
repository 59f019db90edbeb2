"""Fetches a pretrained network of timm, and lowers it to blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from hwnas.architecture import Architecture, Block, Shape, TaskShape
from hwnas.networks.network import Network
from hwnas.networks.source import Source, convolutions
from hwnas.support.errors import HwnasError, require
from hwnas.support.hub import ModelFolder, in_a_line, quiet_libraries

USUAL = (
    "tf_mobilenetv3_small_minimal_100.in1k@0b16b3a73403a011e0961d90c072d9b30bf95a80",
    "tf_mobilenetv3_large_minimal_100.in1k@3ed7bdd96cf26c2055bea283c3405704bf0a7981",
    "efficientnet_lite0.ra_in1k@29046ba6cc39eacfd5c7e6ffc1ae6188cfaa7609",
)
"""What `pretrained=auto` stands for. In a few fine-tunings on small sets, neither MobileNetV4 nor
MobileNetV3 with hard-swish and squeeze-and-excitation did clearly better than the minimal V3."""
_ACTIVATIONS = {"ReLU": "relu", "ReLU6": "relu6", "Identity": None}
_FAMILIES = ("EfficientNet", "MobileNetV3")  # timm's classes; MobileNetV2 is an EfficientNet
_LOWERED = {
    *_ACTIVATIONS, "Conv2d", "Conv2dSame", "BatchNormAct2d", "DropPath", "Sequential", "ConvBnAct",
    "DepthwiseSeparableConv", "InvertedResidual",
}  # fmt: skip


class Pretrained(Source):
    """A MobileNet or an EfficientNet-Lite of timm. Its normalization of the input is folded into
    its stem, which therefore pads with black.

    Args:
        name: timm's name for it, such as `mobilenetv2_100.ra_in1k`, or a model of the Hugging Face
            Hub, where `name@revision` pins one, or a folder with timm's `config.json` and
            `model.safetensors`.
        model: The module, if it is already loaded.
    """

    def __init__(self, name: str, model: Any = None) -> None:
        credit: dict[str, str | None] = {"name": name, "licence": None}
        with torch.random.fork_rng(devices=[]):
            if model is None:
                files = _files(name)
                model, credit = _loaded(files), files.credit
                name = files.name.removeprefix("timm/")
            super().__init__(name, _lowered(name, model), credit)


def source_names(given: str | Sequence[str] | None) -> tuple[str, ...] | None:
    """The networks that the key `pretrained` names, with folders as absolute paths."""
    if given is None:
        return None
    names: list[str] = []
    for name in [given] if isinstance(given, str) else given:
        require(name.strip(), "pretrained is empty. Give auto, null, a name or a folder.")
        is_folder = (folder := Path(name).expanduser()).is_dir()
        names += USUAL if name == "auto" else [str(folder.absolute()) if is_folder else name]
    return tuple(dict.fromkeys(names))


def _files(name: str) -> ModelFolder:
    import timm

    if "/" not in name and not Path(name).expanduser().is_dir():
        own, at, revision = next((u for u in USUAL if u.startswith(f"{name}@")), name).partition(
            "@"
        )
        try:
            settings = timm.get_pretrained_cfg(own)
        except RuntimeError:  # of an unknown tag
            settings = None
        if not (settings and settings.hf_hub_id):
            raise HwnasError(
                f"pretrained: '{name}' is no folder, and timm has no weights of that name. Give "
                "auto, null, a folder, or a name such as mobilenetv2_100.ra_in1k."
            )
        name = settings.hf_hub_id + at + revision
    return ModelFolder.of(name, "pretrained network")


def _loaded(files: ModelFolder) -> Any:
    import timm

    require(
        all((files.path / name).is_file() for name in ("config.json", "model.safetensors")),
        f"The pretrained network {files.name} needs timm's config.json and model.safetensors. "
        "Other formats are pickles, which are not read.",
    )
    try:
        with quiet_libraries():
            return timm.create_model(f"local-dir:{files.path}", pretrained=True)
    except Exception as error:  # of the JSON, the safetensors or the model's class
        raise HwnasError(f"timm could not load {files.name} ({in_a_line(error)}).") from error


@torch.no_grad()
def _lowered(name: str, model: Any) -> Network:
    units, channels = _units(name, model), model.conv_stem.in_channels
    require(channels in (1, 3), f"{name} reads {channels} channels, and pictures have 1 or 3.")
    task = TaskShape(Shape(224, 224, channels), 2)
    network = Network(Architecture(tuple(map(_block, units)), task))
    ops = (op for op in network.graph if op.weights)
    theirs = (layer for unit in units for layer in _layers(unit))
    for op, ours, (conv, norm) in zip(ops, convolutions(network), theirs, strict=False):
        shape = conv.weight.numel(), conv.kernel_size, conv.stride, conv.dilation
        require(  # a block may have options that its class does not show
            (op.weights, op.kernel, op.stride, (1, 1), op.activation) == (*shape, _activation(norm))
            and conv.bias is None,
            f"Block {op.block} of {name} has {conv}, which hwnas cannot lower there.",
        )
        assert ours.norm is not None and ours.norm.running_var is not None
        ours.conv.load_state_dict(conv.state_dict())
        ours.norm.load_state_dict(norm.state_dict())
        ours.norm.running_var += norm.eps - ours.norm.eps  # a stored network has the default
    settings, stem = model.pretrained_cfg, next(convolutions(network))
    mean, deviation = (255 * torch.tensor(settings[key]).view(-1, 1, 1) for key in ("mean", "std"))
    assert stem.norm is not None and stem.norm.running_mean is not None
    stem.norm.running_mean += (stem.conv.weight * mean / deviation).sum((1, 2, 3))
    stem.conv.weight *= 128 / deviation
    return network


def _units(name: str, model: Any) -> Sequence[nn.Module]:
    """The modules that each become a block."""
    family = type(model).__name__
    require(
        family in _FAMILIES,
        f"{name} is a {family}, and only timm's {' and '.join(_FAMILIES)} classes can be used.",
    )
    units = [nn.Sequential(model.conv_stem, model.bn1), *(b for s in model.blocks for b in s)]
    if family == "EfficientNet":  # MobileNetV3's last convolution follows its pooling
        units.append(nn.Sequential(model.conv_head, model.bn2))
    if foreign := {type(part).__name__ for unit in units for part in unit.modules()} - _LOWERED:
        raise HwnasError(
            f"{name} uses {', '.join(sorted(foreign))}, which hwnas cannot run on a device. "
            "Choose a network of convolutions with ReLU or ReLU6, such as mobilenetv2_100."
        )
    return units


def _layers(unit: nn.Module) -> Iterator[tuple[Any, Any]]:
    """Each convolution with the batch norm that follows it."""
    layers = (part for part in unit.modules() if isinstance(part, nn.Conv2d))
    norms = (part for part in unit.modules() if isinstance(part, nn.BatchNorm2d))
    return zip(layers, norms, strict=True)


def _activation(norm: Any) -> Any:
    return _ACTIVATIONS[type(norm.act).__name__]


def _block(unit: nn.Module) -> Block:
    layers, norms = zip(*_layers(unit), strict=True)
    spatial = layers[len(layers) == 3]
    block = Block(
        "plain",
        layers[-1].out_channels,
        spatial.kernel_size[0],
        spatial.stride[0],
        skip=bool(getattr(unit, "has_skip", False)),
        activation=_activation(norms[0]),
        # At a stride of 1 the two are the same. TensorFlow's ports pad outside the convolution.
        padding="symmetric" if spatial.stride[0] > 1 and any(spatial.padding) else "same",
    )
    if len(layers) == 1:
        return block
    return replace(block, kind="inverted", inner=spatial.in_channels * (len(layers) == 3))
