"""Cuts of pretrained networks, beside the networks of another space, which train from scratch."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from hwnas.architecture import Architecture, Backbone, TaskShape
from hwnas.architecture.graph import macs
from hwnas.architecture.shapes import MOST_SPLIT
from hwnas.spaces.base import Knob, NetworkSpace, Prospect
from hwnas.support.errors import require
from hwnas.support.parts import arguments_of, record_arguments
from hwnas.trials.trial import Choices, Value

SCRATCH = "scratch"
RESOLUTIONS, USUAL_RESOLUTION = (32, 48, 64, 80, 96, 128, 160), 96
MOST_ENLARGED = 4, 128  # times, and pixels. Pretrained filters expect far larger pictures
KEPT, LOW_BITS = (0.4, 0.7, 1.0), (0.0, 0.15, 0.35, 0.7)
SHALLOWEST, SHALLOWEST_FOR_CELLS = 0.4, 0.25  # of a source's blocks. Shallow cuts have fine maps
PIXELS_A_CELL = 4
SCRATCH_STARTS, SCRATCH_STEP = 24, 4
# What each adds to the logit of a fine-tuned network's score: the logit of its probe, and the logs
# of the kept share and of the MACs, beside which the resolution adds nothing. They lie within a
# standard error, about a quarter of their size, of a regression over 82 fine-tunings of 1M to 40M
# MACs on TrashNet, CIFAR-10 and Fashion-MNIST, scored outside their test splits. The last, on the
# share of 4-bit blocks, is from a separate regression.
BY_PROBE, BY_KEPT, BY_MACS, BY_LOW_BITS = 0.45, 0.17, 0.12, -0.03
USUAL_MACS = 20e6
BY_CELLS = 0.3  # on the log of the share of its cells that a grid gets. No training mends a lack
PROBE_SLOPES = 0.7, 0.2  # of its logit on the log of a lower resolution, and of a higher one
SCRATCH_LEAD, SCRATCH_DOUBT = -0.1, 0.4
UNKNOWN, SCORES = 0.5, (0.001, 0.98)  # likelihoods. Beyond those they differ by chance

Fits = Callable[[Choices], bool]


class Cut(NamedTuple):
    """What a probe depends on."""

    source: str
    resolution: int
    blocks: int

    @classmethod
    def of(cls, knobs: Choices) -> "Cut":
        return cls(str(knobs["source"]), int(knobs["resolution"]), int(knobs["blocks"]))

    def __str__(self) -> str:
        return " ".join(map(str, self))


class Transfer(NetworkSpace):
    """The first knob is the `source`: `scratch`, which the other space's knobs follow, or a
    pretrained network. That has a `resolution`, the `blocks` that it is cut to, the share of its
    inner channels that is `kept`, and the share of its last blocks with `low_bits`. The other
    space's `resolutions` and `bits` hold for these too, where it was given any. No cut reads more
    detail than a camera's `frame` has, which is its width and height.

    `probes` has the likelihood of a linear probe for some cuts, by their text, and that of a tiny
    network under `scratch`.
    """

    def __init__(
        self,
        scratch: NetworkSpace,
        sources: Sequence[Backbone],
        task: TaskShape,
        frame: tuple[int, int] | None = None,
    ) -> None:
        record_arguments(self, {"scratch": scratch, "sources": [one.identity for one in sources]})
        self.scratch, self.sources, self._task = scratch, sources, task
        self._named = {source.name: source for source in sources}
        require(
            len({*self._named} - {SCRATCH}) == len(sources),
            f"Each pretrained network needs a name of its own, and not {SCRATCH}.",
        )
        self.probes: Mapping[str, float] = {}
        self.usual_resolution = max(USUAL_RESOLUTION, PIXELS_A_CELL * task.cells)
        side, (times, pixels) = max(task.input_shape[:2]), MOST_ENLARGED
        largest = max(side, min(times * side, pixels), RESOLUTIONS[0])
        sides = {one for one in (*RESOLUTIONS, max(side, RESOLUTIONS[0])) if one <= largest}
        sides = {one for one in sides if task.input_shape.scaled(min(one, side)).fits_in(frame)}
        sides |= {source.resolution for source in sources if source.resolution}
        sides = sides or {RESOLUTIONS[0]}
        given = arguments_of(scratch) or {}
        sides, bits = {*(given.get("resolutions") or sides)}, given.get("bits") or (4, 8)
        self._low_bits = LOW_BITS if {4, 8} <= {*bits} else (float(8 not in bits),)
        self._own = (
            Knob("source", (*self._named, SCRATCH)),
            Knob("resolution", tuple(sorted(sides)), ordered=True),
            Knob("blocks", tuple(sorted(set().union(*map(self._cuts, sources)))), ordered=True),
            Knob("kept", KEPT, ordered=True),
            Knob("low_bits", self._low_bits, ordered=True),
        )
        knobs = {knob.name: knob for knob in self._own}
        for knob in scratch.knobs:
            own = knobs.setdefault(knob.name, knob)
            require(
                own is knob or knob.name == "resolution",
                f"A space that is searched beside pretrained networks cannot have a knob named "
                f"{knob.name}.",
            )
            if own is not knob:
                knobs[knob.name] = replace(own, values=tuple(sorted({*own.values, *knob.values})))
        self.knobs = tuple(knobs.values())

    def next_knob(self, prefix: Choices) -> Knob | None:
        if prefix.get("source") == SCRATCH:
            return self.scratch.next_knob(without_source(prefix))
        if len(prefix) == len(self._own):
            return None
        if (knob := self._own[len(prefix)]).name == "blocks":
            return replace(knob, values=tuple(self._cuts(self._named[str(prefix["source"])])))
        return knob

    def architecture(self, knobs: Choices, task: TaskShape) -> Architecture:
        if knobs["source"] == SCRATCH:
            return self.scratch.architecture(without_source(knobs), task)
        name, resolution, blocks = Cut.of(knobs)
        kept, low_bits = float(knobs["kept"]), float(knobs["low_bits"])
        return self._named[name].architecture(task.scaled(resolution), blocks, kept, low_bits)

    def depth(self, knobs: Choices) -> int:
        if knobs.get("source") == SCRATCH:
            return self.scratch.depth(without_source(knobs))
        return int(knobs.get("blocks", 0))

    def features(self, prefix: Choices) -> NDArray[np.float64]:
        """The source, and then a cut's probe, promise and knobs. Its costs describe a network from
        scratch, since the other space's many knobs would drown the probe."""
        sources = [prefix.get("source") == name for name in self._own[0].values]
        if "low_bits" not in prefix:
            return np.array([*sources, *[0] * 5], np.float64)
        cut = Cut.of(prefix)
        knobs = math.log2(cut.resolution / USUAL_RESOLUTION), cut.blocks / 4, float(prefix["kept"])
        return np.array([*sources, self.probe(prefix), self._promise(prefix), *knobs], np.float64)

    def probe(self, knobs: Choices) -> float:
        """The likelihood of this cut's probe, or a guess from the nearest one of its source."""
        if knobs["source"] == SCRATCH:
            return self.probes.get(SCRATCH, UNKNOWN)
        cut = Cut.of(knobs)
        if (own := self.probes.get(str(cut))) is not None:
            return own

        def distance(text: str) -> tuple[bool, float]:
            source, resolution, blocks = text.rsplit(" ", 2)
            apart = abs(math.log2(int(resolution) / cut.resolution)) + abs(int(blocks) - cut.blocks)
            return source != cut.source, apart

        cuts = [text for text in self.probes if text != SCRATCH]
        if not cuts:
            return UNKNOWN
        known = np.clip(self.probes[nearest := min(cuts, key=distance)], *SCORES)
        gain = math.log(cut.resolution / int(nearest.split()[-2]))
        return round(float(expit(logit(known) + gain * PROBE_SLOPES[gain > 0])), 4)

    def _promise(self, knobs: Choices) -> float:
        return (
            _by_probe(self.probe(knobs))
            + BY_KEPT * math.log(float(knobs["kept"]))
            + self._by_macs(knobs)
            + BY_LOW_BITS * float(knobs["low_bits"])
            + BY_CELLS * math.log(self._share_of_cells(Cut.of(knobs)))
        )

    def _by_macs(self, knobs: Choices) -> float:
        return BY_MACS * math.log(macs(self.architecture(knobs, self._task)) / USUAL_MACS)

    def _share_of_cells(self, cut: Cut) -> float:
        stride = math.prod(block.stride for block in self._named[cut.source].blocks[: cut.blocks])
        return min(1.0, MOST_SPLIT * math.ceil(cut.resolution / stride) / max(self._task.cells, 1))

    def fitting(self, fits: Fits) -> Iterator[Choices]:
        """Each pretrained network that fits, with the fewest 4-bit blocks that make it fit."""
        for source, resolution, kept in product(self.sources, self._own[1].values, KEPT):
            shares = [*self._low_bits]
            for blocks in self._cuts(source) if kept == 1 or _has_inner(source) else ():
                values: list[Value] = [source.name, resolution, blocks, kept]
                leaves = (self._leaf(*values, share) for share in [*shares])
                if not (leaf := next(filter(fits, leaves), None)):
                    break  # a deeper cut costs more
                shares = [share for share in shares if share >= float(leaf["low_bits"])]
                yield leaf

    def _cuts(self, source: Backbone) -> range:
        share = SHALLOWEST_FOR_CELLS if self._task.cells else SHALLOWEST
        return range(math.ceil(share * len(source.blocks)), len(source.blocks) + 1)

    def _leaf(self, *values: Value) -> Choices:
        return {knob.name: value for knob, value in zip(self._own, values, strict=True)}

    def shortlist(self, fits: Fits) -> list[Prospect]:
        """One tiny network foretells little about all those from scratch, so their promise has a
        wide doubt."""
        cuts = [
            Prospect(leaf, self._promise(leaf), str(leaf["source"])) for leaf in self.fitting(fits)
        ]
        best = _by_probe(self.probes.get(SCRATCH, UNKNOWN)) + SCRATCH_LEAD
        if cuts:  # the limits leave those from scratch as much room as the best cut
            best += self._by_macs(max(cuts, key=lambda one: one.promise).knobs)
        starts = self.ranked_starts()
        first = next((rank for rank, leaf in enumerate(starts) if fits(leaf)), len(starts))
        ranks = (rank for rank in range(first, len(starts), SCRATCH_STEP) if fits(starts[rank]))
        return cuts + [
            Prospect(starts[r], best - (r - first) / len(starts), SCRATCH, SCRATCH_DOUBT)
            for r in islice(ranks, SCRATCH_STARTS)
        ]

    def ranked_starts(self) -> list[Choices]:
        return [*map(_from_scratch, self.scratch.ranked_starts())]

    def better_if_long(self, start: Choices) -> Iterable[Choices]:
        return map(_from_scratch, self.scratch.better_if_long(without_source(start)))

    def ladders(self) -> Iterator[Iterable[Choices]]:
        for name in self._named:
            yield sorted(self.leaves({"source": name}), key=self._promise, reverse=True)
        yield from ([*map(_from_scratch, ladder)] for ladder in self.scratch.ladders())


def _by_probe(likelihood: float) -> float:
    return BY_PROBE * float(logit(np.clip(likelihood, *SCORES)))


def _has_inner(source: Backbone) -> bool:
    return any(block.inner for block in source.blocks)


def _from_scratch(knobs: Choices) -> Choices:
    return {"source": SCRATCH, **knobs}


def without_source(knobs: Choices) -> Choices:
    return {name: value for name, value in knobs.items() if name != "source"}
