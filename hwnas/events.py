"""What a library call tells its caller while it works. Nothing but a listener shows any of it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

Stage = Literal["plan", "search", "train", "export"]


@dataclass(frozen=True)
class Event:
    """The base of what a listener receives. A listener is a function of one event. It runs in the
    caller's thread, also for trainings in other processes, and an exception in it ends the call.
    Events are frozen dataclasses, and can be pickled.

    Attributes:
        text: What the terminal would print for the event. It may be empty.
    """

    text: str


@dataclass(frozen=True)
class Notice(Event):
    """A finding about the data, or a choice that hwnas made."""


@dataclass(frozen=True)
class StageBegan(Event):
    """A `stage` begins: `plan`, `search`, `train` or `export`. Only `build` plans, and `Search` has
    no stages."""

    stage: Stage


@dataclass(frozen=True)
class StageEnded(Event):
    """A stage has ended without an error. `result` is its `Plan`, `Summary`, `Winner` or
    `Export`."""

    stage: Stage
    result: object


@dataclass(frozen=True)
class TrialEnded(Event):
    """A trial has ended. Every new proposal gives one, in order, including those that were pruned.
    The fields are those of `Trial`."""

    number: int
    status: str
    knobs: Mapping[str, str | int | float | bool]
    costs: Mapping[str, float]
    accuracy: float | None
    reward: float | None
    failure: str | None


@dataclass(frozen=True)
class SearchProgress(Event):
    """A search's totals, sent as it begins and after each trial. `seconds_left` is None until it
    can be estimated."""

    proposed: int
    evaluated: int
    pruned: int
    best_reward: float | None
    seconds_left: float | None


@dataclass(frozen=True)
class TrainingProgress(Event):
    """An epoch of a full training has ended. `loss` is the mean over its steps. `build` may revise
    `epochs` as it goes."""

    trial: int
    epoch: int
    epochs: int
    loss: float
    is_fine_tuning: bool


Listener = Callable[[Event], None]
_LISTENER: ContextVar[Listener | None] = ContextVar("listener", default=None)


def emit(event: Event) -> None:
    """Hands an event to the listener of the call in progress, if there is one."""
    if (listener := _LISTENER.get()) is not None:
        listener(event)


def notify(text: str) -> None:
    emit(Notice(text))


def current_listener() -> Listener | None:
    return _LISTENER.get()


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Sends the events of the enclosed code to a listener."""
    token = _LISTENER.set(listener)
    try:
        yield
    finally:
        _LISTENER.reset(token)
