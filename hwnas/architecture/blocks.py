"""An architecture is data: an input shape, a list of blocks and a head."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal, cast, get_args

from hwnas.architecture.front_end import FrontEnd
from hwnas.architecture.shapes import Shape, TaskShape
from hwnas.support.errors import HwnasError

BlockKind = Literal["plain", "residual", "separable", "inverted"]
Pooling = Literal["max", "avg"]
Activation = Literal["relu", "relu6"]
BlockPadding = Literal["same", "symmetric", "valid_width"]
"""TFLite's, PyTorch's, or TFLite's above and below and none at the sides."""
_KINDS, _POOLINGS, _PADDINGS = get_args(BlockKind), get_args(Pooling), get_args(BlockPadding)
_ARCHITECTURE = re.compile(r"(\d+)x(\d+)x(\d+) > (.+) > dense(\d+)")
_BLOCK = re.compile(
    r"(plain|residual|separable|inverted)(\d+)(?:x(\d+))?k(\d+)(?:s(\d+))?(\+skip)?@(\d+)b"
    r"(?: > (max|avg)pool)?"
)


@dataclass(frozen=True)
class Block:
    """One block of a network.

    Attributes:
        kind: `plain`, `residual`, `separable` or `inverted`.
        skip: Whether it has a skip connection.
        pool: `max` or `avg` halves the resolution after the block.
        bits: The bit-width of its weights.
        expansion: An inverted bottleneck's inner channels, as a multiple of its input's.
        inner: The inner channels, in place of `expansion`. With 0, the block does not expand.
        kernel_height, stride_height: The kernel's height and the vertical stride, if they differ
            from `kernel` and `stride`.
        padding: `valid_width` adds no padding along time, so that a stream can keep its state.
    """

    kind: BlockKind
    channels: int
    kernel: int = 3
    stride: int = 1
    skip: bool = False
    pool: Pooling | None = None  # halves the resolution after the block
    bits: int = 8
    expansion: int = 1  # an inverted bottleneck's inner channels, as a multiple of its input's
    kernel_height: int | None = None  # where it differs from `kernel`, which then is the width
    stride_height: int | None = None  # likewise
    activation: Activation = "relu"
    padding: BlockPadding = "same"
    inner: int | None = None  # channels in place of `expansion`. With 0, the block does not expand

    @property
    def window(self) -> tuple[int, int]:
        """The kernel, down and across."""
        return self.kernel_height or self.kernel, self.kernel

    @property
    def steps(self) -> tuple[int, int]:
        """The stride, down and across."""
        return self.stride_height or self.stride, self.stride

    def __post_init__(self) -> None:
        if self.kind not in _KINDS:
            raise HwnasError(f"A block's kind is one of {', '.join(_KINDS)}, not {self.kind!r}.")
        if self.pool and self.pool not in _POOLINGS:
            raise HwnasError(f"A block's pool is max, avg or None, not {self.pool!r}.")
        if self.activation not in ("relu", "relu6") or self.padding not in _PADDINGS:
            raise HwnasError(
                f"A block uses relu or relu6, and pads same, symmetric or valid_width: {self!r}."
            )
        if (self.inner or 0) < 0:
            raise HwnasError(f"A block's inner channels must be 0 or more: {self!r}.")
        heights = (1 if size is None else size for size in (self.kernel_height, self.stride_height))
        if min(self.channels, self.kernel, self.stride, self.expansion, self.bits, *heights) < 1:
            raise HwnasError(f"A block's sizes and bits must be 1 or more: {self!r}.")

    def __str__(self) -> str:
        stride = f"s{pair_text(self.steps)}" if max(self.steps) > 1 else ""
        options = ["skip"] * self.skip + [self.activation] * (self.activation != "relu")
        options += [self.padding] * (self.padding != "same")
        pool = f" > {self.pool}pool" if self.pool else ""
        width = f"{self.channels}x{self.expansion}" if self.expansion > 1 else f"{self.channels}"
        width += "" if self.inner is None else f"i{self.inner}"
        name = f"{self.kind}{width}k{pair_text(self.window)}{stride}"
        return f"{'+'.join([name, *options])}@{self.bits}b{pool}"


def pair_text(pair: tuple[int, int]) -> str:
    return str(pair[0]) if pair[0] == pair[1] else f"{pair[0]}x{pair[1]}"


_USUAL = {field.name: field.default for field in fields(Block)}


@dataclass(frozen=True)
class Architecture:
    """Blocks in order, then the task's head with 8-bit weights. One for sounds or sensors has a
    `front_end` before them.

    As text, it reads `32x32x3 > plain16k3@8b > inverted24x4k5s2@4b > dense10`. The input comes
    first. Each block then has its kind, channels, expansion (`x`), kernel (`k`), stride (`s`) and
    bits. `k1x5` is a kernel one high and five wide.

    Attributes:
        pretrained: Names the weights that its training starts from. None is from scratch.
    """

    blocks: tuple[Block, ...]
    task: TaskShape
    front_end: FrontEnd | None = None
    pretrained: str | None = None

    @property
    def topology(self) -> "Architecture":
        """The same network without its bit-widths: all that float training depends on."""
        return replace(self, blocks=tuple(replace(block, bits=32) for block in self.blocks))

    def __str__(self) -> str:
        head = "dense" if self.task.head == "pooled" else self.task.head
        cells = f"c{self.task.cells}" if self.task.cells else ""
        body = *self.blocks, f"{head}{self.task.classes}{cells}"
        text = " > ".join(map(str, [self.task.input_shape, *body]))
        return f"{text} from {self.pretrained}" if self.pretrained else text

    def as_data(self) -> dict[str, Any]:
        """Plain data for storing. Defaults are left out, so a new field changes nothing stored."""
        blocks = [
            {name: value for name, value in vars(block).items() if value != _USUAL.get(name)}
            for block in self.blocks
        ]
        data = {"input": [*self.task.input_shape], "classes": self.task.classes, "blocks": blocks}
        unusual = {
            "head": self.task.head != "pooled" and self.task.head,
            "values": self.task.is_values,
            "cells": self.task.cells,
            "answer_bytes": self.task.answer_bytes,
            "no_stream": self.front_end and not self.task.has_stream,
            "front_end": self.front_end and asdict(self.front_end),
            "pretrained": self.pretrained,
        }
        return data | {name: value for name, value in unusual.items() if value}

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> "Architecture":
        blocks = tuple(Block(**block) for block in data["blocks"])
        front_end = FrontEnd(**data["front_end"]) if "front_end" in data else None
        head, is_values = data.get("head", "pooled"), data.get("values", False)
        cells, answer_bytes = data.get("cells", 0), data.get("answer_bytes", 0)
        shape, has_stream = Shape(*data["input"]), not data.get("no_stream")
        task = TaskShape(shape, data["classes"], head, is_values, cells, answer_bytes, has_stream)
        return cls(blocks, task, front_end, data.get("pretrained"))

    @classmethod
    def parse(cls, text: str) -> "Architecture | None":
        """The inverse of `str`, for square kernels, ReLU and a pooled head. None for any other
        text, such as the knobs of a table's row."""
        if not (match := _ARCHITECTURE.fullmatch(text)):
            return None
        blocks = tuple(
            Block(
                kind, int(channels), int(kernel), int(stride or 1), bool(skip),
                cast(Pooling | None, pool or None), int(bits), int(expansion or 1),
            )
            for kind, channels, expansion, kernel, stride, skip, bits, pool in _BLOCK.findall(text)
        )  # fmt: skip
        parsed = cls(blocks, TaskShape(Shape(*map(int, match.groups()[:3])), int(match[5])))
        return parsed if str(parsed) == text else None
