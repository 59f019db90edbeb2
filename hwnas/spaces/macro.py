"""The paper's three macro families, in which one set of knobs fixes the whole network."""

from collections.abc import Sequence
from typing import ClassVar, Literal, cast

from hwnas.architecture import Architecture, Block, BlockKind, Pooling, TaskShape
from hwnas.spaces.base import Knob, NetworkSpace, checked_values, size_knob
from hwnas.support.errors import require
from hwnas.trials.trial import Choices

Bits = Literal[4, 8]
MAX_DEPTH, MAX_WIDTH, MAX_KERNEL = 64, 1024, 11


def schedule(depth: int, most_stages: int) -> list[tuple[int, bool]]:
    """Each block's stage, and whether pooling follows it. Spare blocks go to the later stages."""
    stages = min(depth, most_stages)
    return [
        (stage, to_go == 1 and stage < stages - 1)
        for stage in range(stages)
        for to_go in range((depth + stage) // stages, 0, -1)
    ]


class _Family(NetworkSpace):
    block_kind: ClassVar[BlockKind]
    default_depths: ClassVar[tuple[int, ...]]
    default_widths: ClassVar[tuple[int, ...]]

    # A change of class keeps shared keys, so defaults that differ between spaces are null.
    def __init__(
        self,
        depths: Sequence[int] | None = None,
        widths: Sequence[int] | None = None,
        kernels: Sequence[int] = (3, 5),
        skips: Sequence[bool] = (False, True),
        pools: Sequence[Pooling] = ("max", "avg"),
        bits: Sequence[Bits] | None = None,
        stages: int = 4,
    ) -> None:
        """
        Args:
            depths: Numbers of blocks. Null takes the family's own.
            widths: Channels of the first stage. Null takes the family's own.
            kernels: Kernel sizes.
            skips: Whether blocks have skip connections.
            pools: The pooling between stages.
            bits: Weight bit-widths that each block chooses from. Null is 4 and 8.
            stages: The most stages. Each halves the resolution and doubles the channels.
        """
        require(1 <= stages <= 8, f"space.stages must lie in 1 to 8, not {stages}.")
        self.depths = self.default_depths if depths is None else depths
        self.widths = self.default_widths if widths is None else widths
        self.kernels, self.skips, self.pools = kernels, skips, pools
        self.bits, self.stages = (4, 8) if bits is None else bits, stages
        self._macro = (
            size_knob("depth", "space.depths", self.depths, MAX_DEPTH),
            size_knob("width", "space.widths", self.widths, MAX_WIDTH),
            size_knob("kernel", "space.kernels", kernels, MAX_KERNEL),
            Knob("skip", checked_values("space.skips", skips)),
            Knob("pool", checked_values("space.pools", pools)),
        )
        bit_values = checked_values("space.bits", sorted(self.bits))
        self.knobs = self._macro + tuple(
            Knob(f"bits_{index}", bit_values, quantization=True)
            for index in range(max(self.depths))
        )

    def next_knob(self, prefix: Choices) -> Knob | None:
        if len(prefix) == len(self._macro) + self.depth(prefix):
            return None
        return self.knobs[len(prefix)]

    def depth(self, knobs: Choices) -> int:
        return int(knobs.get("depth", 0))

    def architecture(self, knobs: Choices, task: TaskShape) -> Architecture:
        blocks = (
            Block(
                self.block_kind,
                channels=int(knobs["width"]) * 2**stage,
                kernel=int(knobs["kernel"]),
                skip=bool(knobs["skip"]),
                pool=cast(Pooling, knobs["pool"]) if pooled else None,
                bits=int(knobs[f"bits_{index}"]),
            )
            for index, (stage, pooled) in enumerate(schedule(self.depth(knobs), self.stages))
        )
        return Architecture(tuple(blocks), task)


class LeNet(_Family):
    """Plain convolutions: 2 to 4 blocks, 4 to 24 channels in the first."""

    block_kind = "plain"
    default_depths = (2, 3, 4)
    default_widths = (4, 8, 16, 24)


class ResNet(_Family):
    """Blocks of two convolutions: 2 to 8 blocks, 4 to 16 channels in the first."""

    block_kind = "residual"
    default_depths = (2, 3, 4, 6, 8)
    default_widths = (4, 8, 12, 16)


class MobileNet(_Family):
    """Depthwise-separable blocks: 4 to 12 blocks, 8 to 48 channels in the first."""

    block_kind = "separable"
    default_depths = (4, 6, 8, 12)
    default_widths = (8, 16, 32, 48)
