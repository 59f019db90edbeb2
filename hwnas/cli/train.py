"""`hwnas train`: fully trains a run's best candidates."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from hwnas.cli.arguments import Parser, print_table
from hwnas.search.journal import History
from hwnas.trial import pareto_front

if TYPE_CHECKING:
    from hwnas.deploy.finalists import Winner

MAX_SHIPPED_BYTES = 512 << 20  # larger data stays in this process, and is not copied to workers
_OTHER_KEYS = (
    "Keys of hwnas fit pass through, such as --train.lr, --trainer.accelerator, --executor.workers "
    "or a --data.path that has moved. The same command resumes an interrupted training."
)


def main(arguments: Sequence[str]) -> None:
    parser = Parser("train", _OTHER_KEYS)
    parser.add_argument("run", type=Path)
    parser.add_argument("--top", type=int, help="How many of the best to train. Default: 3.")
    parser.add_argument("--trial", type=int, nargs="+", help="Train these trials instead.")
    parser.add_argument("--epochs", type=int, help="Default: 30 to 100, by the size of the data.")
    parser.add_argument(
        "--front", action="store_true", help="Only list the Pareto front, to pick a --trial from."
    )
    options, overrides = parser.parse_known_args(arguments)
    if options.front:
        from hwnas.search.run_folder import load_history

        _print_front(load_history(options.run))
        return
    given = {"top": options.top, "epochs": options.epochs}
    overrides += [f"--train.{key}={value}" for key, value in given.items() if value is not None]
    _train(options.run, overrides, options.trial)


def _train(folder: Path, overrides: Sequence[str], picked: Sequence[int] | None) -> None:
    # These load Lightning, which --help and --front should not wait for.
    from hwnas.cli.finished_run import FinishedRun
    from hwnas.deploy import finalists
    from hwnas.deploy.training import FullTraining
    from hwnas.executors import Processes, Serial

    run = FinishedRun(folder, overrides)
    recipe, augmentation, model = map(run.cli.build, ("train", "augmentation", "model"))
    trials = finalists.choose(run.history.trials, recipe.top, picked)
    dataset, test = run.read_data(finalists.architecture_of(trials[0]).task)
    for note in dataset.notes:
        print(note)
    trainer, identity = run.cli.trainer_and_recipe(model)
    root = folder / finalists.FOLDER
    training = FullTraining(dataset, recipe, augmentation, model, trainer, root, identity["code"])
    workers = min(len(trials), Processes.default_workers(training))
    if asked := [word for word in overrides if word.startswith("--executor")]:
        workers = run.cli.build("executor").workers or workers
    inline = workers == 1 or (dataset.train.source.nbytes > MAX_SHIPPED_BYTES and not asked)
    print(
        f"Training trials {', '.join(str(trial.number) for trial in trials)} for {training.epochs} "
        f"epochs on {len(dataset.train):,} images.",
        flush=True,
    )
    try:
        with run.locked(), closing(Serial() if inline else Processes(workers)) as executor:
            executor.start(training)
            ranked = finalists.train_all(trials, training, executor, lambda t: print(t, flush=True))
            winner = finalists.crown(folder, ranked, test, dataset.balanced_metric)
    except BaseException as error:
        error.add_note("The same command resumes from the last checkpoint.")
        raise
    _print_result(winner, run.history, len(dataset.validation), len(test))
    print(f"\nNext:  hwnas export {run.quoted}")


def _print_result(winner: "Winner", history: History, validation: int, test: int) -> None:
    from scipy.stats import binomtest, spearmanr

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
    low, high = binomtest(round(winner.test_int8 * test), test).proportion_ci(method="wilson")
    print(
        f"\nWinner: trial {winner.trial}, {history.trials[winner.trial].description}\n"
        f"On {test:,} test images: {winner.test_float:.2%} float, {winner.test_int8:.2%} int8 "
        f"(95% interval {low:.1%} to {high:.1%})."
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
