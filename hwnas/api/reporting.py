"""`report`: one HTML page about one run or many."""

from pathlib import Path

from hwnas.api.calls import entry_point
from hwnas.events import Listener
from hwnas.pipeline.report import write_report
from hwnas.runs.folder import Location


@entry_point
def report(*runs: Location, out: Location | None = None, listener: Listener | None = None) -> Path:
    """Writes a page about one run, or one that compares many, and gives its path.

    Args:
        runs: Runs, or folders that hold runs.
        out: The page. None is `report.html` in the one folder named, or else in the current one.
        listener: Takes the call's events, in place of the terminal.
    """
    return write_report(runs, out)
