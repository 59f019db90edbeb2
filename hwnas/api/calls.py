"""What every public function does around its work."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import wraps
from typing import ParamSpec, TypeVar, cast

from hwnas.events import Listener, current_listener, listening
from hwnas.support.process import library_call
from hwnas.tracking.terminal import Terminal

P, R = ParamSpec("P"), TypeVar("R")


def entry_point(function: Callable[P, R]) -> Callable[P, R]:
    """Leaves the caller's process as it was, and sends the call's events to the function's keyword
    argument `listener`. Without one they go to that of an enclosing call, or to the terminal."""

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        with ExitStack() as stack:
            given = cast(Listener | None, keywords.get("listener"))
            listener = current_listener() if given is None else given
            if listener is None:
                listener = stack.enter_context(closing(Terminal()))
            with listening(listener), library_call():
                return function(*arguments, **keywords)

    return call
