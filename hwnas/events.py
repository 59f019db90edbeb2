"""What a library call tells its caller while it works. Nothing but a listener shows any of it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Event:
    """Something that a call has to say. `text` is how the terminal words it."""

    text: str


@dataclass(frozen=True)
class Notice(Event):
    """A finding about the data, or a choice that hwnas made."""


Listener = Callable[[Event], None]
_LISTENER: ContextVar[Listener | None] = ContextVar("listener", default=None)


def emit(event: Event) -> None:
    """Hands an event to the listener of the call in progress, if there is one."""
    if listener := _LISTENER.get():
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
