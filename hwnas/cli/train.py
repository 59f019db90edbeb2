"""`hwnas train`: fully trains a run's best candidates."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

from hwnas.architecture import Architecture
from hwnas.cli.arguments import Parser, print_table
from hwnas.runs.journal import History
from hwnas.runs.winner import Winner
from hwnas.trials.trial import pareto_front

MAX_SHIPPED_BYTES = 512 << 20  # larger data stays in this process, and is not copied to workers
_OTHER_KEYS = (
    "Keys of hwnas fit pass through, such as --train.lr, --trainer.accelerator, --executor.workers "
    "or a --data.path that has moved. The same command resumes an interrupted training."
)


def main(arguments: Sequence[str]) -> None:
    parser = Parser("train", _OTHER_KEYS)
    parser.add_argument("run", type=Path)
    parser.add_argument("--top", type=int, help="How many of the best to train: train.top.")
    parser.add_argument("--trial", type=int, nargs="+", help="Train these trials instead.")
    parser.add_argument("--epochs", type=int, help="Default: 30 to 100, by the size of the data.")
    parser.add_argument(
        "--front", action="store_true", help="Only list the Pareto front, to pick a --trial from."
    )
    options, overrides = parser.parse_run_and_keys(arguments)
    if options.front:
        from hwnas.runs.folder import load_history

        _print_front(load_history(options.run))
        return
    given = {"top": options.top, "epochs": options.epochs}
    overrides += [f"--train.{key}={value}" for key, value in given.items() if value is not None]
    _train(options.run, overrides, options.trial)


def _train(folder: Path, overrides: Sequence[str], picked: Sequence[int] | None) -> None:
    # These load Lightning, which --help and --front should not wait for.
    from hwnas.api import finalists
    from hwnas.cli.finished_run import FinishedRun
    from hwnas.executors import Processes, Serial
    from hwnas.executors.pool import Pool

    run = FinishedRun(folder, overrides)
    top = run.cli.build("train").top
    target, limits = run.target_and_limits()

    def fits(architecture: Architecture) -> bool:
        costs = target.costs(architecture)
        return all(costs[name] <= limit for name, limit in limits.items())

    trials = finalists.choose(run.history.trials, top, picked, fits)
    dataset, test = run.read_data(finalists.architecture_of(trials[0]).task)
    for note in dataset.notes:
        print(note)
    training, executor = run.full_training(dataset), run.cli.build("executor")
    if isinstance(executor, Pool) and not any(key.startswith("--executor") for key in overrides):
        # The search's settings were for many short trainings.
        executor.workers, executor.timeout_s = min(len(trials), executor.workers or 1), None
        local = isinstance(executor, Processes)
        if local and (executor.workers == 1 or dataset.train.source.nbytes > MAX_SHIPPED_BYTES):
            executor = Serial(threads=executor.threads)
    print(
        f"Training trials {', '.join(str(trial.number) for trial in trials)} for {training.epochs} "
        f"epochs on {len(dataset.train):,} images.",
        flush=True,
    )
    try:
        with run.locked(), closing(executor):
            executor.start(training)
            ranked = finalists.train_all(trials, training, executor, lambda t: print(t, flush=True))
            winner = finalists.crown(folder, ranked, dataset, test)
    except BaseException as error:
        error.add_note("The same command resumes from the last checkpoint.")
        raise
    _print_finalists(winner, run.history, len(dataset.validation))
    _print_test_scores(winner, test.labels, dataset.balanced_metric)
    print(f"\nNext:  hwnas export {run.quoted}")


def _print_finalists(winner: Winner, history: History, validation: int) -> None:
    from scipy.stats import spearmanr

    print(f"\nAccuracy on {validation:,} validation images:")
    costs, rows = _shown_costs(history), []
    for one in winner.finalists:
        scores = (
            f"{s:.2%}" for s in (one.proxy_accuracy, one.validation_float, one.validation_int8)
        )
        spent = (f"{history.trials[one.trial].costs[name]:.4g}" for name in costs)
        rows.append([one.trial, *scores, "yes" if one.fine_tuned else "no", *spent])
    print_table(["trial", "proxy", "float", "int8", "fine-tuned", *costs], rows)
    proxy, full = zip(
        *((f.proxy_accuracy, f.validation_int8) for f in winner.finalists), strict=True
    )
    if len(proxy) > 1:
        place = 1 + sum(score > proxy[0] for score in proxy)
        varied = len(proxy) > 2 and len({*proxy}) > 1 and len({*full}) > 1
        agreement = f"; rank correlation {spearmanr(proxy, full).statistic:.2f}" if varied else ""
        print(f"The proxy ranked the winner {place} of {len(proxy)}{agreement}.")
    print(f"\nWinner: trial {winner.trial}, {history.trials[winner.trial].description}")


def _print_test_scores(winner: Winner, labels: Iterable[int], balanced: bool) -> None:
    from scipy.stats import binomtest

    counts = Counter(labels).values()
    # A mean of the classes' accuracies is only as sure as its rare classes allow.
    worth = round(len(counts) ** 2 / sum(1 / n for n in counts)) if balanced else sum(counts)
    low, high = binomtest(round(winner.test_int8 * worth), worth).proportion_ci(method="wilson")
    print(
        f"On {sum(counts):,} test images: {winner.test_float:.2%} float, {winner.test_int8:.2%} "
        f"int8 (95% interval {low:.1%} to {high:.1%})."
    )


def _shown_costs(history: History) -> list[str]:
    """Those that an engineer trades against accuracy."""
    costs = history.header.costs
    wanted = (
        ("latency_ms", "flash_kb", "ram_kb") if "ram_kb" in costs else ("latency_ms", "memory_kb")
    )
    return [name for name in wanted if name in costs] or costs


def _print_front(history: History) -> None:
    costs = _shown_costs(history)
    front = {t.number: t for cost in costs for t in pareto_front(history.trials, cost)}
    rows = [
        [trial.number, f"{trial.accuracy:.2%}", *(f"{trial.costs[name]:.4g}" for name in costs)]
        for trial in sorted(front.values(), key=lambda trial: -(trial.accuracy or 0))
    ]
    print_table(["trial", "proxy accuracy", *costs], rows)
