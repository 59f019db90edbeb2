"""`fit`: searches for an architecture."""

from hwnas.api.calls import entry_point
from hwnas.config import Overrides
from hwnas.config.early import check_keys
from hwnas.events import Listener
from hwnas.runs.folder import Location
from hwnas.runs.summary import Summary
from hwnas.search.budget import Stopwatch
from hwnas.support.process import loading_torch, older_objects_frozen


@entry_point
def fit(
    config: Location | None, overrides: Overrides = None, *, listener: Listener | None = None
) -> Summary:
    """Searches for an architecture, or resumes the search in `run_dir`.

    Args:
        config: A file, or a shipped config's name.
        overrides: Keys of the config, such as `filter.delta`, with values or objects.
        listener: Takes the call's events, in place of the terminal.
    """
    check_keys(config, overrides)
    with loading_torch():
        from hwnas.config.commands import for_fit
        from hwnas.pipeline.search import search
    stopwatch = Stopwatch()
    with older_objects_frozen():
        return search(*for_fit(config, overrides), stopwatch)
