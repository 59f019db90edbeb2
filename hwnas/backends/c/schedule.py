"""Decides which layers run together, a few rows at a time, and where each tensor lies.

A stage is a run of layers of which only the last one's output is ever whole. At each step every
layer makes its next rows, and the tensors between them keep only the rows that are still needed.
Where flash is slow, the time that is traded against RAM includes the waits for it.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

from hwnas.architecture.graph import Graph, Op
from hwnas.architecture.shapes import Shape
from hwnas.backends.c import waits
from hwnas.backends.c.kernel_sets import KernelSet, kernels_for
from hwnas.backends.c.packing import FILTERS_AT_ONCE
from hwnas.backends.c.work import Work, instructions, slide_work
from hwnas.backends.flash import INSTANT, Flash
from hwnas.backends.placement import Buffer, first_fit, round_up

ROWS_A_STEP, LONGEST_STAGE = (1, 2, 4), 10
TIME_WEIGHT = 3  # 1% more instructions must save 3% of the RAM
WAIT_WEIGHT = 3  # of a cycle's wait, in instructions: chips with slow flash have much RAM
_BY_ROWS = ("conv", "depthwise", "add", "max_pool", "avg_pool", "lookup")


class Rows(NamedTuple):
    """Step 0 needs a tensor's rows from `lowest` up to `end`, and each step moves on by `pace`."""

    lowest: int
    end: int
    pace: int

    @property
    def first(self) -> int:
        """The first of the rows that step 0 makes."""
        return self.end - self.pace

    @property
    def kept(self) -> int:
        return self.end - min(self.lowest, self.first)

    def batches(self, steps: range, height: int) -> Iterator[int]:
        """How many rows each step makes, if any."""
        for step in steps:
            first, end = (row + step * self.pace for row in (self.first, self.end))
            if min(end, height) > max(first, 0):
                yield min(end, height) - max(first, 0)


class Stage(NamedTuple):
    """`rows` is by tensor, for those that it writes. Its output takes the place of `replaces`.
    A convolution takes `tiles` tiles of four pixels and `filters` filters at once."""

    layers: range
    rows: dict[int, Rows]
    replaces: int | None
    scratch_bytes: int
    tiles: int = 1
    filters: int = FILTERS_AT_ONCE

    def steps(self, height: int) -> range:
        first = min(-((rows.end - 1) // rows.pace) for rows in self.rows.values())
        return range(min(first, 0), -(-height // self.rows[self.layers.stop].pace))

    def wait_cycles(self, layers: Graph, flash: Flash) -> float:
        if not flash.wait_cycles:
            return 0.0
        paces = [(layers[index], self.rows[index + 1].pace) for index in self.layers]
        return waits.stage_cycles(paces, flash, self.tiles)


class Place(NamedTuple):
    """A tensor's buffer. It holds `first_row` onwards at step 0, and drops `slide` bytes a step."""

    offset: int
    size: int
    first_row: int = 0
    slide: int = 0

    @property
    def moved_bytes(self) -> int:
        """The bytes that slide down after each step."""
        return self.slide and self.size - self.slide

    def work(self, steps: int) -> Work:
        return slide_work(steps, self.moved_bytes, is_aligned=self.slide % 4 == 0)


@dataclass(frozen=True)
class Schedule:
    layers: Graph
    stages: Sequence[Stage]
    places: dict[int, Place]
    scratch: Sequence[int]  # each stage's offset
    arena_bytes: int
    kernels: KernelSet

    def steps(self, stage: Stage) -> range:
        return stage.steps(self.layers[stage.layers[-1]].shape.height)

    def slides(self, stage: Stage) -> list[Place]:
        places = (self.places[index + 1] for index in stage.layers)
        return [place for place in places if place.moved_bytes]

    def work(self) -> list[Work]:
        """Each layer's work, with the moving of its output's rows."""
        found = []
        for stage in self.stages:
            steps = self.steps(stage)
            for index in stage.layers:
                layer, place = self.layers[index], self.places[index + 1]
                batches = [*stage.rows[index + 1].batches(steps, layer.shape.height)]
                work = self.kernels.layer_work(layer, batches, stage.filters)
                work["idle_calls"] += len(steps) - len(batches)
                work.update(place.work(len(steps)))
                found.append(work)
        return found

    def wait_cycles(self, flash: Flash) -> float:
        """The cycles that a run waits for this flash."""
        return sum(stage.wait_cycles(self.layers, flash) for stage in self.stages)


def row_bytes(layer: Op) -> int:
    return layer.shape.width * layer.shape.channels


def schedule(
    layers: Graph, flash: Flash = INSTANT, core: str = "m4", free_bytes: int = 0
) -> Schedule:
    """The plan for a graph. It is the same for every flash that is not slow, and for all cores
    that share a set of kernels. It spends no time to get its arena below `free_bytes`."""
    return _schedule(layers, flash if flash.is_slow else INSTANT, kernels_for(core), free_bytes)


@lru_cache(maxsize=1024)
def _schedule(layers: Graph, flash: Flash, kernels: KernelSet, free_bytes: int) -> Schedule:
    planner = _Planner(layers, flash, kernels)
    return planner.placed(planner.best_stages(free_bytes))


class _Path(NamedTuple):
    peak: int
    time: float
    stages: tuple[Stage, ...]


class _Planner:
    def __init__(self, layers: Graph, flash: Flash, kernels: KernelSet) -> None:
        self.layers, self.flash, self.kernels = layers, flash, kernels
        self.sizes = [layers[0].input_shape.elements, *(layer.shape.elements for layer in layers)]
        self.last_use = [*range(-1, len(layers) - 1), len(layers)]
        for index, layer in enumerate(layers):
            for tensor in layer.inputs:
                self.last_use[tensor] = index
        self.alive = [
            sum(self.sizes[t] for t in range(index + 1) if self.last_use[t] >= index)
            for index in range(len(layers))
        ]
        self._cached = [flash.is_slow and kernels.constant_bytes(layer) for layer in layers]
        self._costs: dict[tuple[int, int], tuple[float, int]] = {}

    def best_stages(self, free_bytes: int) -> tuple[Stage, ...]:
        """The stages that best trade RAM against time, from a Pareto front after each layer."""
        alone = [[*self._alone(index)] for index in range(len(self.layers))]
        ceiling = max(paths[0].peak for paths in alone)
        fronts = [[_Path(0, 0.0, ())]]
        for end, own in enumerate(alone):
            paces = (rows for rows in ROWS_A_STEP if end and rows < self.layers[end].shape.height)
            fused = (path for rows in paces for path in self._fused(end, rows, ceiling))
            options = sorted(
                (
                    (max(before.peak, last.peak), before.time + last.time, before, last)
                    for last in (*own, *fused)
                    for before in _worth_joining(fronts[last.stages[0].layers.start], last.peak)
                ),
                key=itemgetter(0, 1),
            )
            front: list[_Path] = []
            fronts.append(front)
            for peak, time, before, last in options:
                if not front or time < front[-1].time:
                    front.append(_Path(peak, time, before.stages + last.stages))
        best = min(fronts[-1], key=lambda path: max(path.peak, free_bytes) * path.time**TIME_WEIGHT)
        return best.stages

    def _cost(self, index: int, pace: int) -> tuple[float, int]:
        """A layer's time and scratch, at that many rows a step."""
        if (index, pace) not in self._costs:
            layer = self.layers[index]
            rows = min(pace, layer.shape.height)
            time = self.kernels.planning_cost(layer, rows)
            self._costs[index, pace] = time, self.kernels.scratch_bytes(layer, rows, 1)
        return self._costs[index, pace]

    def _alone(self, index: int) -> Iterator[_Path]:
        """The ways to run a layer as a stage of its own, least RAM first."""
        layer, height = self.layers[index], self.layers[index].shape.height
        whole = layer.inputs[: layer.input_shapes.count(layer.input_shape)]
        dying = [tensor for tensor in whole if self.last_use[tensor] == index]
        replaces = dying[0] if dying and _works_in_place(layer) else None
        time, rows = self._cost(index, height)[0], {index + 1: Rows(0, height, height)}
        for tiles, filters in self.kernels.choices(layer, self.flash):
            scratch = self.kernels.scratch_bytes(layer, height, tiles)
            stage = Stage(range(index, index + 1), rows, replaces, scratch, tiles, filters)
            yield self._path(self._whole_bytes(stage) + scratch, time, stage)

    def _path(self, peak: int, time: float, stage: Stage) -> _Path:
        waiting = WAIT_WEIGHT * stage.wait_cycles(self.layers, self.flash)
        return _Path(peak, time + waiting, (stage,))

    def _fused(self, end: int, pace: int, ceiling: int) -> Iterator[_Path]:
        """Ever longer stages that end with this layer."""
        needed, written = {end + 1: Rows(0, pace, pace)}, {}
        views = {end + 1: self.layers[end].shape}
        time, scratch, between, cached = 0.0, 0, 0, 0
        for index in range(end, max(end - LONGEST_STAGE, -1), -1):
            layer, rows = self.layers[index], needed.pop(index + 1, None)
            if not rows or not _works_by_rows(layer) or views[index + 1] != layer.shape:
                return
            cached += self._cached[index]
            if cached > self.flash.cache_bytes:
                return  # each step would read all the weights again
            written[index + 1], (own_time, own_scratch) = rows, self._cost(index, rows.pace)
            time, scratch = time + own_time, max(scratch, own_scratch)
            if index < end:
                size, sliding = _between(layer.shape, rows, self.kernels.planned_on)
                between, time = between + size, time + sliding
                if self.last_use[index + 1] > end or between + scratch >= ceiling:
                    return
            (stride, _), top = layer.stride, layer.padding[0]
            lowest, last = rows.first * stride - top, (rows.end - 1) * stride - top
            for tensor in layer.inputs:
                own = Rows(lowest, last + layer.kernel[0], rows.pace * stride)
                other = needed.setdefault(tensor, own)
                view = views.setdefault(tensor, layer.input_shape)
                if other.pace != own.pace or view != layer.input_shape:
                    return
                if other is not own:
                    needed[tensor] = Rows(
                        min(own.lowest, other.lowest), max(own.end, other.end), own.pace
                    )
            if index < end:
                row_sizes = {t: views[t].width * views[t].channels for t in needed}
                replaces = self._overtaken(end, pace, needed, row_sizes)
                stage = Stage(range(index, end + 1), dict(written), replaces, scratch)
                if (peak := self._whole_bytes(stage) + between + scratch) < ceiling:
                    yield self._path(peak, time, stage)

    def _overtaken(
        self, end: int, pace: int, inputs: dict[int, Rows], row_sizes: dict[int, int]
    ) -> int | None:
        """An input whose rows are always used up before the output's reach them."""
        last = self.layers[end]
        written = pace * row_bytes(last)
        for tensor, rows in inputs.items():
            used = min(rows.pace, rows.lowest + rows.pace) * row_sizes[tensor]
            is_free = tensor not in last.inputs or last.kind == "add"
            if self.last_use[tensor] <= end and is_free and written <= used:
                return tensor
        return None

    def _whole_bytes(self, stage: Stage) -> int:
        replaced = 0 if stage.replaces is None else self.sizes[stage.replaces]
        return self.alive[stage.layers.start] + max(self.sizes[stage.layers.stop] - replaced, 0)

    def placed(self, stages: Sequence[Stage]) -> Schedule:
        moment = {index: number for number, stage in enumerate(stages) for index in stage.layers}
        moment |= {-1: 0, len(self.layers): len(stages)}
        places = {0: Place(0, self.sizes[0])}
        # By name: a tensor's number, or -1 - n for the scratch of stage n.
        buffers, groups = {0: Buffer(self.sizes[0], 0, moment[self.last_use[0]])}, {0: [0]}
        for number, stage in enumerate(stages):
            for tensor, rows in stage.rows.items():
                is_output, shape = tensor == stage.layers.stop, self.layers[tensor - 1].shape
                places[tensor] = Place(0, self.sizes[tensor]) if is_output else _window(shape, rows)
                buffers[tensor] = Buffer(places[tensor].size, number, moment[self.last_use[tensor]])
                shares = stage.replaces if is_output else None
                groups[tensor] = [] if shares is None else groups[shares]
                groups[tensor].append(tensor)
            buffers[-1 - number] = Buffer(stage.scratch_bytes, number, number)
            groups[-1 - number] = [-1 - number]
        buffers = {name: b._replace(size=round_up(b.size, 4)) for name, b in buffers.items()}
        distinct = [group for name, group in groups.items() if group[0] == name]
        offsets, size = _tightest(distinct, buffers)
        return Schedule(
            self.layers,
            stages,
            {tensor: place._replace(offset=offsets[tensor]) for tensor, place in places.items()},
            [offsets[-1 - number] for number in range(len(stages))],
            round_up(size + self.kernels.overread, 16),
            self.kernels,
        )


def _worth_joining(front: list[_Path], peak: int) -> list[_Path]:
    """Of the paths that stay within a later stage's peak, only the fastest is of use."""
    return front[max(bisect_right(front, peak, key=itemgetter(0)) - 1, 0) :]


@lru_cache(maxsize=1 << 14)
def _between(shape: Shape, rows: Rows, core: str) -> tuple[int, float]:
    """The bytes of a tensor inside a stage, and the instructions that slide its rows."""
    place = _window(shape, rows)
    return place.size, instructions(place.work(shape.height // rows.pace), core)


def _works_in_place(layer: Op) -> bool:
    before, after = layer.input_shape, layer.shape
    if layer.kind == "conv":  # it copies its four pixels before it writes any
        return layer.kernel == (1, 1) and after.channels <= before.channels and not layer.is_padded
    if layer.kind == "depthwise":
        return after.channels == before.channels
    return layer.kind in ("add", "lookup") or layer.broadcasts


def _works_by_rows(layer: Op) -> bool:
    """A computed operand that repeats, such as a gate for each channel, is needed whole."""
    return layer.kind in _BY_ROWS or (layer.broadcasts and len({*layer.input_shapes}) == 1)


def _window(shape: Shape, rows: Rows) -> Place:
    if rows.kept >= shape.height:
        return Place(0, shape.elements)
    row = shape.width * shape.channels
    return Place(0, rows.kept * row, rows.end - rows.kept, rows.pace * row)


def _tightest(groups: list[list[int]], buffers: dict[int, Buffer]) -> tuple[dict[int, int], int]:
    """Each buffer's offset and the arena's size, from the best of a few orders of placing."""

    def largest(group: list[int]) -> int:
        return max(buffers[name].size for name in group)

    def life(group: list[int]) -> int:
        return buffers[group[-1]].last - buffers[group[0]].first

    tried = []
    for key in (largest, lambda g: (life(g) > 0, largest(g)), lambda g: (life(g), largest(g))):
        ordered = sorted(groups, key=key, reverse=True)
        offsets, size = first_fit([buffers[name] for name in group] for group in ordered)
        pairs = zip(ordered, offsets, strict=True)
        tried.append(({name: offset for group, offset in pairs for name in group}, size))
    return min(tried, key=lambda placing: placing[1])
