"""What every public function does around its work."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar, cast

from hwnas.events import Listener, current_listener, listening
from hwnas.support.process import library_call
from hwnas.tracking.terminal import Terminal

P = ParamSpec("P")
R = TypeVar("R")


def listener_for(given: Listener | None) -> Listener:
    """The listener that was given, or else that of an enclosing call, or else the terminal."""
    listener = current_listener() if given is None else given
    return Terminal() if listener is None else listener


def entry_point(function: Callable[P, R]) -> Callable[P, R]:
    """Leaves the caller's process as it was, and sends the call's events to the function's keyword
    argument `listener`."""

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        listener = listener_for(cast(Listener | None, keywords.get("listener")))
        try:
            with listening(listener), library_call():
                return function(*arguments, **keywords)
        finally:
            if isinstance(listener, Terminal):
                listener.close()

    return call
