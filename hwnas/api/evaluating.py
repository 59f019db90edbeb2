"""`evaluate`: scores a run's integer model on other labelled data."""

from dataclasses import replace
from hashlib import blake2b
from os import PathLike, fsencode
from pathlib import Path
from typing import TYPE_CHECKING

from hwnas.api.calls import entry_point
from hwnas.config import Overrides, as_pairs, part_of
from hwnas.data.layouts.own_outputs import is_page
from hwnas.events import Listener
from hwnas.pipeline.deliverable import Deliverable
from hwnas.pipeline.evaluating.evaluation import (
    MOST_QUIET,
    Evaluation,
    evaluated,
    title_of,
)
from hwnas.pipeline.evaluating.recording import known_by
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.pipeline.other_data.unseen import OtherData
from hwnas.reports.page import render
from hwnas.runs.folder import EVALUATIONS, REPORT, Location
from hwnas.support.errors import HwnasError, require
from hwnas.support.files import write_atomically
from hwnas.support.process import older_objects_frozen

if TYPE_CHECKING:
    from lightning import LightningDataModule

USED = "data", "sure"


@entry_point
@older_objects_frozen()
def evaluate(
    run: Location,
    data: "str | PathLike[str] | LightningDataModule",
    overrides: Overrides = None,
    *,
    calibrate: bool = False,
    out: Location | None = None,
    trial: int | None = None,
    listener: Listener | None = None,
) -> Evaluation:
    """Scores a run's integer model on the labelled examples that the run has not seen, says what
    to collect next, and writes a page of the mistakes. It trains nothing.

    Args:
        run: A run's folder.
        data: A folder, a zip, a CSV file of labels or an .npz, as `build` takes them. It may have
            only some of the classes.
        overrides: Keys of `sure`, `data.group` for this data, and `data.path` for the run's own.
        calibrate: Calibrate the model's threshold or interval on this data, and keep the result for
            `export`, `predict` and the report.
        out: The HTML page to write. Default: a file in RUN/evaluations/, named after the data.
        trial: The number of a trained trial to use. Default: the winner.
        listener: Takes the call's events, in place of the terminal.
    """
    data = Path(data) if isinstance(data, PathLike) else data
    page = Path(out).expanduser() if out else None
    require(
        not page or (page.suffix.lower() in (".html", ".htm") and page.parent.is_dir()),
        f"--out must name a page (.html) in a folder that exists, and not {page}.",
    )
    require(
        not page or not page.exists() or is_page(page),
        f"{page} is there already, and is not a page that hwnas wrote. Nothing was overwritten.",
    )
    pairs = as_pairs(overrides)
    group, pairs = dict(pairs).get("data.group"), [one for one in pairs if one[0] != "data.group"]
    # The score is that of the model as it was, since a new threshold would flatter it.
    standing = [pair for pair in pairs if not calibrate or part_of(pair[0]) != "sure"]
    finished = FinishedRun(run, standing, USED)
    require(
        not page or page.resolve() != (finished.folder / REPORT).resolve(),
        f"{page} is the run's report. Give another --out.",
    )
    chosen = Deliverable.of(finished, trial)
    wanted = chosen if standing == pairs else Deliverable.of(FinishedRun(run, pairs, USED), trial)
    other = OtherData(known_by(finished, chosen), data, group, MOST_QUIET)
    found, content = evaluated(
        other, chosen, f"{finished.folder.resolve().name} on {title_of(data)}"
    )
    if not finished.has_read_data:
        finished.refuse_data_changes("evaluate reads new data as the training read its own")
    place = str(Path(data).expanduser().absolute()) if isinstance(data, str | Path) else ""
    name = place if place and Path(place).exists() else title_of(data)
    if calibrate:
        if other.kept.kind.is_stream and chosen.task.are_quiet(other.kept).any():
            other = OtherData(other.known, data, group)  # with all of the quiet
        kept = wanted.recalibrated(chosen.promise, other, name, group)
        require(
            kept.samples,
            "This data has fewer examples and less background than the promise rests on, so it "
            "would change nothing. Leave --calibrate out.",
        )
        kept.write(finished.folder, chosen.finalist.folder)
        new = [(f"{title}, now", text) for title, text in chosen.task.promise_facts(kept.promise)]
        found = replace(found, promise=kept.promise, facts=[*found.facts, *new])
        content = content._replace(facts=[*content.facts, *new])
    mark = blake2b(fsencode(f"{name} {chosen.finalist.folder}"), digest_size=3).hexdigest()
    path = page or finished.folder / EVALUATIONS / f"{title_of(data)}-{mark}.html"
    try:
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, render(content))
    except (OSError, HwnasError) as error:  # a run may be read-only
        if page:
            raise
        return replace(found, notes=[*found.notes, f"No page was written: {error} Give --out."])
    return replace(found, page=str(path))
