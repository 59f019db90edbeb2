"""What sounds and sensor windows share. An example is a span of one long array of samples."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from hwnas.architecture import FrontEnd, Shape
from hwnas.data.augmentation import Augmentation
from hwnas.data.kinds import InputKind, ModelInput, Stretch
from hwnas.data.signals.samples import blocks_of, overlapping, part_of
from hwnas.data.stored import Images, StoredExamples

Spans = NDArray[np.int64]
"""For each window its start, and the start and end of the samples that it may move within."""
Windows = NDArray[Any]
"""An array by window, sample and channel."""

CHUNK_SAMPLES = 4_000_000
PIECE_SAMPLES, PIECE_DECISIONS = 1 << 20, 256
SPEEDS_A_BATCH = 4
FURTHEST_MOVE = 0.5  # of a window, where its recording goes on


class Signals(InputKind, ABC):
    """`recorded` holds the samples of all the recordings, one after the other."""

    file_noun, is_stream = "recording", True
    # Batch norm takes out a batch's mean, which in a smaller one blurs a level such as loudness.
    least_batch = 32

    USUAL: ClassVar[Mapping[str, float]]
    """For each key of the augmentation that it takes, what null means where no trial settles it."""
    HOLDS_ENDS: ClassVar[bool]
    """Past a recording's ends its last value goes on, and not zero."""

    def __init__(
        self, front_ends: Sequence[FrontEnd], recorded: NDArray[Any], quiet: Sequence[int] = ()
    ) -> None:
        self.front_ends, self.recorded, self.quiet = front_ends, recorded, quiet
        self.length = front_ends[0].samples

    @abstractmethod
    def features(self, front_end: FrontEnd, windows: Windows) -> NDArray[np.int8]:
        """The device's exact levels, by window, frame and feature. A window may be longer."""

    @abstractmethod
    def _distorted(
        self,
        windows: NDArray[np.float32],
        split: StoredExamples,
        amounts: Mapping[str, float],
        rng: np.random.Generator,
    ) -> Windows:
        """The windows under random gains and noise, in the type of the recorded samples."""

    def narrowness(self, quiet: StoredExamples) -> list[str]:
        """Sentences that say what this background lacks of all that a device will meet."""
        return []

    def front_end_for(self, shape: Shape) -> FrontEnd:
        return next(one for one in self.front_ends if one.gives(shape))

    def offers(self, stored: Shape, wanted: Shape) -> bool:
        return any(one.gives(wanted) for one in self.front_ends)

    def inputs(self, windows: Windows, shape: Shape) -> Images:
        front_end = self.front_end_for(shape)
        return laid_out(self.features(front_end, windows), front_end, shape)

    def input_from(self, start: int, shape: Shape) -> Images:
        """The input for the one window that begins there."""
        window = self.windows(np.array([[start, 0, len(self.recorded)]]))
        return np.asarray(self.inputs(window, shape)[0])

    def decided_inputs(self, samples: NDArray[Any], shape: Shape, step: int) -> Images:
        """What a stream runs the model on: the first whole window, and one each `step` frames."""
        front_end = self.front_end_for(shape)
        [features] = self.features(front_end, samples[None])
        windows = sliding_window_view(features, front_end.frames, axis=0)[::step].transpose(0, 2, 1)
        return laid_out(windows, front_end, shape)

    def played(self, pieces: Iterable[NDArray[Any]], start: int, model: ModelInput) -> Stretch:
        """A stretch that begins `start` samples into its recording, as a stream takes it in."""
        own = self.front_end_for(model.shape)
        return Stretch(
            (self.decided_inputs(piece, model.shape, model.step) for piece in pieces),
            lambda number: (start + number * model.step * own.hop + own.samples / 2) / own.rate,
        )

    def pieces(self, start: int, end: int, model: ModelInput) -> Iterator[NDArray[Any]]:
        """The recorded samples between these places, as `played` takes them."""
        blocks = blocks_of(part_of(self.recorded, start, end))
        return pieces_of(blocks, self.front_end_for(model.shape), model.step)

    def chunks(self, spans: Spans) -> Iterator[Windows]:
        step = max(1, CHUNK_SAMPLES // self.length)
        return (self.windows(spans[i : i + step]) for i in range(0, len(spans), step))

    def windows(self, spans: Spans, length: int | None = None) -> Windows:
        length = length or self.length
        found = np.zeros((len(spans), length, self.recorded.shape[1]), self.recorded.dtype)
        for window, (start, low, high) in zip(found, spans.tolist(), strict=True):
            first = min(max(start, low), high - 1)
            last = max(min(start + length, high), first + 1)
            before = min(max(first - start, 0), length - 1)
            own = self.recorded[first:last][: length - before]
            window[before : before + len(own)] = own
            if self.HOLDS_ENDS:
                window[:before], window[before + len(own) :] = own[0], own[-1]
        return found

    def fitted(self, split: StoredExamples, shape: Shape) -> Iterator[Images]:
        return (self.inputs(windows, shape) for windows in self.chunks(spans_of(split)))

    def on_device(self, split: StoredExamples, shape: Shape) -> Iterator[Images]:
        own = self.front_end_for(shape)
        if split.shape != own.row:
            return self.fitted(split, shape)
        return (laid_out(rows[:, 0], own, shape) for rows in split.chunks())

    def samples(self, split: StoredExamples) -> Windows:
        return self.windows(spans_of(split))

    def contract(self, shape: Shape) -> dict[str, Any]:
        return super().contract(shape) | {"front_end": asdict(self.front_end_for(shape))}

    def require_fit(self, augmentation: Augmentation, channels: int) -> None:
        augmentation.require_only([*self.USUAL], self.name.capitalize())

    def on_stored(self, augmentation: Augmentation) -> Augmentation:
        return replace(augmentation, shift=0, rotation=0)

    def varied(
        self,
        split: StoredExamples,
        rows: NDArray[np.int64],
        augmentation: Augmentation,
        rng: np.random.Generator,
    ) -> Images | None:
        given = {key: getattr(augmentation, key) for key in self.USUAL}
        amounts = {key: self.USUAL[key] if value is None else value for key, value in given.items()}
        if not any(amounts[key] for key in amounts.keys() - {"clutter"}):
            return None
        features = self._varied(split, rows, amounts, rng)
        if masking := amounts.get("masking"):
            _mask(features, masking, rng)
        return laid_out(features, self.front_end_for(split.shape), split.shape)

    def _varied(
        self,
        split: StoredExamples,
        rows: NDArray[np.int64],
        amounts: Mapping[str, float],
        rng: np.random.Generator,
    ) -> NDArray[np.int8]:
        """The features of the moved and distorted windows."""
        shifts = np.full(len(rows), amounts["shift"])
        windows = self._moved(spans_of(split)[rows], shifts, amounts["stretch"], rng)
        distorted = self._distorted(windows, split, amounts, rng)
        return self.features(self.front_end_for(split.shape), distorted)

    def _moved(
        self, spans: Spans, shifts: NDArray[np.floating], stretch: float, rng: np.random.Generator
    ) -> NDArray[np.float32]:
        """The windows, each shifted by up to its own share, at a few speeds among them."""
        parts = np.array_split(np.arange(len(spans)), min(len(spans), SPEEDS_A_BATCH))
        return np.concatenate(
            [self._at_one_speed(spans[i], shifts[i], stretch, rng) for i in parts]
        )

    def _at_one_speed(
        self, spans: Spans, shares: NDArray[np.floating], stretch: float, rng: np.random.Generator
    ) -> NDArray[np.float32]:
        starts, lows, highs = spans.T
        rooms = np.stack([starts - lows, highs - starts - self.length])
        reach = rooms.clip(0, FURTHEST_MOVE * self.length).clip(shares * self.length)
        shifts = rng.uniform(-reach[0], reach[1]) * (shares > 0)
        length = max(2, round(self.length * (1 + stretch * rng.uniform(-1, 1))))
        starts = starts + (shifts + (self.length - length) / 2).round().astype(np.int64)
        windows = self.windows(np.stack([starts, lows, highs], 1), length).astype(np.float32)
        if length == self.length:
            return windows
        import torch

        across = torch.from_numpy(windows).transpose(1, 2)
        across = torch.nn.functional.interpolate(across, self.length, mode="linear")
        return across.transpose(1, 2).numpy()


def pieces_of(
    blocks: Iterable[NDArray[Any]], front_end: FrontEnd, step: int
) -> Iterator[NDArray[Any]]:
    """Overlapping pieces of a recording, whose decided windows in turn are those of the whole."""
    stride, window = step * front_end.hop, (front_end.frames - 1) * front_end.hop + front_end.frame
    count = max(1, min(PIECE_DECISIONS, PIECE_SAMPLES // stride))
    pieces = overlapping(blocks, count * stride + window - 1, count * stride)
    return (piece for piece in pieces if len(piece) >= window)


def spans_of(split: StoredExamples) -> Spans:
    assert split.spans is not None
    return split.spans


def laid_out(features: NDArray[np.int8], front_end: FrontEnd, shape: Shape) -> Images:
    if shape != front_end.row:
        features = features.transpose(0, 2, 1)
    return np.ascontiguousarray(features).reshape(-1, *shape)


def _mask(features: NDArray[np.int8], share: float, rng: np.random.Generator) -> None:
    """In half of the windows, a stretch of frames and one of bands take the window's mean."""
    for window in features[::2]:
        mean = window.mean()
        for lines in (window, window.T):
            count = int(rng.random() * share * len(lines) + 0.5)
            start = int(rng.random() * (len(lines) - count + 1))
            lines[start : start + count] = mean
