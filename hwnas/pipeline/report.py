"""The stage that writes one HTML page about one run or many, with its figures beside it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from hwnas.events import notify
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.pipeline.deliverable import model_path
from hwnas.pipeline.evaluating.comparing import differences
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.pipeline.owned_files import earlier_card, publish_with_card, replaceable
from hwnas.pipeline.runtimes import runtimes_of, stored_target
from hwnas.reports import models, private
from hwnas.reports.comparison import comparison_page
from hwnas.reports.entries import COLUMNS, Entry, grouped_runs, run_rows, short_names
from hwnas.reports.figures import figure_files
from hwnas.reports.fitting import Footprint
from hwnas.reports.page import Page, Step, render
from hwnas.reports.record import Record
from hwnas.reports.single import single_run_page
from hwnas.runs.assessment import Assessment, Runtimes
from hwnas.runs.folder import EXPORT, JOURNAL, MAX_RUNS, REPORT, Location, load_history
from hwnas.runs.recalibration import Recalibration
from hwnas.runs.spreadsheet import as_csv
from hwnas.runs.winner import Winner
from hwnas.support.errors import HwnasError, require
from hwnas.support.files import quoted, write_atomically
from hwnas.tasks import Task
from hwnas.version import __version__

VERDICTS_SAID = 6  # the page has them all
WITHOUT_EXAMPLES = "report-no-examples.html"


def write_report(
    runs: Sequence[Location], out: Location | None = None, no_examples: bool = False
) -> Path:
    """Writes the page, or where `out` ends in .csv a table with a row for each run."""
    require(runs, "A report needs at least one run.")
    given = [Path(run).expanduser() for run in runs]
    folders = [*{run.resolve(): run for folder in given for run in _runs_in(folder)}.values()]
    require(len(folders) <= MAX_RUNS, f"A page holds at most {MAX_RUNS} runs, not {len(folders)}.")
    records = _records(folders, no_examples)
    path = Path(out).expanduser() if out else given[0] if len(given) == 1 else Path()
    if path.is_dir() or not (path.suffix or path.exists()):
        path /= WITHOUT_EXAMPLES if no_examples else REPORT
    if path.suffix.lower() == ".csv":
        content = _table(records, path)
    else:
        require(
            path.suffix.lower() in (".html", ".htm"),
            f"--out must be a page (.html), a table (.csv) or a folder, not {path}. A page's "
            "figures are written beside it, as SVG and CSV.",
        )
        page = _comparison(records) if len(records) > 1 else _single(records, no_examples)
        page = private.private_page(page) if no_examples else page
        _write_figures(page, path.with_name(f"{path.stem}-figures"))
        content = render(page)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)
    return path


def _records(folders: Sequence[Path], no_examples: bool) -> dict[Path, Record]:
    """What every page and table reads of each run."""
    histories = [*map(load_history, folders)]
    names = short_names(folders) if len(folders) > 1 else [folders[0].resolve().name]
    shown = private.private_histories(histories) if no_examples else histories
    names, records = private.private_names(names) if no_examples else names, {}
    for folder, name, history, own in zip(folders, names, histories, shown, strict=True):
        winner = Winner.read(folder) if Winner.exists(folder) else None
        assessment = Assessment.read(folder, winner) if winner else None
        run = Record(
            name=name, path=quoted(folder), history=history, winner=winner, assessment=assessment
        )
        records[folder] = replace(_placed(run) if winner or len(folders) == 1 else run, history=own)
    return records


def _placed(run: Record) -> Record:
    """With its board and what the model takes of that. A search that has trained nothing, and an
    earlier release, stored no such figures, so they are worked out now."""
    found, header = run.assessment, run.history.header
    board, runtimes = (found.board, found.runtimes) if found else (None, None)
    if runtimes is None and run.kept and (architecture := run.kept.architecture):
        costs = (run.winner and run.winner.finalists[0].costs) or run.kept.costs
        limits, target = found.limits if found else header.limits, stored_target(header)
        # The training may have had another runtime than the search. Only TFLite Micro has scratch.
        is_same_runtime = ("scratch_kb" in costs) == ("scratch_kb" in run.kept.costs)
        if target and is_same_runtime and (not found or board == target.board_name):
            board, asked = target.board_name, header.settings.get("limits")
            runtimes = runtimes_of(target, architecture, costs, limits, asked)
        elif board or "ram_kb" in costs:
            runtimes = {"": {"costs": costs, "limits": limits}}
    return replace(run, board=board, footprints=_footprints(runtimes or {}))


def _footprints(runtimes: Runtimes) -> list[Footprint]:
    return [Footprint(name, one["costs"], one["limits"]) for name, one in runtimes.items()]


def _single(records: Mapping[Path, Record], no_examples: bool) -> Page:
    [(folder, run)] = records.items()
    if winner := run.winner:
        recalibration = Recalibration.read(folder, winner.folder)
        card = _card_of(folder, winner)
        run = replace(run, recalibration=recalibration, task=_task_of(folder), card=card)
    page = single_run_page(private.private_record(run) if no_examples else run)
    if not any(section.exhibits for section in page.sections):
        return page
    offer = Step("For a copy without them:", f"hwnas report {run.path} --no_examples")
    return page._replace(sharing=offer)


def _card_of(folder: Path, winner: Winner) -> dict[str, Any]:
    """The card of the run's export, or an empty one if that holds another model. The output's scale
    tells two trainings of one trial apart."""
    if (card := earlier_card(folder / EXPORT, "operators")).get("trial") == winner.trial:
        with suppress(HwnasError):
            model = QuantizedModel.load(model_path(folder, winner.folder))
            return card if card.get("output") == asdict(model.output) else {}
    return {}


def _task_of(folder: Path) -> Task | None:
    """The run's task, or None for a user's own that this program cannot import."""
    with suppress(HwnasError):
        return FinishedRun(folder).task
    return None


def _entries(records: Mapping[Path, Record]) -> list[Entry]:
    return grouped_runs({run.name: run.history for run in records.values()})


def _models_of(records: Mapping[Path, Record]) -> dict[Path, models.Model]:
    """The winners of those runs that have one."""
    return {
        folder: models.Model(run.name, run.winner, run.metric, run.board, run.footprints)
        for folder, run in records.items()
        if run.winner
    }


def _table(records: Mapping[Path, Record], path: Path) -> str:
    if path.exists():
        with path.open("rb") as file:
            first = file.readline(1000).strip()
        require(
            not first or first.startswith(",".join(COLUMNS).encode()),
            f"{path} is there already, and is not a table that report wrote. Nothing was "
            "overwritten. Choose another --out.",
        )
    trained = {model.name: model.values() for model in _models_of(records).values()}
    titles = [*COLUMNS, *(models.COLUMNS if trained else ())]
    rows = (row | trained.get(row["run"], {}) for row in run_rows(_entries(records)))
    return as_csv([titles, *([*map(row.get, titles)] for row in rows)])


def _comparison(records: Mapping[Path, Record]) -> Page:
    page = comparison_page(_entries(records))
    if not (trained := _models_of(records)):
        return page
    found = differences(trained) if len(trained) > 1 else []
    for verdict in models.verdicts(found)[:VERDICTS_SAID]:
        notify(verdict)
    section = models.models_section([*trained.values()], found)
    verdict_of_models = models.models_verdict([*trained.values()], found)
    return page._replace(verdict=verdict_of_models, sections=[section, *page.sections])


def _write_figures(page: Page, folder: Path) -> None:
    """Replaces an earlier page's figures as a whole, and no file that the user has edited."""
    files, card = figure_files(page.sections), earlier_card(folder, "page")
    if files or card:
        require(not folder.is_file(), f"{folder} is a file, and the figures need that name.")
        earlier = replaceable(folder, files, card)
        publish_with_card(folder, files, {"hwnas": __version__, "page": page.title}, earlier)


def _runs_in(folder: Path) -> list[Path]:
    if (folder / JOURNAL).exists():
        return [folder]
    return sorted(journal.parent for journal in folder.glob(f"*/{JOURNAL}")) or [folder]
