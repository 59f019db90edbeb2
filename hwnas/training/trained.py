"""A fully trained candidate: its float and integer forms, and the file that holds both."""

import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from torch import Tensor, nn

from hwnas.architecture import Shape
from hwnas.backends.integer_model import Affine, IntegerModel, Weights
from hwnas.backends.onnx_file import serialize_onnx
from hwnas.backends.program import Program, program_of
from hwnas.backends.reference import run_program
from hwnas.data.dataset import Bounds, Examples
from hwnas.networks.archive import packed, unpacked
from hwnas.networks.network import Network
from hwnas.runs import upgrades
from hwnas.support.errors import HwnasError, require
from hwnas.support.files import write_atomically

MODEL, FORMAT_VERSION = "model.npz", 4
PLAIN_FORMAT, EXTENDED_FORMAT = 2, 3  # which earlier releases read


@dataclass(frozen=True)
class TrainedModel:
    """Both forms take NCHW images in the data's own units, such as pixels from 0 to 255."""

    network: Network  # with batch norm folded; it reads (image - offset) / scale
    integers: IntegerModel
    classes: tuple[str, ...]
    offset: float
    scale: float
    bounds: Bounds | None = None  # the float form clips to them, as the int8 input saturates

    @property
    def input(self) -> Affine:
        """From the data's own units. It is the input tensor's too, unless the offset is not 0."""
        own = self.integers.tensors[0]
        return Affine(own.scale, own.zero_point - round(self.offset / own.scale))

    @property
    def input_shape(self) -> Shape:
        return self.network.graph[0].input_shape

    def quantized(self, images: Tensor) -> Tensor:
        return ((images.double() / self.input.scale).round() + self.input.zero_point).clamp(
            -128, 127
        )

    def inputs(self, images: Tensor) -> NDArray[np.int8]:
        """As the device has them: quantized, and NHWC."""
        return self.quantized(images.cpu()).permute(0, 2, 3, 1).numpy().astype(np.int8)

    @cached_property
    def program(self) -> Program:
        return program_of(self.integers)

    def normalized(self, images: Tensor) -> Tensor:
        """What the float network reads."""
        values = images.float().clamp(*self.bounds) if self.bounds else images.float()
        return (values - self.offset) / self.scale

    def float_logits(self, images: Tensor) -> Tensor:
        logits: Tensor = self.network(self.normalized(images))
        return logits

    def integer_logits(self, images: Tensor) -> Tensor:
        output = self.integers.tensors[-1]
        return ((self._run(images) - output.zero_point) * output.scale).to(images.device)

    def raw_logits(self, split: Examples) -> NDArray[np.int64]:
        """The int8 outputs, for pictures of any size."""
        batches = split.resized(self.input_shape).batches()
        return torch.cat([*map(self._run, batches)]).long().numpy()

    def chances(self, raw_logits: NDArray[np.int64]) -> NDArray[np.float64]:
        return np.asarray(softmax(raw_logits * self.integers.tensors[-1].scale, axis=1))

    def _run(self, images: Tensor) -> Tensor:
        return torch.from_numpy(run_program(self.program, self.inputs(images))).float()

    def as_onnx(self) -> bytes:
        parameters = (
            {name: parameter.detach().numpy() for name, parameter in layer.named_parameters()}
            for _, layer in self.network.weighted_layers()
        )
        return serialize_onnx(self.network.graph, parameters, self.offset, self.scale, self.bounds)

    def save(self, path: Path) -> None:
        weights = {
            index: [torch.tensor(array) for array in (w.values, w.scales, w.bias)]
            for index, w in self.integers.weights.items()
        }
        version = EXTENDED_FORMAT if self.network.architecture.is_extended else PLAIN_FORMAT
        state = {
            "format": FORMAT_VERSION if self.bounds else version,
            "architecture": self.network.architecture.as_data(),
            "classes": self.classes,
            "offset": self.offset,
            "scale": self.scale,
            "bounds": self.bounds,
            "float": self.network.state_dict(),
            "tensors": [[affine.scale, affine.zero_point] for affine in self.integers.tensors],
            "weights": weights,
        }
        write_atomically(path, packed(state))

    @classmethod
    def load(cls, path: Path) -> "TrainedModel":
        try:
            state = unpacked(path.read_bytes())
            require(state["format"] <= FORMAT_VERSION, f"{path} is from a later hwnas. Upgrade.")
            architecture = upgrades.architecture(state["architecture"])
            with torch.random.fork_rng(devices=[]):
                network = Network(architecture).folded()
            network.load_state_dict(state["float"])
        except HwnasError:
            raise
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise HwnasError(
                f"{path} is missing or damaged. Remove {path.parent}, and run hwnas train again."
            ) from error
        weights = {i: Weights(*(t.numpy() for t in parts)) for i, parts in state["weights"].items()}
        tensors = [Affine(*pair) for pair in state["tensors"]]
        integers = IntegerModel(network.graph, tensors, weights, architecture.front_end)
        bounds = tuple(state.get("bounds") or ()) or None
        classes = tuple(state["classes"])
        return cls(network, integers, classes, state["offset"], state["scale"], bounds)


class LoadedModel(nn.Module):
    """NCHW images in the data's own units in, and a logit for each of `classes` out."""

    def __init__(self, trained: TrainedModel, quantized: bool) -> None:
        super().__init__()
        self.classes, self.input_shape = trained.classes, trained.input_shape
        self.network, self._trained, self._quantized = trained.network, trained, quantized

    def forward(self, images: Tensor) -> Tensor:
        trained = self._trained
        return trained.integer_logits(images) if self._quantized else trained.float_logits(images)


@torch.no_grad()
def all_logits(logits: Callable[[Tensor], Tensor], split: Examples) -> Tensor:
    return torch.cat([*map(logits, split.batches())])


def predictions(logits: Callable[[Tensor], Tensor], split: Examples) -> NDArray[np.int64]:
    return np.asarray(all_logits(logits, split).numpy().argmax(1))
