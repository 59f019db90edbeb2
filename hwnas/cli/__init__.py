"""The `hwnas` command. It imports the library only for a subcommand, so help is instant."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from types import FrameType

from hwnas.cli.summaries import COMMANDS, usage
from hwnas.support.environment import shorten_spin
from hwnas.support.errors import HwnasError
from hwnas.support.loading import collection_paused
from hwnas.version import __version__


class Interrupted(BaseException):
    """A signal arrived. Lightning would turn a KeyboardInterrupt into an exit with status 1."""


def main(arguments: Sequence[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help", "--version"):
        print(f"hwnas {__version__}" if command == "--version" else usage())
        return 0
    if command not in COMMANDS:
        known = ", ".join(COMMANDS)
        print(
            f"hwnas: there is no command '{command}'. The commands are: {known}.", file=sys.stderr
        )
        return 2
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class's name must not crash a plain terminal
        sys.stdout.reconfigure(errors="backslashreplace")
    received: list[int] = []

    def interrupt(number: int, frame: FrameType | None) -> None:
        received.append(number)
        raise Interrupted

    previous = {s: signal.signal(s, interrupt) for s in (signal.SIGINT, signal.SIGTERM)}
    shorten_spin()
    atexit.register(gc.freeze)  # so that the process ends without a long collection
    try:
        with collection_paused():
            from hwnas.api.calls import entry_point
            from hwnas.cli.commands import run_command
        entry_point(run_command)(command, rest)
    except BaseException as error:
        if received:  # a library may have wrapped the interruption in an error of its own
            print("Interrupted.", *getattr(error, "__notes__", ()), file=sys.stderr)
            return 128 + received[0]
        if isinstance(error, BrokenPipeError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1
        if not isinstance(error, HwnasError | OSError):
            raise
        print(f"hwnas: {error}", *getattr(error, "__notes__", ()), file=sys.stderr)
        return 1
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    return 0
