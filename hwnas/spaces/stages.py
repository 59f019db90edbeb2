"""What `Edge` shares with its form for signals: a stem, then stages with knobs like `width_2`."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

from hwnas.architecture import Block, BlockKind
from hwnas.spaces.base import Knob, NetworkSpace
from hwnas.trials.trial import Choices, Value

MAX_GROWTH = 3  # of the width from one stage of a pyramid to the next


class Staged(NetworkSpace):
    pyramid: bool

    def _set_knobs(self, knobs: Sequence[Knob]) -> None:
        self.knobs = tuple(knobs)
        self._following = {knob.name: self.knobs[i + 1 :] for i, knob in enumerate(knobs)}

    def next_knob(self, prefix: Choices) -> Knob | None:
        for knob in self._following[[*prefix][-1]] if prefix else self.knobs:
            role, _, stage = knob.name.partition("_")
            if role != "depth" and prefix.get(f"depth_{stage}") == 0:
                continue
            if role == "expansion" and prefix[f"block_{stage}"] != "inverted":
                continue
            if "stride" in knob.name:
                strides = self._strides(prefix, int(stage) if stage.isdigit() else 0)
                return Knob(knob.name, strides, ordered=True)
            return self._in_pyramid(knob, prefix) if self.pyramid else knob
        return None

    @abstractmethod
    def _strides(self, prefix: Choices, stage: int) -> tuple[Value, ...]:
        """The strides that this stage may take. The stem counts as stage 0."""

    def _in_pyramid(self, knob: Knob, prefix: Choices) -> Knob:
        """The knob, with only those widths that may follow the last one."""
        if not knob.name.startswith("width_"):
            return knob
        last = next(int(prefix[name]) for name in reversed([*prefix]) if "width" in name)
        wider = tuple(width for width in knob.values if last <= int(width) <= MAX_GROWTH * last)
        return replace(knob, values=wider or (knob.nearest(last),))

    def depth(self, knobs: Choices) -> int:
        return sum(int(value) for name, value in knobs.items() if name.startswith("depth_"))


def stem(knobs: Choices) -> Block:
    return Block("plain", int(knobs["stem_width"]), stride=int(knobs["stem_stride"]))


def stage_blocks(knobs: Choices, stage: int, input_channels: int) -> Iterator[Block]:
    for position in range(int(knobs[f"depth_{stage}"])):
        kind, width = cast(BlockKind, knobs[f"block_{stage}"]), int(knobs[f"width_{stage}"])
        stride = 1 if position else int(knobs[f"stride_{stage}"])
        same_shape = position > 0 or (stride == 1 and width == input_channels)
        yield Block(
            kind,
            width,
            int(knobs[f"kernel_{stage}"]),
            stride,
            skip=kind == "residual" or (kind == "inverted" and same_shape),
            bits=int(knobs[f"bits_{stage}"]),
            expansion=int(knobs.get(f"expansion_{stage}", 1)),
        )


def with_wide_end(blocks: Sequence[Block]) -> tuple[Block, ...]:
    """Widens the output of an inverted last block, since a head would waste a narrow linear map."""
    last = blocks[-1]
    wide = Block("plain", 2 * last.channels, kernel=1, bits=last.bits)
    return (*blocks, wide) if last.kind == "inverted" else tuple(blocks)
