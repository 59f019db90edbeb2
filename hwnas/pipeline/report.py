"""The stage that writes one HTML page about one run or many, with its figures beside it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from hwnas.events import notify
from hwnas.pipeline.evaluating.comparing import differences
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.pipeline.owned_files import earlier_card, publish_with_card, replaceable
from hwnas.reports import models
from hwnas.reports.comparison import comparison_page
from hwnas.reports.entries import COLUMNS, grouped_runs, run_rows, short_names
from hwnas.reports.figures import figure_files
from hwnas.reports.page import Page, render
from hwnas.reports.single import single_run_page
from hwnas.runs.assessment import Assessment
from hwnas.runs.folder import JOURNAL, MAX_RUNS, REPORT, Location, load_history
from hwnas.runs.journal import History
from hwnas.runs.recalibration import Recalibration
from hwnas.runs.spreadsheet import as_csv
from hwnas.runs.winner import Winner
from hwnas.support.errors import HwnasError, require
from hwnas.support.files import write_atomically
from hwnas.tasks import Task
from hwnas.version import __version__

VERDICTS_SAID = 6  # the page has them all


def write_report(runs: Sequence[Location], out: Location | None = None) -> Path:
    """Writes the page, or where `out` ends in .csv a table with a row for each run."""
    require(runs, "A report needs at least one run.")
    given = [Path(run).expanduser() for run in runs]
    folders = {run.resolve(): run for folder in given for run in _runs_in(folder)}
    require(len(folders) <= MAX_RUNS, f"A page holds at most {MAX_RUNS} runs, not {len(folders)}.")
    histories = {str(folder): load_history(folder) for folder in folders.values()}
    path = Path(out).expanduser() if out else given[0] if len(given) == 1 else Path()
    path = path / REPORT if path.is_dir() or not (path.suffix or path.exists()) else path
    if path.suffix.lower() == ".csv":
        content = _table(histories, path)
    else:
        require(
            path.suffix.lower() in (".html", ".htm"),
            f"--out must be a page (.html), a table (.csv) or a folder, not {path}. A page's "
            "figures are written beside it, as SVG and CSV.",
        )
        _write_figures(page := _page_of(histories), path.with_name(f"{path.stem}-figures"))
        content = render(page)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)
    return path


def _table(histories: Mapping[str, History], path: Path) -> str:
    if path.exists():
        with path.open("rb") as file:
            first = file.readline(1000).strip()
        require(
            not first or first.startswith(",".join(COLUMNS).encode()),
            f"{path} is there already, and is not a table that report wrote. Nothing was "
            "overwritten. Choose another --out.",
        )
    trained = {model.name: model.values() for model in _models_of(histories).values()}
    titles = [*COLUMNS, *(models.COLUMNS if trained else ())]
    rows = (row | trained.get(row["run"], {}) for row in run_rows(grouped_runs(histories)))
    return as_csv([titles, *([*map(row.get, titles)] for row in rows)])


def _models_of(histories: Mapping[str, History]) -> dict[Path, models.Model]:
    """The winners of those runs that have one."""
    found = {}
    for folder, name in zip(map(Path, histories), short_names([*histories]), strict=True):
        if Winner.exists(folder):
            stored = Assessment.read(folder, winner := Winner.read(folder))
            metric, board = (stored.metric, stored.board) if stored else ("accuracy", None)
            found[folder] = models.Model(name, winner, metric, board)
    return found


def _comparison(histories: Mapping[str, History]) -> Page:
    page = comparison_page(grouped_runs(histories))
    if not (trained := _models_of(histories)):
        return page
    found = differences(trained) if len(trained) > 1 else []
    for verdict in models.verdicts(found)[:VERDICTS_SAID]:
        notify(verdict)
    section = models.models_section([*trained.values()], found)
    return page._replace(sections=[section, *page.sections])


def _page_of(histories: Mapping[str, History]) -> Page:
    if len(histories) > 1:
        return _comparison(histories)
    [(name, history)] = histories.items()
    folder = Path(name).resolve()
    winner = Winner.read(folder) if Winner.exists(folder) else None
    assessment = Assessment.read(folder, winner) if winner else None
    recalibration = Recalibration.read(folder, winner.folder) if winner else None
    task = _task_of(folder) if winner else None
    return single_run_page(folder.name, history, winner, assessment, task, recalibration)


def _write_figures(page: Page, folder: Path) -> None:
    """Replaces an earlier page's figures as a whole, and no file that the user has edited."""
    files, card = figure_files(page.sections), earlier_card(folder, "page")
    if files or card:
        require(not folder.is_file(), f"{folder} is a file, and the figures need that name.")
        earlier = replaceable(folder, files, card)
        publish_with_card(folder, files, {"hwnas": __version__, "page": page.title}, earlier)


def _task_of(folder: Path) -> Task | None:
    """The run's task, or None for a user's own that this program cannot import."""
    with suppress(HwnasError):
        return FinishedRun(folder).task
    return None


def _runs_in(folder: Path) -> list[Path]:
    if (folder / JOURNAL).exists():
        return [folder]
    return sorted(journal.parent for journal in folder.glob(f"*/{JOURNAL}")) or [folder]
