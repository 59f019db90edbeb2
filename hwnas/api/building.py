"""`build`: from data to a verified model, within a time."""

from os import PathLike
from typing import TYPE_CHECKING

from hwnas.api.calls import entry_point
from hwnas.api.run import Run
from hwnas.config import Overrides
from hwnas.config.early import check_build_keys
from hwnas.events import Listener
from hwnas.runs.folder import Location
from hwnas.search.budget import Stopwatch, seconds_in
from hwnas.support.errors import require
from hwnas.support.process import loading_torch, older_objects_frozen

if TYPE_CHECKING:
    from lightning import LightningDataModule

DEFAULT_TIME = "10m"
LEAST_SECONDS = 10


@entry_point
def build(
    data: "str | PathLike[str] | LightningDataModule",
    board: str | None = None,
    time: str | float = DEFAULT_TIME,
    out: Location | None = None,
    overrides: Overrides = None,
    *,
    from_run: Location | None = None,
    listener: Listener | None = None,
) -> Run:
    """Inspects, searches where that pays, trains, exports and reports. The same call resumes it,
    and one with more time goes on from its best model.

    Args:
        data: A folder, a zip, a CSV file of labels, an `.npz`, a name such as `Digits`, or a
            DataModule.
        board: One that `hwnas boards` lists. None is that of `from_run`, or else stm32f401re.
        time: All the time that the run may use, such as `90s`, `20m` or `2h`, or in seconds.
        out: The run's folder. None is one in `runs`, named after the data and the board.
        overrides: Keys of `fit`, such as `limits.latency_ms`, with values or objects.
        from_run: A trained run, whose architecture and weights to start from. Its test examples
            stay out of training.
        listener: Takes the call's events, in place of the terminal.
    """
    stopwatch = Stopwatch()
    allowed = seconds_in(time, "--time") if isinstance(time, str) else time
    require(
        isinstance(allowed, int | float) and LEAST_SECONDS <= allowed < float("inf"),
        f"--time={time} is too short: even the smallest build needs over {LEAST_SECONDS} seconds."
        if isinstance(allowed, int | float) and allowed < LEAST_SECONDS
        else f"time must be a number of seconds or a text such as '20m', not {time!r}.",
    )
    keys = check_build_keys(data, board, out, overrides)
    with loading_torch():  # torch takes seconds, which count too
        from hwnas.pipeline.building.request import Request
        from hwnas.pipeline.building.rounds import Builder
    with older_objects_frozen():
        request = Request(data, keys, from_run)
        Builder(request, float(allowed or 0), stopwatch).run()
    return Run(request.folder)
