"""Answers for one recording, as a device would give them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import FrontEnd
from hwnas.data.dataset import Examples
from hwnas.data.folders import UnreadableError, suffix_of
from hwnas.data.signals.kind import Signals
from hwnas.data.signals.listening import decided_windows, events_in, leads_in, pieces_of
from hwnas.data.signals.recordings import decoded_sound, measured, sensor_log
from hwnas.data.signals.samples import overlapping
from hwnas.data.signals.sensor_folder import SHORTEST_SHARE, SUFFIXES
from hwnas.data.signals.sensors import Sensors
from hwnas.data.signals.sound_files import LONG_CLIPS, clips_in
from hwnas.data.signals.sound_opener import LISTS, SoundOpener
from hwnas.data.signals.sounds import Sounds
from hwnas.runs.threshold import Threshold
from hwnas.training.sureness import margins
from hwnas.training.trained import TrainedModel


class Answer(NamedTuple):
    label: str
    confidence: float
    sure: bool
    seconds: float | None = None


def answers_of(
    model: TrainedModel, logits: NDArray[np.int64], threshold: Threshold
) -> list[Answer]:
    pairs = zip(model.chances(logits), margins(logits) >= threshold.margin, strict=True)
    return [
        Answer(model.classes[chances.argmax()], round(float(chances.max()), 4), bool(is_sure))
        for chances, is_sure in pairs
    ]


class RecordingAnswers:
    """`former` reads files as release 0.5 did, for a model that was trained on them so."""

    def __init__(
        self,
        model: TrainedModel,
        contract: Mapping[str, Any],
        threshold: Threshold,
        former: bool = False,
    ) -> None:
        assert threshold.events is not None
        self._model, self._contract, self._threshold = model, contract, threshold
        self._front_end, self._rules = FrontEnd(**contract["front_end"]), threshold.events
        self._former = former
        self._opener = SoundOpener(former, measured, decoded_sound)

    def answers(self, file: str) -> list[Answer]:
        """A short recording has one. A long one has its events, or if none, one for the whole."""
        return self._of_sound(file) if self._front_end.bands else self._of_log(file)

    def _of_sound(self, file: str) -> list[Answer]:
        rate, longest = self._front_end.rate, LONG_CLIPS * self._front_end.samples
        sound = self._opener.sound(file, rate)
        start = next(overlapping(sound.blocks(rate), longest + 1, longest + 1))
        if len(start) <= longest:
            return [self._answer(self._of_one_window(start))]
        # A stream is never padded, and the device's has its offset too.
        blocks = sound.blocks(rate, keeps_offset=True)
        return self._events([(0, pieces_of(blocks, self._front_end, self._rules.step))])

    def _of_log(self, file: str) -> list[Answer]:
        stretches, length = self._stretches(file), self._front_end.samples
        longest = max((samples for _, samples in stretches), key=len)
        total = sum(len(samples) for _, samples in stretches)
        if total <= LONG_CLIPS * length or len(longest) < length:
            return [self._answer(self._of_one_window(longest))]
        return self._events(
            [(at, [samples]) for at, samples in stretches if len(samples) >= length]
        )

    def _events(self, stretches: Sequence[tuple[int, Iterable[NDArray[Any]]]]) -> list[Answer]:
        """Each stretch has its first sample's place in the recording, and its pieces."""
        events, every, front_end = [], [], self._front_end
        for start, pieces in stretches:
            every.append(logits := np.concatenate([*map(self._decisions, pieces)]))
            for label, peak, _ in events_in(leads_in(logits), self._rules):
                middle = start + peak * self._rules.step * front_end.hop + front_end.samples / 2
                chance = round(float(self._model.chances(logits[peak, None])[0, label]), 4)
                seconds = round(middle / front_end.rate, 2)
                events.append(Answer(self._model.classes[label], chance, True, seconds))
        return events or [self._answer(np.concatenate(every).mean(axis=0).round().astype(np.int64))]

    def _decisions(self, samples: NDArray[Any]) -> NDArray[np.int64]:
        kind, shape = self._kind(samples), self._model.input_shape
        return self._model.raw_logits(decided_windows(kind, samples, shape, self._rules.step))

    def _stretches(self, file: str) -> list[tuple[int, NDArray[Any]]]:
        if suffix_of(file) not in (*SUFFIXES, *LISTS):
            raise UnreadableError("not a CSV, JSON or CBOR file")
        rate, channels = self._front_end.rate, self._contract["channels"]
        log = sensor_log(file, rate, channels, former=self._former)
        log = replace(log.with_channels(channels, file), labels=None)
        found = [(start, samples) for _, start, samples in log.stretches(rate)]
        if max(len(samples) for _, samples in found) < SHORTEST_SHARE * self._front_end.samples:
            raise UnreadableError("no stretch is half a window long")
        return found

    def _kind(self, samples: NDArray[Any]) -> Signals:
        if self._front_end.bands:
            return Sounds([self._front_end], samples)
        scaling = (self._contract[key] for key in ("channels", "centres", "gains"))
        return Sensors([self._front_end], samples, *scaling)

    def _of_one_window(self, samples: NDArray[Any]) -> NDArray[np.int64]:
        kind, length = self._kind(samples), self._front_end.samples
        start = (len(samples) - length) // 2
        if self._front_end.bands:
            start = clips_in(samples, length, keeps_pauses=False)[0].start
        window = kind.windows(np.array([[start, 0, len(samples)]]))
        inputs = kind.inputs(window, self._model.input_shape)
        return np.asarray(self._model.raw_logits(Examples.of(inputs, np.zeros(1)))[0])

    def _answer(self, logits: NDArray[np.int64]) -> Answer:
        return answers_of(self._model, logits[None], self._threshold)[0]
