"""`hwnas report`: one HTML page about one run or many."""

from collections.abc import Sequence
from pathlib import Path

from hwnas.cli.arguments import Parser
from hwnas.reports.comparison import comparison_page
from hwnas.reports.single import single_run_page
from hwnas.runs.folder import JOURNAL, load_history
from hwnas.runs.winner import Winner
from hwnas.support.errors import require
from hwnas.support.files import write_atomically

PAGE = "report.html"
MAX_RUNS = 1000


def main(arguments: Sequence[str]) -> None:
    parser = Parser("report")
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="A run, or a folder that holds runs."
    )
    parser.add_argument(
        "--out",
        type=Path,
        help=f"The page. Default: {PAGE} in the one folder named, or else in the current folder.",
    )
    options = parser.parse_args(arguments)
    folders = {run.resolve(): run for given in options.runs for run in _runs_in(given)}
    require(len(folders) <= MAX_RUNS, f"A page holds at most {MAX_RUNS} runs, not {len(folders)}.")
    histories = {str(folder): load_history(folder) for folder in folders.values()}
    if len(histories) == 1:
        [folder], [history] = folders, histories.values()
        winner = Winner.read(folder) if Winner.exists(folder) else None
        page = single_run_page(folder.name, history, winner)
    else:
        page = comparison_page(histories)
    out = options.out or (options.runs[0] if len(options.runs) == 1 else Path())
    out = out / PAGE if out.is_dir() else out
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, page)
    print(f"Wrote {out}")


def _runs_in(folder: Path) -> list[Path]:
    if (folder / JOURNAL).exists():
        return [folder]
    return sorted(journal.parent for journal in folder.glob(f"*/{JOURNAL}")) or [folder]
