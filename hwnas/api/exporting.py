"""`export`: a trained model's files for a board."""

from typing import TYPE_CHECKING

from hwnas.api.calls import entry_point
from hwnas.backends.firmware import require_name
from hwnas.config import Overrides
from hwnas.events import Listener
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.runs.folder import Location
from hwnas.support.process import loading_torch

if TYPE_CHECKING:
    from hwnas.pipeline.export import Export


@entry_point
def export(
    run: Location,
    overrides: Overrides = None,
    *,
    out: Location | None = None,
    trial: int | None = None,
    name: str | None = None,
    listener: Listener | None = None,
) -> "Export":
    """Writes a trained model's files for a board, all of them or none. It only reads the run.

    Args:
        run: The run's folder, or a `Run` or `Summary` of it.
        overrides: Keys of the run's config, such as `target.name` to check another board.
        out: The folder to write. None is `export` in the run's.
        trial: Export the best model of this trained trial, in place of the winner.
        name: Begins the C symbols and file names, so that several models link together.
        listener: Gets the call's events, in place of the terminal.
    """
    if name is not None:
        require_name(name)
    finished = FinishedRun(run, overrides, ("data", "target", "limits", "sure"))
    with loading_torch():
        from hwnas.pipeline.export import exported
    return exported(finished, out, trial, name)
