"""The paper's per-layer family (section 3.1.2), in which every prefix of layers is a network."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import Pooling
from hwnas.spaces.base import Knob
from hwnas.spaces.macro import Bits, FamilyDefaults, PaperSpace
from hwnas.support.errors import require
from hwnas.trials.trial import Choices

GLOBAL_KNOBS = LAYER_KNOBS = 3
_OF_A_LAYER = "kernel", "width", "bits"
_FAMILIES = {
    "LeNet": FamilyDefaults("plain", range(2, 5), (4, 8, 12, 16, 24)),
    "ResNet": FamilyDefaults("residual", range(8, 21), (4, 6, 8, 10, 12)),
    "MobileNet": FamilyDefaults("separable", range(4, 13), (8, 16, 24, 32, 48)),
}


class Layerwise(PaperSpace):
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
        self.family = family
        super().__init__(depths, widths, kernels, skips, pools, bits, stages)
        depth, width, kernel, skip, pool, bit_width, *_ = self.knobs
        self.knobs = depth, skip, pool
        for layer in range(max(self.depths)):
            own = zip(_OF_A_LAYER, (kernel, width, bit_width), strict=True)
            self.knobs += tuple(replace(knob, name=f"{name}_{layer}") for name, knob in own)

    @property
    def defaults(self) -> FamilyDefaults:
        return _FAMILIES[self.family]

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
        for layer, (stage, _) in enumerate(self._places(prefix)):
            kernel, width, bits = (int(prefix[f"{name}_{layer}"]) for name in _OF_A_LAYER)
            work += (size := (width * kernel) ** 2 * bits / largest)
            weights += size * 4.0 ** (stage + 1 - self.stages) * self.stages
        built = self.depth(prefix)
        context = built / deepest, built / int(prefix.get("depth", 1)), weights, work
        return np.concatenate([super().features(prefix), context])
