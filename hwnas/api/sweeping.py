"""`sweep`: a grid of searches from a W&B sweep file."""

from typing import TYPE_CHECKING

from hwnas.api.calls import entry_point
from hwnas.config import Overrides, as_pairs
from hwnas.config.sweep_file import read_grid
from hwnas.events import Listener
from hwnas.runs.folder import Location
from hwnas.support.process import loading_torch, older_objects_frozen

if TYPE_CHECKING:
    from hwnas.pipeline.sweep import Sweep


@entry_point
def sweep(
    file: Location,
    overrides: Overrides = None,
    *,
    out: Location | None = None,
    listener: Listener | None = None,
) -> "Sweep":
    """Runs the grid of a W&B sweep file on this machine, and writes a report that compares its
    searches, which are called members. It needs no account. Every member's keys are checked first.
    The members then run one after another, each on all the workers and with its own W&B run, and a
    failed one does not stop the others.

    The same call resumes the sweep. More values in the file or a larger budget extend it, and any
    other change needs another `out`.

    The file's `method` must be `grid`, with at most 1,000 members. Each of its `parameters` has
    `values`, a `value`, whole numbers from `min` to `max`, or nested `parameters`. Any key can be
    swept except `run_dir` and those of the cache. Its `command` must be `hwnas fit` with keys and
    `${args}` or `--config ${args_json}`, and may use `${envvar:NAME}`. That command is read and
    never run. `name`, `project`, `entity` and `run_cap` are honoured. `early_terminate` and
    `metric.target` are refused.

    Args:
        file: A W&B sweep file whose method is grid, or the name of one that comes with hwnas.
        overrides: Keys of `fit` for every member, such as `data.path`, with values or objects.
        out: The folder that gets a run for each search. Default: runs/NAME, with the name in the
            file.
        listener: Takes the call's events, in place of the terminal.
    """
    grid = read_grid(file, as_pairs(overrides), out)
    with loading_torch():
        from hwnas.pipeline.sweep import run_grid
    with older_objects_frozen():
        return run_grid(grid)
