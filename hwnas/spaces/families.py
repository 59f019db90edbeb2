"""Shapes of the Edge space that train well, to be scaled until they fill the limits."""

from dataclasses import dataclass

from hwnas.architecture import BlockKind
from hwnas.trials.trial import Value

BEST_RESOLUTION, FINEST_USEFUL, RESOLUTION_EXPONENT = 64, 96, 0.4
SCALES = (2.0, 1.6, 1.25, 1.0, 0.8, 0.64, 0.5, 0.4, 0.32, 0.25)
LEAST_SCALE = 0.1
WIDTH_TIMES_SIDE = 512  # so each halving of the map doubles the channels, at the same work a layer
WIDEST_STEM_MAP, BODY_MAP, LAST_MAP = 40, 8, 5.5


@dataclass(frozen=True)
class Family:
    """The block and the depth of each stage. Further stages repeat the last. `worth` is what a
    MAC of it does for accuracy, against one of `FAMILIES[0]`. With `fine_end`, the last stage
    doubles the channels and keeps its map."""

    blocks: tuple[BlockKind, ...]
    depths: tuple[int, ...]
    worth: float = 1.0
    fine_end: bool = False

    def promise(self, macs: int, resolution: int) -> float:
        """A member's expected merit, fitted to the trainings of `tools/bench starts`."""
        return float(self.worth * macs * min(resolution, FINEST_USEFUL) ** RESOLUTION_EXPONENT)

    def wish(self, knob: str, scale: float, side: float, stages: int) -> Value:
        """The value that this family wants for a knob. `side` is that of the feature map before
        this stage. A knob that a subclass of the space has added gets the empty text."""
        role, _, place = knob.partition("_")
        if role == "stem":
            stride = 2 if side > WIDEST_STEM_MAP else 1
            return stride if place == "stride" else scale * WIDTH_TIMES_SIDE * stride / side
        if not place.isdigit():
            return ""
        stage = min(int(place), len(self.blocks) - 1)
        is_last = int(place) == stages - 1
        stride = 2 if side > (LAST_MAP if is_last and not self.fine_end else BODY_MAP) else 1
        growth = 2 if is_last and self.fine_end else stride
        wishes: dict[str, Value] = {
            "depth": self.depths[stage],
            "block": self.blocks[stage],
            "width": scale * WIDTH_TIMES_SIDE * growth / side,
            "stride": stride,
            "kernel": 3,
            "expansion": 3,
            "bits": 8,
        }
        return wishes.get(role, "")


FAMILIES = (
    Family(("plain", "plain", "residual", "plain"), (1, 1, 1, 1)),
    Family(("plain", "plain", "plain", "plain"), (1, 1, 1, 2), 0.9),
    Family(("plain", "residual", "residual", "residual"), (1, 1, 1, 1), 0.7),
)
# These train more slowly, and pay only where flash is what limits a model.
COMPACT_FAMILIES = (
    Family(("plain", "separable", "separable", "separable"), (1, 2, 2, 2), 0.7),
    Family(("plain", "plain", "inverted", "inverted"), (1, 1, 2, 2), 0.7),
)
# It loses a short training by up to six points, and is level near three times the usual length.
LONG_FAMILY = Family(("plain", "plain", "residual", "separable"), (1, 1, 1, 3), 1.5, fine_end=True)
