"""The `hwnas` command. It imports the library only for a subcommand, so help is instant."""

import io
import os
import signal
import sys
from collections.abc import Sequence
from types import FrameType

from hwnas.config.shipped import config_names
from hwnas.support.environment import shorten_spin
from hwnas.support.errors import HwnasError
from hwnas.support.loading import collection_paused
from hwnas.version import __version__

COMMANDS = {
    "build": "From data to a verified model for a board, within a time.",
    "inspect": "Say what is in the data, and what is wrong with it.",
    "fit": "Search for an architecture, or resume a search.",
    "report": "Write an HTML page about one run, or one that compares many.",
    "replay": "Try filters, deltas and taus on a fully evaluated run, with no training.",
    "train": "Fully train a run's best candidates, and pick the winner.",
    "export": "Write the winner as a C library, TFLite and ONNX, and verify them.",
    "compile": "Write any int8 .tflite classifier as a C library, with no interpreter.",
    "predict": "Classify files with a run's integer model, and say where it is not sure.",
    "boards": "List the built-in boards, and the room that each leaves for a model.",
    "calibrate": "Fit a latency model to timings from your own device.",
    "margin": "Calibrate the margin by which a tree search prunes branches.",
}


class Interrupted(BaseException):
    """A signal arrived. Lightning would turn a KeyboardInterrupt into an exit with status 1."""


def usage() -> str:
    commands = "\n".join(f"  {name:<11}{summary}" for name, summary in COMMANDS.items())
    return (
        "usage: hwnas COMMAND [options]\n\n"
        "Hardware-aware architecture search that skips hopeless candidates with a calibrated risk."
        f"\n\ncommands:\n{commands}\n\n"
        "Start with:  hwnas build Digits --board=nrf52840 --time=1m\n"
        "Or search:   hwnas fit --config quickstart\n"
        "Options:     hwnas COMMAND --help\n"
        f"Configs:     {', '.join(config_names())}"
    )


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
