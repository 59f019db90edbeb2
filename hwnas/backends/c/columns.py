"""Turns a network over a window into one that a stream runs on its new frames alone.

Time runs across. A layer with no padding along time gives the same column for the same inputs,
wherever the window lies. So it computes only its new columns, from its input's new ones and a few
that it has kept. The first layer that is padded, or that pools the window, begins the head. That
gets its whole input, and runs only for a decision.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from hwnas.architecture import FrontEnd
from hwnas.architecture.graph import Graph, Op
from hwnas.backends.c.packing import LANES
from hwnas.backends.c.schedule import Schedule
from hwnas.backends.c.work import Work, instructions, slide_work
from hwnas.backends.flash import Flash
from hwnas.backends.front_end import usual_step
from hwnas.backends.placement import round_up

_BY_COLUMNS = ("conv", "depthwise", "add", "max_pool", "avg_pool")


class Columns(NamedTuple):
    """The network that a stream runs once in so many `frames`, of a `window` of them.

    Attributes:
        layers: A `pad` among them puts kept columns to the left of the new ones.
        sources: Each layer's index in the window's graph, or None for such a pad.
        head: The index of the first layer that runs only for a decision.
    """

    frames: int
    window: int
    layers: Graph
    sources: tuple[int | None, ...]
    head: int

    @property
    def steps(self) -> range:
        """The frames between decisions that it serves. Further apart, windows share too little."""
        return range(self.frames, self.window // 2 + 1, self.frames)

    @property
    def kept_offsets(self) -> dict[int, int]:
        """Where each pad's columns lie in the stream's state. The state ends at the key -1."""
        offsets, end = {}, 0
        for index, layer in enumerate(self.layers):
            if self.sources[index] is None:
                offsets[index] = end
                end += round_up(layer.shape.elements - layer.input_shape.elements, 4)
        return offsets | {-1: end}

    @property
    def kept_bytes(self) -> int:
        return self.kept_offsets[-1]

    def cycles(
        self, plan: Schedule, core: str, flash: Flash, cycles_an_instruction: float
    ) -> tuple[float, float]:
        """What the plan of these layers spends on the new columns, and on the head."""
        works, totals = plan.work(), [0.0, 0.0]
        for stage in plan.stages:
            own = (
                _recalling(self.layers[index]) if self.sources[index] is None else works[index]
                for index in stage.layers
            )
            working = cycles_an_instruction * sum(instructions(work, core) for work in own)
            waiting = stage.wait_cycles(self.layers, flash)
            totals[stage.layers.start >= self.head] += working + waiting
        return totals[0], totals[1]


@lru_cache(maxsize=1024)
def by_columns(graph: Graph, front_end: FrontEnd) -> Columns | None:
    """The cheapest way for a stream to keep this network's state, deciding at least as often as
    one that runs whole windows. None if it gains nothing."""
    usual = usual_step(front_end)
    # A layer's new columns must be whole, and are cheapest where they fill the kernel's tiles.
    units = {stride * count for stride in _total_strides(graph) for count in (1, 2, LANES)}
    lengths = sorted({usual // unit * unit for unit in units if unit <= usual}, reverse=True)
    options = [one for frames in lengths if (one := _for_frames(graph, frames)) and one.steps]
    best = min(options, key=lambda one: _tiled_macs(one.layers) / one.frames, default=None)
    is_cheaper = best and _tiled_macs(best.layers) / best.frames < _tiled_macs(graph) / usual
    return best if is_cheaper else None


def _total_strides(graph: Graph) -> list[int]:
    """For each tensor, the frames from one column to the next."""
    strides = [1]
    for layer in graph:
        strides.append(strides[layer.inputs[0]] * layer.stride[1])
    return strides


def _tiled_macs(graph: Graph) -> int:
    """The MACs, with those that a convolution spends on the idle lanes of its last tile."""
    return sum(
        op.weights * round_up(op.shape.height * op.shape.width, LANES if op.kind == "conv" else 1)
        for op in graph
    )


def _kept_columns(layer: Op) -> int:
    """The columns that a layer needs from before its input's new ones."""
    return layer.input_shape.width - layer.shape.width * layer.stride[1]


def _head_starts(graph: Graph, frames: int) -> Iterator[int]:
    """The indices at which the head could begin: all layers before can work by columns, and no
    later one reads past the last of them."""
    strides = _total_strides(graph)
    for index, layer in enumerate(graph, start=1):
        new, rest = divmod(frames, strides[index])
        is_padded = layer.padding[1] or layer.overhang[1] or _kept_columns(layer) < 0
        is_aligned = not rest and len({strides[tensor] for tensor in layer.inputs}) == 1
        if layer.kind not in _BY_COLUMNS or is_padded or not is_aligned or new >= layer.shape.width:
            return
        if all(min(later.inputs) >= index for later in graph[index:]):
            yield index


def _for_frames(graph: Graph, frames: int) -> Columns | None:
    if not (head := max(_head_starts(graph, frames), default=0)):
        return None
    strides, window = _total_strides(graph), graph[0].input_shape.width
    layers: list[Op] = []
    sources: list[int | None] = []
    renumbered = [0]

    def with_kept(tensor: int, count: int) -> int:
        if not count:
            return renumbered[tensor]
        whole = graph[tensor - 1].shape if tensor else graph[0].input_shape
        new = whole._replace(width=frames // strides[tensor])
        wide = new._replace(width=count + new.width)
        layers.append(Op("pad", (renumbered[tensor],), new, wide, padding=(0, count, 0)))
        sources.append(None)
        return len(layers)

    def append(index: int, layer: Op) -> None:
        layers.append(layer)
        sources.append(index)
        renumbered.append(len(layers))

    for index, layer in enumerate(graph[:head]):
        kept, new = _kept_columns(layer), frames // strides[index + 1]
        narrow = layer._replace(
            inputs=tuple(with_kept(tensor, kept) for tensor in layer.inputs),
            input_shape=layer.input_shape._replace(width=kept + new * layer.stride[1]),
            shape=layer.shape._replace(width=new),
        )
        append(index, narrow)
    renumbered[head] = first = with_kept(head, graph[head - 1].shape.width - new)
    for index, layer in enumerate(graph[head:], start=head):
        append(index, layer._replace(inputs=tuple(renumbered[tensor] for tensor in layer.inputs)))
    return Columns(frames, window, tuple(layers), tuple(sources), first)


def _recalling(pad: Op) -> Work:
    """The three copies of each row: kept columns in, new ones after them, and the last ones out."""
    (rows, width, channels), kept = pad.shape, pad.padding[1]
    return slide_work(3 * rows, (width + kept) * channels // 3, is_aligned=channels % 4 == 0)
