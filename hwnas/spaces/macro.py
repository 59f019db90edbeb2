"""The paper's three macro families, in which one set of knobs fixes the whole network."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Literal, NamedTuple, cast

from hwnas.architecture import Architecture, Block, BlockKind, Pooling, TaskShape
from hwnas.spaces.base import Knob, NetworkSpace, bits_knob, checked_values, size_knob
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


class FamilyDefaults(NamedTuple):
    kind: BlockKind
    depths: Sequence[int]
    widths: Sequence[int]


class PaperSpace(NetworkSpace):
    """Blocks of one kind, in stages with pooling between them."""

    @property
    @abstractmethod
    def defaults(self) -> FamilyDefaults: ...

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
        self.depths = self.defaults.depths if depths is None else depths
        self.widths = self.defaults.widths if widths is None else widths
        self.kernels, self.skips, self.pools = kernels, skips, pools
        self.bits, self.stages = (4, 8) if bits is None else bits, stages
        self._macro = (
            size_knob("depth", "space.depths", self.depths, MAX_DEPTH),
            size_knob("width", "space.widths", self.widths, MAX_WIDTH),
            size_knob("kernel", "space.kernels", kernels, MAX_KERNEL),
            Knob("skip", checked_values("space.skips", skips)),
            Knob("pool", checked_values("space.pools", pools)),
        )
        bit_widths = (bits_knob(f"bits_{i}", self.bits) for i in range(max(self.depths)))
        self.knobs = (*self._macro, *bit_widths)

    def next_knob(self, prefix: Choices) -> Knob | None:
        if len(prefix) == len(self._macro) + self.depth(prefix):
            return None
        return self.knobs[len(prefix)]

    def depth(self, knobs: Choices) -> int:
        return int(knobs.get("depth", 0))

    def _places(self, knobs: Choices) -> list[tuple[int, bool]]:
        """The `schedule` of the blocks that are decided."""
        return schedule(int(knobs.get("depth", 0)), self.stages)[: self.depth(knobs)]

    def architecture(self, knobs: Choices, task: TaskShape) -> Architecture:
        blocks = (
            Block(
                self.defaults.kind,
                channels=int(knobs.get("width") or knobs[f"width_{index}"]) * 2**stage,
                kernel=int(knobs.get("kernel") or knobs[f"kernel_{index}"]),
                skip=bool(knobs["skip"]),
                pool=cast(Pooling, knobs["pool"]) if pooled else None,
                bits=int(knobs[f"bits_{index}"]),
            )
            for index, (stage, pooled) in enumerate(self._places(knobs))
        )
        return Architecture(tuple(blocks), task)


class LeNet(PaperSpace):
    """Plain convolutions: 2 to 4 blocks, 4 to 24 channels in the first."""

    defaults = FamilyDefaults("plain", depths=(2, 3, 4), widths=(4, 8, 16, 24))


class ResNet(PaperSpace):
    """Blocks of two convolutions: 2 to 8 blocks, 4 to 16 channels in the first."""

    defaults = FamilyDefaults("residual", depths=(2, 3, 4, 6, 8), widths=(4, 8, 12, 16))


class MobileNet(PaperSpace):
    """Depthwise-separable blocks: 4 to 12 blocks, 8 to 48 channels in the first."""

    defaults = FamilyDefaults("separable", depths=(4, 6, 8, 12), widths=(8, 16, 32, 48))
