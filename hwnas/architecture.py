"""An architecture is data: a list of blocks, an input shape and a number of classes."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

BlockKind = Literal["plain", "residual", "separable"]
Pooling = Literal["max", "avg"]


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

    def __str__(self) -> str:
        stride = f"s{self.stride}" if self.stride > 1 else ""
        skip = "+skip" if self.skip else ""
        pool = f" > {self.pool}pool" if self.pool else ""
        return f"{self.kind}{self.channels}k{self.kernel}{stride}{skip}@{self.bits}b{pool}"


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
