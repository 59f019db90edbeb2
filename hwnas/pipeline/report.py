"""The stage that writes one HTML page about one run or many."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hwnas.pipeline.finished_run import FinishedRun
from hwnas.reports.comparison import comparison_page
from hwnas.reports.single import single_run_page
from hwnas.runs.assessment import Assessment
from hwnas.runs.folder import JOURNAL, REPORT, Location, load_history
from hwnas.runs.winner import Winner
from hwnas.support.errors import HwnasError, require
from hwnas.support.files import write_atomically
from hwnas.tasks import Task

MAX_RUNS = 1000


def write_report(runs: Sequence[Location], out: Location | None = None) -> Path:
    require(runs, "A report needs at least one run.")
    given = [Path(run).expanduser() for run in runs]
    folders = {run.resolve(): run for folder in given for run in _runs_in(folder)}
    require(len(folders) <= MAX_RUNS, f"A page holds at most {MAX_RUNS} runs, not {len(folders)}.")
    histories = {str(folder): load_history(folder) for folder in folders.values()}
    if len(histories) == 1:
        [folder], [history] = folders, histories.values()
        winner = Winner.read(folder) if Winner.exists(folder) else None
        assessment = Assessment.read(folder, winner) if winner else None
        page = single_run_page(
            folder.name, history, winner, assessment, _task_of(folder) if winner else None
        )
    else:
        page = comparison_page(histories)
    path = Path(out).expanduser() if out else given[0] if len(given) == 1 else Path()
    path = path / REPORT if path.is_dir() else path
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, page)
    return path


def _task_of(folder: Path) -> Task | None:
    """The run's task, or None for a user's own that this program cannot import."""
    with suppress(HwnasError):
        return FinishedRun(folder).task
    return None


def _runs_in(folder: Path) -> list[Path]:
    if (folder / JOURNAL).exists():
        return [folder]
    return sorted(journal.parent for journal in folder.glob(f"*/{JOURNAL}")) or [folder]
