"""Architectures as data, and the graph of operations that they lower to."""

from hwnas.architecture.blocks import Architecture, Block, BlockKind, Pooling, Shape, Task

__all__ = ["Architecture", "Block", "BlockKind", "Pooling", "Shape", "Task"]
