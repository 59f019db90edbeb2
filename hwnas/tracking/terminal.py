"""The one listener that prints: a live line on a terminal, and plain lines in a pipe."""

import sys
import time
from datetime import timedelta

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from hwnas.events import Event, SearchProgress, StageBegan, StageEnded, TrainingProgress

PLAIN_PERIOD_S = 10.0


class Terminal:
    """Shows each event's text. A search's progress shows only within the stage `search`, so a
    caller's own loop over `Search` stays quiet."""

    def __init__(self) -> None:
        self._is_searching = False
        self._live: Live | None = None

    def __call__(self, event: Event) -> None:
        if isinstance(event, StageBegan | StageEnded):
            self.close()
            self._is_searching = isinstance(event, StageBegan) and event.stage == "search"
            self._printed = time.monotonic()
        if isinstance(event, SearchProgress):
            if self._is_searching:
                self._show_progress(event)
        elif event.text:
            stream = sys.stderr if isinstance(event, TrainingProgress) else sys.stdout
            print(event.text, file=stream, flush=True)

    def close(self) -> None:
        """Takes the live line away."""
        if self._live:
            self._live.stop()
        self._live = None

    def _show_progress(self, progress: SearchProgress) -> None:
        self._latest = progress, time.monotonic()
        if self._live:
            return
        if sys.stdout.isatty():
            self._live = Live(
                console=Console(markup=False, highlight=False, emoji=False, soft_wrap=True),
                refresh_per_second=4,
                transient=True,
                get_renderable=self._spinner,
            )
            self._live.start()
        elif time.monotonic() - self._printed >= PLAIN_PERIOD_S:
            self._printed = time.monotonic()
            print(self._line(), flush=True)

    def _spinner(self) -> Spinner:
        spinner = Spinner("dots", Text(self._line()))
        spinner.start_time = 0
        return spinner

    def _line(self) -> str:
        progress, received = self._latest
        if progress.seconds_left is None:
            return progress.text
        left = max(0, progress.seconds_left - (time.monotonic() - received))
        return f"{progress.text}  {timedelta(seconds=round(left))} left"
