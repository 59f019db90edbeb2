"""A space made for microcontrollers."""

import copy
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import cast

from hwnas.architecture import Architecture, BlockKind, FrontEnd, Shape, TaskShape
from hwnas.architecture.graph import macs
from hwnas.spaces.base import Knob, NetworkSpace, bits_knob, checked_values, size_knob
from hwnas.spaces.families import (
    BEST_RESOLUTION,
    COMPACT_FAMILIES,
    FAMILIES,
    LEAST_SCALE,
    LONG_FAMILY,
    SCALES,
    Family,
)
from hwnas.spaces.macro import MAX_KERNEL, MAX_WIDTH, Bits
from hwnas.spaces.signal import Signal
from hwnas.spaces.stages import Staged, stage_blocks, stem, with_wide_end
from hwnas.support.errors import require
from hwnas.trials.trial import Choices, Value

RESOLUTIONS = (16, 24, 32, 48, 64, 96)
WIDTHS = ((8, 12, 16, 24, 32), (12, 16, 24, 32, 48), (16, 24, 32, 48, 64), (24, 32, 48, 64, 96))
MAX_STAGES, MAX_BLOCKS, MAX_EXPANSION, MAX_RESOLUTION = 6, 8, 8, 1024
FIRST_MAP = 48  # a stage strides while its feature map is wider than this, halved for each stage
LAST_MAP = 8  # but it need not go below this,
MIN_MAP = 3  # and may not go below this
CELLS_A_PLACE = 3  # nor may a grid need more along the side of each place


class Edge(Staged):
    """An input resolution, a 3x3 stem, and stages that each choose their depth, block type, width,
    kernel and stride. Strides that would leave a feature map very large or tiny are not offered.
    For sounds and sensors, the stages run along time.

    Args:
        resolutions: The input's longer side, in pixels. Null offers the data's own size and those
            of 16, 24, 32, 48, 64 and 96 that are smaller, if they fit in the camera's frame. Arrays
            of real numbers are never resized.
        stem_widths: Channels of the stem.
        blocks: Block types.
        widths: For each stage, a list of the channel counts to choose from. Null gives four stages
            with five choices each.
        depths: Blocks in a stage. 0 leaves out any stage but the first. Null is 0 to 3.
        kernels: Kernel sizes.
        expansions: An inverted bottleneck's inner channels, as a multiple of its input's.
        bits: Weight bit-widths that each stage chooses from. Null is 8. 4 saves flash only.
        pyramid: Offer only shapes that use their budget well. Each stage is one to three times as
            wide as the one before, and no stage is skipped while the feature map is wider than 8.
            Only depthwise convolutions take the larger kernels, on maps at least as wide as the
            kernel.
    """

    def __init__(
        self,
        resolutions: Sequence[int] | None = None,
        stem_widths: Sequence[int] = (4, 8, 12, 16, 24),
        blocks: Sequence[BlockKind] = ("plain", "residual", "separable", "inverted"),
        widths: Sequence[Sequence[int]] | None = None,
        depths: Sequence[int] | None = None,
        kernels: Sequence[int] = (3, 5),
        expansions: Sequence[int] = (2, 3, 4),
        bits: Sequence[Bits] | None = None,
        pyramid: bool = False,
    ) -> None:
        self.resolutions, self.stem_widths, self.blocks = resolutions, stem_widths, blocks
        self.widths = WIDTHS if widths is None else widths
        self.depths = (0, 1, 2, 3) if depths is None else depths
        self.kernels, self.expansions, self.pyramid = kernels, expansions, pyramid
        self.bits = (8,) if bits is None else bits
        require(0 < len(self.widths) <= MAX_STAGES, f"space.widths needs 1 to {MAX_STAGES} stages.")
        self._least_map = 0.0
        self._lay_out(Shape(96, 96, 3), RESOLUTIONS if resolutions is None else resolutions)

    def for_task(self, task: TaskShape, resizable: bool) -> "Edge":
        side = max(task.input_shape[:2])
        wanted = (*RESOLUTIONS, side) if self.resolutions is None else self.resolutions
        require(
            self.resolutions is None or (max(wanted) <= side and resizable) or {*wanted} == {side},
            f"space.resolutions is {list(wanted)}, but the data is {task.input_shape}. Pictures "
            "can only be made smaller, and arrays of real numbers keep their size.",
        )
        space, possible = copy.copy(self), [value for value in {*wanted} if value <= side]
        space._lay_out(task.input_shape, possible if resizable else [side])
        height, width, _ = task.input_shape
        space._least_map = task.cells * math.sqrt(height * width) / side / CELLS_A_PLACE
        return space

    def for_frame(self, frame: tuple[int, int]) -> "Edge":
        if self.resolutions is not None:
            return self
        space, (knob, *others) = copy.copy(self), self.knobs
        seen = tuple(one for one in knob.values if self._shape.scaled(int(one)).fits_in(frame))
        space._set_knobs([replace(knob, values=seen or knob.values[:1]), *others])
        return space

    def for_front_ends(self, task: TaskShape, front_ends: Sequence[FrontEnd]) -> NetworkSpace:
        if type(self) is not Edge:  # a subclass builds its own networks
            return super().for_front_ends(task, front_ends)
        require(
            self.resolutions is None,
            "space.resolutions is for pictures. Give data.hop_ms or data.bands a list.",
        )
        return Signal(self, front_ends, len(self.widths), self.pyramid)

    def _lay_out(self, shape: Shape, resolutions: Sequence[int]) -> None:
        self._shape = shape
        knobs = [
            size_knob("resolution", "space.resolutions", resolutions, MAX_RESOLUTION),
            size_knob("stem_width", "space.stem_widths", self.stem_widths, MAX_WIDTH),
            Knob("stem_stride", (1, 2), ordered=True),
        ]
        for stage, widths in enumerate(self.widths):
            some = [depth for depth in self.depths if depth]
            depth = size_knob(f"depth_{stage}", "space.depths", some, MAX_BLOCKS)
            knobs += [
                replace(depth, values=(0, *depth.values)) if stage and 0 in self.depths else depth,
                Knob(f"block_{stage}", checked_values("space.blocks", self.blocks)),
                size_knob(f"expansion_{stage}", "space.expansions", self.expansions, MAX_EXPANSION),
                size_knob(f"width_{stage}", "space.widths", widths, MAX_WIDTH),
                size_knob(f"kernel_{stage}", "space.kernels", self.kernels, MAX_KERNEL),
                Knob(f"stride_{stage}", (1, 2), ordered=True),
                bits_knob(f"bits_{stage}", self.bits),
            ]
        self._set_knobs(knobs)

    def _in_pyramid(self, knob: Knob, prefix: Choices) -> Knob:
        role, _, stage = knob.name.partition("_")
        values = cast(tuple[int, ...], knob.values)
        if role == "depth" and self._side(prefix) > LAST_MAP:
            return replace(knob, values=tuple(depth for depth in values if depth))
        if role == "kernel":
            depthwise = prefix[f"block_{stage}"] in ("separable", "inverted")
            largest = max(values[0], self._side(prefix) if depthwise else 0)
            return replace(knob, values=tuple(kernel for kernel in values if kernel <= largest))
        return super()._in_pyramid(knob, prefix)

    def _side(self, prefix: Choices) -> float:
        """The side of a square as large as the feature map that the strides so far leave."""
        shape = _scaled(self._shape, int(prefix["resolution"]))
        strides = (int(value) for name, value in prefix.items() if "stride" in name)
        return math.sqrt(shape.height * shape.width) / math.prod(strides)

    def _strides(self, prefix: Choices, stage: int) -> tuple[Value, ...]:
        side = self._side(prefix)
        if side / 2 < self._least_map:
            return (1,)
        if side > max(LAST_MAP, FIRST_MAP >> stage):
            return (2,)
        return (1, 2) if side / 2 >= MIN_MAP else (1,)

    def ladders(self) -> Iterator[Iterable[Choices]]:
        resolutions = cast(tuple[int, ...], self.knobs[0].values)
        for resolution in sorted(resolutions, key=lambda r: abs(math.log(r / BEST_RESOLUTION))):
            for family in FAMILIES:
                yield [self._member(family, resolution, scale) for scale in SCALES]

    def ranked_starts(self) -> list[Choices]:
        return [dict(items) for items in self._promises(*FAMILIES, *COMPACT_FAMILIES)]

    def better_if_long(self, start: Choices) -> list[Choices]:
        # Nothing is known to beat a start that a subclass has brought.
        usual = self._promises(*FAMILIES, *COMPACT_FAMILIES).get(tuple(start.items()), math.inf)
        return [dict(items) for items, own in self._promises(LONG_FAMILY).items() if own > usual]

    def _promises(self, *families: Family) -> dict[tuple[tuple[str, Value], ...], float]:
        """The promise of each of their members, by its knobs, the highest first."""
        promises: dict[tuple[tuple[str, Value], ...], float] = {}
        resolutions = cast(tuple[int, ...], self.knobs[0].values)
        for family, resolution, scale in product(families, resolutions, (*SCALES, LEAST_SCALE)):
            knobs = self._member(family, resolution, scale)
            work = macs(self.architecture(knobs, TaskShape(self._shape, 2)))
            promises.setdefault(tuple(knobs.items()), family.promise(work, resolution))
        return dict(sorted(promises.items(), key=lambda pair: -pair[1]))

    def _member(self, family: Family, resolution: int, scale: float) -> Choices:
        """The leaf that is nearest to the family's wishes."""
        prefix: dict[str, Value] = {"resolution": resolution}
        while knob := self.next_knob(prefix):
            wish = family.wish(knob.name, scale, self._side(prefix), len(self.widths))
            prefix[knob.name] = knob.nearest(wish)
        return prefix

    def architecture(self, knobs: Choices, task: TaskShape) -> Architecture:
        blocks = [stem(knobs)]
        for stage in range(len(self.widths)):
            blocks += stage_blocks(knobs, stage, blocks[-1].channels)
        side = min(int(knobs["resolution"]), max(task.input_shape[:2]))
        return Architecture(with_wide_end(blocks), task.scaled(side))


def _scaled(shape: Shape, longer_side: int) -> Shape:
    return shape.scaled(min(longer_side, max(shape[:2])))
