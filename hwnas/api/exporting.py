"""`export`: a trained model's files for a board."""

from hwnas.backends.firmware import require_name
from hwnas.config import Overrides
from hwnas.pipeline.export import Export, exported
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.runs.folder import Location
from hwnas.support.process import library_call


@library_call()
def export(
    run: Location,
    overrides: Overrides = None,
    *,
    out: Location | None = None,
    trial: int | None = None,
    name: str | None = None,
) -> Export:
    """Writes a trained model's files for a board, all of them or none. It only reads the run.

    Args:
        run: The run's folder, or a `Run` or `Summary` of it.
        overrides: Keys of the run's config, such as `target.name` to check another board.
        out: The folder to write. None is `export` in the run's.
        trial: Export the best model of this trained trial, in place of the winner.
        name: Begins the C symbols and file names, so that several models link together.
    """
    if name is not None:
        require_name(name)
    finished = FinishedRun(run, overrides, ("data", "target", "limits", "sure"))
    return exported(finished, out, trial, name)
