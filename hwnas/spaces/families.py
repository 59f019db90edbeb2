"""Shapes of the Edge space that train well, to be scaled until they fill the limits."""

from dataclasses import dataclass

from hwnas.architecture import BlockKind
from hwnas.trials.trial import Value

BEST_RESOLUTION = 64
SCALES = (2.0, 1.6, 1.25, 1.0, 0.8, 0.64, 0.5, 0.4, 0.32, 0.25)
WIDTH_TIMES_SIDE = 512  # so each halving of the map doubles the channels, at the same work a layer
WIDEST_STEM_MAP, BODY_MAP, LAST_MAP = 40, 8, 5.5


@dataclass(frozen=True)
class Family:
    """The block and the depth of each stage. Further stages repeat the last."""

    blocks: tuple[BlockKind, ...]
    depths: tuple[int, ...]

    def wish(self, knob: str, scale: float, side: float, stages: int) -> Value:
        """`side` is that of the feature map before this stage. A knob that a subclass of the space
        has added gets no wish: the empty text."""
        role, _, place = knob.partition("_")
        if role == "stem":
            stride = 2 if side > WIDEST_STEM_MAP else 1
            return stride if place == "stride" else scale * WIDTH_TIMES_SIDE * stride / side
        if not place.isdigit():
            return ""
        stage = min(int(place), len(self.blocks) - 1)
        stride = 2 if side > (LAST_MAP if int(place) == stages - 1 else BODY_MAP) else 1
        wishes: dict[str, Value] = {
            "depth": self.depths[stage],
            "block": self.blocks[stage],
            "width": scale * WIDTH_TIMES_SIDE * stride / side,
            "stride": stride,
            "kernel": 3,
            "expansion": 3,
            "bits": 8,
        }
        return wishes.get(role, "")


FAMILIES = (
    Family(("plain", "plain", "residual", "plain"), (1, 1, 1, 1)),
    Family(("plain", "plain", "plain", "plain"), (1, 1, 1, 2)),
    Family(("plain", "residual", "residual", "residual"), (1, 1, 1, 1)),
)
