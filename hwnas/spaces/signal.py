"""`Edge` for sounds and sensors, whose networks run along time."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import product

from hwnas.architecture import Architecture, Block, BlockKind, FrontEnd, TaskShape
from hwnas.architecture.graph import macs
from hwnas.spaces.base import Knob, NetworkSpace
from hwnas.spaces.families import LEAST_SCALE, SCALES
from hwnas.spaces.stages import Staged, stage_blocks, stem, with_wide_end
from hwnas.trials.trial import Choices, Value

LONGEST = 128  # steps, halved for each stage. Along more, a stage must stride
SHORTEST = 3  # steps that a stride must leave
FEWEST_ROWS, BODY_STEPS = 5, 8
WIDTHS, STEM_WIDTH = (24, 32, 48, 64), 16
ENOUGH_MACS = 8_000_000  # beyond, a stream would mostly wait for the model
ENOUGH_KEPT_MACS = 2_500_000  # where it keeps its state. Past these, keywords gain no accuracy
# Unpadded layers see a window's ends less well. Words often lie there, so sounds give up little.
TRIMMED_SOUND, TRIMMED_SENSOR = 1 / 8, 1 / 3  # of a window


@dataclass(frozen=True)
class Family:
    """`planes` of its stages are two-dimensional. `worth` is that of a MAC, against the first's."""

    planes: int
    blocks: tuple[BlockKind, ...]
    depths: tuple[int, ...]
    worth: float


FAMILIES = (
    Family(2, ("plain", "plain", "residual", "residual"), (1, 1, 1, 1), 1.0),
    Family(0, ("residual",) * 4, (1, 1, 1, 1), 0.15),  # as TC-ResNet (Choi et al., 2019)
    Family(4, ("separable",) * 4, (1, 1, 1, 1), 0.1),  # as DS-CNN (Zhang et al., 2017)
)


class Signal(Staged):
    """The stages have the knobs of `edge`. The first `planes` treat a sound's bands as rows,
    and halve those. A convolution then gathers the rows into channels, and the rest are
    one-dimensional, with kernels of 2k - 1 steps."""

    _keeps_state = False

    def __init__(
        self, edge: NetworkSpace, front_ends: Sequence[FrontEnd], stages: int, pyramid: bool
    ) -> None:
        self._stages, self.pyramid = stages, pyramid
        self._front_ends = sorted(front_ends, key=lambda one: one.row.elements)
        planes = tuple(range(stages + 1)) if front_ends[0].bands else (0,)
        own = Knob("features", tuple(range(len(front_ends))), True), Knob("planes", planes, True)
        self._set_knobs([*own, *(knob for knob in edge.knobs if knob.name != "resolution")])

    def _strides(self, prefix: Choices, stage: int) -> tuple[Value, ...]:
        if (steps := self._steps(prefix)) > LONGEST >> stage:
            return (2,)
        return (1, 2) if steps >= 2 * SHORTEST else (1,)

    def _steps(self, prefix: Choices) -> float:
        steps = float(self._front_ends[int(prefix["features"])].frames)
        for name, value in prefix.items():
            steps /= int(value) if "stride" in name else 1
        return steps

    @property
    def rate(self) -> float:
        """The samples a second of its input."""
        return self._front_ends[0].rate

    def for_kept_state(self) -> "Signal":
        """The same knobs, for a stream that keeps its layers' state. The first blocks have no
        padding along time, and one-dimensional ones have kernels of k steps."""
        space = copy(self)
        space._keeps_state = True
        return space

    def architecture(self, knobs: Choices, task: TaskShape) -> Architecture:
        front_end, planes = self._front_ends[int(knobs["features"])], int(knobs["planes"])
        shape = front_end.plane if planes else front_end.row
        blocks: list[Block] = []
        rows = shape.height

        def add(block: Block, halves: bool) -> None:
            nonlocal rows
            height, down = (3, 1 + (halves and rows >= 2 * FEWEST_ROWS)) if rows > 1 else (1, 1)
            kernel = block.kernel if rows > 1 or self._keeps_state else 2 * block.kernel - 1
            skip = block.skip and (block.kind == "residual" or down == 1)
            blocks.append(_with_heights(replace(block, kernel=kernel, skip=skip), height, down))
            rows = -(-rows // down)

        add(stem(knobs), halves=True)
        gathered = 0
        for stage in (stage for stage in range(self._stages) if knobs[f"depth_{stage}"]):
            width, bits = int(knobs[f"width_{stage}"]), int(knobs[f"bits_{stage}"])
            if stage >= planes and rows > 1:
                blocks.append(_with_heights(Block("plain", width, 1, bits=bits), rows, rows))
                rows, gathered = 1, len(blocks)
            for position, block in enumerate(stage_blocks(knobs, stage, blocks[-1].channels)):
                add(block, halves=position == 0)
        if self._keeps_state:
            blocks = _unpadded(blocks, front_end, gathered)
        return Architecture(with_wide_end(blocks), replace(task, input_shape=shape), front_end)

    def ladders(self) -> Iterator[Iterable[Choices]]:
        for features, family in product(reversed(self.knobs[0].values), self._families):
            yield [self._member(family, features, scale) for scale in SCALES]

    def ranked_starts(self) -> list[Choices]:
        promises: dict[tuple[tuple[str, Value], ...], float] = {}
        task = TaskShape(self._front_ends[0].row, 2)
        enough = ENOUGH_KEPT_MACS if self._keeps_state else ENOUGH_MACS
        for features, family, scale in product(
            self.knobs[0].values, self._families, (*SCALES, LEAST_SCALE)
        ):
            knobs = self._member(family, features, scale)
            work = macs(self.architecture(knobs, task))
            promise = family.worth * min(work, enough**2 / work)
            promises.setdefault(tuple(knobs.items()), promise)
        return [dict(items) for items in sorted(promises, key=lambda items: -promises[items])]

    @property
    def _families(self) -> list[Family]:
        return [family for family in FAMILIES if self._front_ends[0].bands or not family.planes]

    def _member(self, family: Family, features: Value, scale: float) -> Choices:
        prefix: dict[str, Value] = {
            "features": features,
            "planes": min(family.planes, self._stages),
        }
        while knob := self.next_knob(prefix):
            role, _, place = knob.name.partition("_")
            stage = min(int(place), len(WIDTHS) - 1) if place.isdigit() else 0
            # A plane keeps its steps until its rows have been gathered.
            keeps = place.isdigit() and stage < family.planes and stage != len(WIDTHS) - 1
            stride = 1 if keeps or self._steps(prefix) <= BODY_STEPS else 2
            wishes: dict[str, Value] = {
                "stem": stride if place == "stride" else scale * STEM_WIDTH,
                "depth": family.depths[stage], "block": family.blocks[stage],
                "width": scale * WIDTHS[stage], "stride": stride, "kernel": 3, "expansion": 3,
                "bits": 8,
            }  # fmt: skip
            prefix[knob.name] = knob.nearest(wishes.get(role, ""))
        return prefix


def _unpadded(blocks: Sequence[Block], front_end: FrontEnd, narrowed: int) -> list[Block]:
    """Takes the padding along time from as many blocks as may trim the window. The first
    `narrowed` lose it in any case and get shorter kernels, since later blocks span the time."""
    spare = front_end.frames * (TRIMMED_SOUND if front_end.bands else TRIMMED_SENSOR)
    columns, frames_a_column, found = front_end.frames, 1, list(blocks)
    for index, block in enumerate(blocks):
        least = block.stride + columns % block.stride
        # Only these kernels read every column.
        longest = max(block.kernel + (columns - block.kernel) % block.stride, least)
        for kernel in range(longest, (least if index < narrowed else longest) - 1, -block.stride):
            second = (kernel - 1) * (block.kind == "residual")
            trimmed = frames_a_column * (kernel - block.stride + second * block.stride)
            if trimmed <= spare:
                break
        left = (columns - kernel) // block.stride + 1 - second
        if left < SHORTEST or (trimmed > spare and index >= narrowed):
            break
        unpadded = replace(block, kernel=kernel, padding="valid_width")
        found[index] = _with_heights(unpadded, block.window[0], block.steps[0])
        spare, columns = max(spare - trimmed, 0), left
        frames_a_column *= block.stride
    return found


def _with_heights(block: Block, kernel: int, stride: int) -> Block:
    """Sets a block's heights. They are None where they equal the widths, so equal blocks match."""
    return replace(
        block,
        kernel_height=None if kernel == block.kernel else kernel,
        stride_height=None if stride == block.stride else stride,
    )
