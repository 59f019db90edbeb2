"""The paper's per-layer family (section 3.1.2), in which every prefix of layers is a network."""

from collections.abc import Sequence
from typing import Literal, cast

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import Architecture, Block, BlockKind, Pooling, TaskShape
from hwnas.spaces.base import Knob, NetworkSpace, checked_values, size_knob
from hwnas.spaces.macro import MAX_DEPTH, MAX_KERNEL, MAX_WIDTH, Bits, schedule
from hwnas.support.errors import require
from hwnas.trials.trial import Choices

GLOBAL_KNOBS = LAYER_KNOBS = 3
_FAMILIES: dict[str, tuple[BlockKind, Sequence[int], Sequence[int]]] = {
    "LeNet": ("plain", range(2, 5), (4, 8, 12, 16, 24)),
    "ResNet": ("residual", range(8, 21), (4, 6, 8, 10, 12)),
    "MobileNet": ("separable", range(4, 13), (8, 16, 24, 32, 48)),
}


class Layerwise(NetworkSpace):
    """A target depth, skips and pooling for the whole network, then each layer's kernel, width and
    bits. A partial network is the first blocks of the whole one, under the same classifier head.

    Args:
        family: The kind of block, and the defaults of `depths` and `widths`.
        depths: Target depths. Null is 2 to 4 for LeNet, 8 to 20 for ResNet, 4 to 12 for MobileNet.
        widths: A layer's channels in the first stage. Null takes the family's own five.
        kernels: Kernel sizes.
        skips: Whether blocks have skip connections.
        pools: The pooling between stages.
        bits: Weight bit-widths that each layer chooses from. Null is 4 and 8.
        stages: The most stages. Each halves the resolution and doubles the channels.
    """

    grows_by_layers = True

    def __init__(
        self,
        family: Literal["LeNet", "ResNet", "MobileNet"] = "LeNet",
        depths: Sequence[int] | None = None,
        widths: Sequence[int] | None = None,
        kernels: Sequence[int] = (3, 5),
        skips: Sequence[bool] = (False, True),
        pools: Sequence[Pooling] = ("max", "avg"),
        bits: Sequence[Bits] | None = None,
        stages: int = 4,
    ) -> None:
        require(family in _FAMILIES, f"space.family must be one of {', '.join(_FAMILIES)}.")
        require(1 <= stages <= 8, f"space.stages must lie in 1 to 8, not {stages}.")
        self._kind, default_depths, default_widths = _FAMILIES[family]
        self.depths = default_depths if depths is None else depths
        self.widths = default_widths if widths is None else widths
        self.family, self.kernels, self.skips, self.pools = family, kernels, skips, pools
        self.bits, self.stages = (4, 8) if bits is None else bits, stages
        knobs = [
            size_knob("depth", "space.depths", self.depths, MAX_DEPTH),
            Knob("skip", checked_values("space.skips", skips)),
            Knob("pool", checked_values("space.pools", pools)),
        ]
        for layer in range(max(self.depths)):
            knobs += [
                size_knob(f"kernel_{layer}", "space.kernels", kernels, MAX_KERNEL),
                size_knob(f"width_{layer}", "space.widths", self.widths, MAX_WIDTH),
                Knob(
                    f"bits_{layer}",
                    checked_values("space.bits", sorted(self.bits)),
                    quantization=True,
                ),
            ]
        self.knobs = tuple(knobs)

    def next_knob(self, prefix: Choices) -> Knob | None:
        finished = len(prefix) == GLOBAL_KNOBS + LAYER_KNOBS * int(prefix.get("depth", 0))
        return None if finished else self.knobs[len(prefix)]

    def depth(self, knobs: Choices) -> int:
        """The layers built so far."""
        return max(0, len(knobs) - GLOBAL_KNOBS) // LAYER_KNOBS

    def ends_step(self, prefix: Choices) -> bool:
        return len(prefix) <= GLOBAL_KNOBS or (len(prefix) - GLOBAL_KNOBS) % LAYER_KNOBS == 0

    def is_buildable(self, prefix: Choices) -> bool:
        return self.depth(prefix) > 0 and self.ends_step(prefix)

    def features(self, prefix: Choices) -> NDArray[np.float64]:
        """The one-hot slots, then the position, and the weights and work so far as shares of about
        the most that they can be."""
        deepest, weights, work = max(self.depths), 0.0, 0.0
        largest = (max(self.widths) * max(self.kernels)) ** 2 * max(self.bits) * deepest
        for stage, _, kernel, width, bits in self._layers(prefix):
            work += (size := (width * kernel) ** 2 * bits / largest)
            weights += size * 4.0 ** (stage + 1 - self.stages) * self.stages
        built = self.depth(prefix)
        context = built / deepest, built / int(prefix.get("depth", 1)), weights, work
        return np.concatenate([super().features(prefix), context])

    def architecture(self, knobs: Choices, task: TaskShape) -> Architecture:
        skip, pool = bool(knobs["skip"]), cast(Pooling, knobs["pool"])
        blocks = (
            Block(self._kind, width * 2**stage, kernel, 1, skip, pool if pooled else None, bits)
            for stage, pooled, kernel, width, bits in self._layers(knobs)
        )
        return Architecture(tuple(blocks), task)

    def _layers(self, prefix: Choices) -> list[tuple[int, bool, int, int, int]]:
        """The stage, pooling, kernel, width and bits of each layer that is fully decided."""
        places = schedule(int(prefix.get("depth", 0)), self.stages)[: self.depth(prefix)]
        return [
            (
                *place,
                int(prefix[f"kernel_{i}"]),
                int(prefix[f"width_{i}"]),
                int(prefix[f"bits_{i}"]),
            )
            for i, place in enumerate(places)
        ]
