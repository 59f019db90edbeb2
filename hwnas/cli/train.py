"""`hwnas train`."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import hwnas
from hwnas.api.training import front
from hwnas.cli.arguments import Parser, print_table
from hwnas.runs.folder import load_history
from hwnas.runs.scores import score_text
from hwnas.runs.winner import Finalist, Winner
from hwnas.support.files import quoted
from hwnas.trials.trial import Trial, main_costs

_OTHER_KEYS = (
    "Keys of hwnas fit pass through, such as --model.lr, --trainer.accelerator, --executor.workers "
    "or a --data.path that has moved. The same command resumes an interrupted training."
)


def parser() -> Parser:
    own = Parser("train", _OTHER_KEYS)
    own.add_argument("run", type=Path, help="A run's folder.")
    own.add_argument("--top", type=int, help="How many of the best to train: train.top.")
    own.add_argument("--trial", type=int, nargs="+", help="Train these trials instead.")
    own.add_argument(
        "--epochs", type=int, help="The length of the training. Default: by the size of the data."
    )
    own.add_argument(
        "--front", action="store_true", help="Only list the Pareto front, to pick a --trial from."
    )
    return own


def main(arguments: Sequence[str]) -> None:
    options, overrides = parser().parse_run_and_keys(arguments)
    if options.front and (options.top, options.trial, options.epochs) != (None, None, None):
        parser().error("--front trains nothing, so it takes no --top, --trial or --epochs")
    if not vars(options).pop("front"):
        _print_winner(hwnas.train(overrides=overrides, **vars(options)), options)
    elif overrides:
        _print_front(front(options.run, overrides), options.run)
    else:
        _print_front(hwnas.Run(options.run).front, options.run)


def _print_winner(winner: Winner, options: Namespace) -> None:
    costs, history = main_costs(winner.finalists[0].costs), load_history(options.run.expanduser())
    score, intervals = history.header.chosen.score, {t.number: t.interval for t in history.trials}
    rows = [
        [
            one.trial,
            one.epochs,
            *one.score_texts(score, intervals.get(one.trial)),
            "yes" if one.fine_tuned else "no",
            *(f"{one.costs[name]:.4g}" if name in one.costs else None for name in costs),
            one.set_aside or "",
        ]
        for one in winner.finalists
    ]
    examples = f"{winner.validation_images:,} validation examples"
    print(f"\nThis run's models, on {examples}, with 95% intervals:")
    scores = f"proxy {score}", "float", "int8"
    print_table(["trial", "epochs", *scores, "fine-tuned", *costs, ""], rows)
    _print_agreement([one for one in winner.finalists if not one.set_aside])
    run = quoted(options.run)
    print(f"\n{winner}")
    print(f"\nNext:  hwnas export {run}")
    if options.trial and winner.trial not in options.trial:
        print(f"Or for the one that you picked:  hwnas export {run} --trial {options.trial[0]}")


def _print_agreement(finalists: Sequence[Finalist]) -> None:
    from scipy.stats import spearmanr

    alike = {one.trial: one for one in reversed(finalists) if one.epochs == finalists[0].epochs}
    proxy, full = zip(*((f.proxy_accuracy, f.validation_int8) for f in alike.values()), strict=True)
    if len(proxy) > 1:
        place = 1 + sum(score > finalists[0].proxy_accuracy for score in proxy)
        varied = len(proxy) > 2 and len({*proxy}) > 1 and len({*full}) > 1
        agreement = f"; rank correlation {spearmanr(proxy, full).statistic:.2f}" if varied else ""
        print(f"The proxy ranked the winner {place} of {len(proxy)}{agreement}.")


def _print_front(front: Sequence[Trial], run: Path) -> None:
    score = load_history(run.expanduser()).header.chosen.score
    costs = main_costs(front[0].costs) if front else []
    rows = [
        [
            trial.number,
            score_text(score, trial.accuracy or 0.0, trial.interval),
            *(f"{trial.costs[name]:.4g}" for name in costs),
        ]
        for trial in front
    ]
    print_table(["trial", f"proxy {score}", *costs], rows)
