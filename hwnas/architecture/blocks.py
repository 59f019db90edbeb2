"""An architecture is data: a list of blocks, an input shape and a number of classes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, NamedTuple, cast, get_args

from hwnas.support.errors import HwnasError

BlockKind = Literal["plain", "residual", "separable", "inverted"]
Pooling = Literal["max", "avg"]
_KINDS, _POOLINGS = get_args(BlockKind), get_args(Pooling)
_ARCHITECTURE = re.compile(r"(\d+)x(\d+)x(\d+) > (.+) > dense(\d+)")
_BLOCK = re.compile(
    r"(plain|residual|separable|inverted)(\d+)(?:x(\d+))?k(\d+)(?:s(\d+))?(\+skip)?@(\d+)b"
    r"(?: > (max|avg)pool)?"
)


class Shape(NamedTuple):
    height: int
    width: int
    channels: int

    @property
    def elements(self) -> int:
        return self.height * self.width * self.channels

    def __str__(self) -> str:
        return f"{self.height}x{self.width}x{self.channels}"


class Task(NamedTuple):
    """What a data set fixes about every architecture."""

    input_shape: Shape
    classes: int


@dataclass(frozen=True)
class Block:
    kind: BlockKind
    channels: int
    kernel: int = 3
    stride: int = 1
    skip: bool = False
    pool: Pooling | None = None  # halves the resolution after the block
    bits: int = 8
    expansion: int = 1  # an inverted bottleneck's inner channels, as a multiple of its input's

    def __post_init__(self) -> None:
        if self.kind not in _KINDS:
            raise HwnasError(f"A block's kind is one of {', '.join(_KINDS)}, not {self.kind!r}.")
        if self.pool and self.pool not in _POOLINGS:
            raise HwnasError(f"A block's pool is max, avg or None, not {self.pool!r}.")
        if min(self.channels, self.kernel, self.stride, self.expansion, self.bits) < 1:
            raise HwnasError(f"A block's sizes and bits must be 1 or more: {self!r}.")

    def __str__(self) -> str:
        stride = f"s{self.stride}" if self.stride > 1 else ""
        skip = "+skip" if self.skip else ""
        pool = f" > {self.pool}pool" if self.pool else ""
        width = f"{self.channels}x{self.expansion}" if self.expansion > 1 else self.channels
        return f"{self.kind}{width}k{self.kernel}{stride}{skip}@{self.bits}b{pool}"


_USUAL = {field.name: field.default for field in fields(Block)}


@dataclass(frozen=True)
class Architecture:
    """Blocks in order, then global average pooling and one dense layer with 8-bit weights."""

    blocks: tuple[Block, ...]
    task: Task

    @property
    def topology(self) -> "Architecture":
        """The same network without its bit-widths: all that float training depends on."""
        return replace(self, blocks=tuple(replace(block, bits=32) for block in self.blocks))

    def __str__(self) -> str:
        layers = [self.task.input_shape, *self.blocks, f"dense{self.task.classes}"]
        return " > ".join(map(str, layers))

    def as_data(self) -> dict[str, Any]:
        """For storing; the string is for people. Defaults are left out, so a new field of `Block`
        changes nothing that is stored."""
        blocks = [
            {name: value for name, value in vars(block).items() if value != _USUAL.get(name)}
            for block in self.blocks
        ]
        return {"input": [*self.task.input_shape], "classes": self.task.classes, "blocks": blocks}

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> "Architecture":
        blocks = tuple(Block(**block) for block in data["blocks"])
        return cls(blocks, Task(Shape(*data["input"]), data["classes"]))

    @classmethod
    def parse(cls, text: str) -> "Architecture | None":
        """The inverse of `str`. None for any other text, such as the knobs of a table's row."""
        if not (match := _ARCHITECTURE.fullmatch(text)):
            return None
        blocks = tuple(
            Block(
                kind, int(channels), int(kernel), int(stride or 1), bool(skip),
                cast(Pooling | None, pool or None), int(bits), int(expansion or 1),
            )
            for kind, channels, expansion, kernel, stride, skip, bits, pool in _BLOCK.findall(text)
        )  # fmt: skip
        parsed = cls(blocks, Task(Shape(*map(int, match.groups()[:3])), int(match[5])))
        return parsed if str(parsed) == text else None
